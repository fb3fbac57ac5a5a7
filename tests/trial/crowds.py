"""Programs with several connections to one service: crowds.py KIND

They are named `app`, and the server `db`. On SIGUSR1 the first process prints what they have noted.
"""
import ctypes
import json
import mmap
import os
import signal
import socket
import sys
import threading
import time

NODELAY = (socket.IPPROTO_TCP, socket.TCP_NODELAY)
KIND = sys.argv[1]
listener = socket.create_server(("127.0.0.1", 7000))
noted = memoryview(mmap.mmap(-1, 16)).cast("q")


def spawn(name, work, *arguments):
    pid = os.fork()
    if not pid:
        ctypes.CDLL(None).prctl(1, 9)
        ctypes.CDLL(None).prctl(15, name.encode())
        work(*arguments)
    return pid


def answer(peer):
    while request := peer.recv(8, socket.MSG_WAITALL):
        if request == b"x" * 8:
            while peer.recv(1 << 20):
                pass
            break
        time.sleep(0.001 if request == b"a lookup" else 0.01)
        for piece in [b"o", b"k"] if KIND in ("peer", "busy") else [b"ok"]:
            peer.send(piece)
    peer.close()


def serve():
    while True:
        threading.Thread(target=answer, args=[listener.accept()[0]]).start()


def ask(pieces, resets=False):
    link = socket.create_connection(listener.getsockname())
    while True:
        if resets:
            link.setsockopt(*NODELAY, 0)
        began = time.monotonic()
        for piece in pieces:
            link.send(piece)
        link.recv(1)
        time.sleep(0.06 * (KIND == "busy"))
        link.recv(1)
        noted[0] += time.monotonic() - began > 0.04


def stream():
    while True:
        with socket.create_connection(listener.getsockname()) as link:
            for _ in range(150000):
                link.send(b"x" * 20)
            noted[1] |= link.getsockopt(*NODELAY)


SPLIT, WHOLE = [b"head", b"body"], [b"a lookup"]
CLIENTS = {"healthy": [(ask, SPLIT), (ask, WHOLE)], "resets": [(ask, SPLIT), (ask, SPLIT, True)],
           "streams": [(ask, SPLIT), (stream,)], "peer": [(ask, WHOLE)],
           "busy": [(ask, WHOLE)]}
print("server", spawn("db", serve), flush=True)
print("clients", ",".join(str(spawn("app", *client)) for client in CLIENTS[KIND]), flush=True)
signal.signal(signal.SIGUSR1, lambda *_: print("noted", json.dumps({
    "slow": noted[0], "streams": noted[1], "listener": listener.getsockopt(*NODELAY)}), flush=True))
print("ready", flush=True)
while True:
    signal.pause()
