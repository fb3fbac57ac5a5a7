"""Programs for `nagleprobe try` to change. Each takes orders on a FIFO, and answers on stdout.

    programs.py KIND PORT FIFO

Orders: `clock` (when each request began, and how long it took), `read` (TCP_NODELAY of the listener
and of the long-lived socket), `set N`, `move` (to another number, with a new socket at the old
one), `give` (to a child), `close` and `exit`.
"""
import ctypes
import json
import os
import socket
import sys
import threading
import time

KIND, PORT, ORDERS = sys.argv[1], int(sys.argv[2]), sys.argv[3]
ADDRESS = ("127.0.0.1", PORT)
NODELAY = (socket.IPPROTO_TCP, socket.TCP_NODELAY)
WORK = 0.06 if KIND == "slow" else float(os.environ.get("WORK", 0.004))
rounds, lock, wanted = [], threading.Lock(), threading.Event()


def name(text):
    ctypes.CDLL(None).prctl(15, text.encode())


def say(*words):
    os.write(1, " ".join(map(str, words)).encode() + b"\n")


def answer(peer):
    while peer.recv(12, socket.MSG_WAITALL):
        time.sleep(WORK)
        for piece in [b"o", b"k"] if KIND == "forked" else [b"ok"]:
            peer.send(piece)
    if KIND == "long":
        say("heard", time.monotonic())
    peer.close()


def serve(listener):
    name("server")
    ctypes.CDLL(None).prctl(1, 9)
    while True:
        peer = listener.accept()[0]
        if KIND == "forked":
            answer(peer)
        else:
            threading.Thread(target=answer, args=[peer], daemon=True).start()


def request(client):
    began = time.time()
    if KIND in ("forked", "slow"):
        client.send(bytes(12))
    elif KIND == "cork":
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        client.send(bytes(12))
    else:
        client.send(bytes(4))
        client.send(bytes(8))
    client.recv(2, socket.MSG_WAITALL)
    rounds.append((began, time.time() - began))


def play():
    while KIND in ("each", "forked"):
        with socket.create_connection(ADDRESS) as client:
            for _ in range(4):
                request(client)
    while True:
        with lock:
            if held[0]:
                request(held[0])
        while wanted.is_set() or not held[0]:
            time.sleep(0.001)


def obey(order, *values):
    if order == "clock":
        say("clock", json.dumps(rounds))
    elif order == "read":
        say("read", [sock.getsockopt(*NODELAY) for sock in [listener, *filter(None, held)]])
    elif order == "set":
        held[0].setsockopt(*NODELAY, int(values[0]))
    elif order == "move":
        held.append(held[0])
        held[0] = held[0].dup()
        with socket.socket() as other:
            other.setsockopt(*NODELAY, 1)
            os.dup2(other.fileno(), held[1].fileno())
    elif order == "give" and not os.fork():
        ctypes.CDLL(None).prctl(1, 9)
        say("child", os.getpid())
        time.sleep(60)
        os._exit(0)
    elif order in ("close", "give"):
        say("closed", time.monotonic())
        held[0].close()
        held[0] = None
    elif order == "exit":
        os._exit(0)


listener = socket.create_server(ADDRESS)
for _ in range(3 if KIND == "forked" else 1):
    if not os.fork():
        serve(listener)
name("client")
held = [None if KIND in ("each", "forked") else socket.create_connection(ADDRESS)]
threading.Thread(target=play, daemon=True).start()
os.mkfifo(ORDERS)
say("descriptor", held[0].fileno() if held[0] else -1)
say("ready")
for number, line in enumerate(open(os.open(ORDERS, os.O_RDWR))):
    wanted.set()
    with lock:
        obey(*line.split())
    wanted.clear()
    say("done", number)
