"""Not Nagle: the server takes 42 ms to answer. Nagle is on at both ends and holds nothing.

bad:   the server sleeps before each reply.
fixed: it does not.
"""
import time

from stage import take, timed

PORT = 7014


def play(stage, bad):
    def answer(peer):
        take(peer, 100)
        if bad:
            time.sleep(0.042)
        peer.sendall(b"+")

    def call():
        link.sendall(bytes(100))
        take(link, 1)

    stage.fork_server(PORT, answer)
    link = stage.connect(PORT)
    return timed(30, call)
