"""One thread plays both ends of a connection, as a test or a demonstration does.

bad:   the request's second write waits while the thread is asleep on the other socket.
fixed: TCP_NODELAY.
"""
import socket

from stage import HOST, take, timed

PORT = 7035


def play(stage, bad):
    def once():
        near.send(b"head")
        near.send(b"body")
        take(far, 8)
        far.send(b"ok")
        take(near, 2)

    listener = stage.enter_context(socket.create_server((HOST, PORT)))
    near = stage.connect(PORT, nodelay=not bad)
    far = stage.enter_context(listener.accept()[0])
    return timed(9, once)
