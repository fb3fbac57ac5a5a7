"""A client whose two bad call sites share a helper: shop.py PORT main|threads|asyncio ROUNDS

Prints the size of the second write of each round that was slow.
"""
import asyncio
import socket
import sys
import threading
import time


def send_part(link, size):
    link.sendall(bytes(size))  # the write


def café(link):
    send_part(link, 4)  # café's head
    send_part(link, 8)  # café's body
    link.recv(2)


class Audit:
    def __init__(self, link):
        link.sendall(bytes(5))  # audit's head
        list(map(lambda size:
                 link.sendall(bytes(size)),  # audit's body
                 [7]))
        link.recv(2)


def play(port, rounds):
    with socket.create_connection(("127.0.0.1", port)) as link:
        for number in range(rounds):
            for _ in range(5):
                link.sendall(bytes(12))
                link.recv(2)
            began = time.monotonic()
            if number % 3:
                café(link)  # calls café
            else:
                Audit(link)  # calls audit
            print(8 if number % 3 else 7, round((time.monotonic() - began) * 1000, 1))
        time.sleep(0.2)


async def play_in_a_task(port, rounds):
    await asyncio.sleep(0)
    play(port, rounds)  # in a task


def main(port, how, rounds):
    if how == "asyncio":
        asyncio.run(play_in_a_task(port, rounds))
    elif how == "threads":
        for _ in range(20):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        threading.Thread(target=play, args=(port, rounds)).start()
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    else:
        play(port, rounds)


main(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
