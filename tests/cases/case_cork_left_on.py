"""A server corks its socket for a reply and does not uncork it. TCP_NODELAY is on.

bad:   the reply waits about 200 ms for a kernel timer, not for an ACK.
fixed: the server clears TCP_CORK after the last write.
"""
import socket

from stage import take, tcp_option, timed

PORT = 7012


def play(stage, bad):
    def answer(peer):
        take(peer, 30)
        tcp_option(peer, socket.TCP_CORK)
        peer.sendall(bytes(20))
        peer.sendall(bytes(80))
        if not bad:
            tcp_option(peer, socket.TCP_CORK, 0)

    def call():
        link.sendall(bytes(30))
        take(link, 100)

    stage.fork_server(PORT, answer, nodelay=True)
    link = stage.connect(PORT)
    return timed(12, call)
