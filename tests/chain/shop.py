"""A cache, applications that call it in two writes, and their customers.

    shop.py cache
    shop.py threads|asyncio|pool [job]     `job` stalls in the background, for no request
    shop.py customers COUNT SECONDS CALLS...
    shop.py script|asker STEPS             a server that repeats the steps; its client
    shop.py local NAME                     listens on a Unix socket
    shop.py visitor NAME COUNT             calls that from a bound socket

A request is one byte: how many calls to make. Customers print that, and how long each took.
"""
import asyncio
import concurrent.futures
import itertools
import socket
import sys
import threading
import time

APP, CACHE = ("127.0.0.1", 8000), ("127.0.0.1", 7000)
local = threading.local()


def spawn(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    return thread


def serve(address, handle, family=socket.AF_INET):
    listener = socket.create_server(address, family=family)
    print("ready", flush=True)
    while True:
        spawn(handle, listener.accept()[0])


def cache(peer):
    while peer.recv(12, socket.MSG_WAITALL):
        peer.send(b"ok")


def call_cache(count):
    if not hasattr(local, "link"):
        local.link = socket.create_connection(CACHE, timeout=60)
    for _ in range(count):
        local.link.send(b"head")
        local.link.send(b"8 bytes.")  # the held write
        local.link.recv(2)


def answer(peer, request):
    call_cache(request[0])
    peer.send(b"!")


def in_its_thread(peer):
    while request := peer.recv(1):
        answer(peer, request)


def in_a_pool(peer, pool=concurrent.futures.ThreadPoolExecutor(4)):
    """The reader goes on to work of its own, which the request does not wait for."""
    while request := peer.recv(1):
        pool.submit(answer, peer, request)
        call_cache(2)


async def in_a_loop():
    async def call(link, count):
        for _ in range(count):
            link.send(b"head")
            link.send(b"8 bytes.")
            await asyncio.get_running_loop().sock_recv(link, 2)

    def connect():
        link = socket.create_connection(CACHE)
        link.setblocking(False)
        return link

    async def handle(reader, writer):
        link = connect()
        while request := await reader.read(1):
            await asyncio.sleep(0.06)
            await call(link, request[0])
            writer.write(b"!")

    server = await asyncio.start_server(handle, *APP)
    print("ready", flush=True)
    await call(connect(), 10000)
    server.close()


def customer(seconds, calls):
    link, end = socket.create_connection(APP), time.monotonic() + seconds
    for count in itertools.cycle(calls):
        began = time.monotonic()
        if began > end:
            break
        link.send(bytes([count]))
        link.recv(1)
        sys.stdout.write(f"{count} {(time.monotonic() - began) * 1000}\n")
        time.sleep(0.01)


def play(link, text):
    """The steps are those of tests/workload, and `call COUNT`."""
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    code, depth = "", 0
    for verb, *number in map(str.split, text.split(";")):
        depth -= verb == "end"
        code += " " * depth + {
            "repeat": "for _ in range({}):", "end": "pass", "mark": "pass",
            "call": "call_cache({})",
            "write": "link.send(bytes({}))", "sleep": "time.sleep({} / 1000)",
            "read": "assert link.recv({}, socket.MSG_WAITALL)"}[verb].format(*number) + "\n"
        depth += verb == "repeat"
    exec(code, globals(), {"link": link})


def visitor(name, count):
    """From its eighth request on, it has stalls of its own too."""
    link = socket.socket(socket.AF_UNIX)
    link.bind("")
    link.connect(f"\0{name}")
    for number in range(count):
        link.send(b"\1")
        link.recv(1)
        call_cache(number > 6)
        print(number, flush=True)


def main(kind, *rest):
    if kind == "customers":
        for _ in range(int(rest[0])):
            spawn(customer, float(rest[1]), list(map(int, rest[2:])))
    elif kind == "script":
        serve(APP, lambda peer: call_cache(1) or play(peer, f"repeat 9; {rest[0]}; end"))
    elif kind == "asker":
        play(socket.create_connection(APP), f"sleep 50; {rest[0]}")
    elif kind == "local":
        serve(f"\0{rest[0]}", in_its_thread, socket.AF_UNIX)
    elif kind == "visitor":
        visitor(rest[0], int(rest[1]))
    elif kind == "cache":
        serve(CACHE, cache)
    elif kind == "asyncio":
        asyncio.run(in_a_loop())
    else:
        if rest:
            spawn(call_cache, 10000)
        serve(APP, in_its_thread if kind == "threads" else in_a_pool)


main(*sys.argv[1:])
