"""Not Nagle: a delayed ACK stalls a sender whose send buffer is too small. TCP_NODELAY is on.

bad:   the client's buffer is full until the server ACKs, so send() blocks.
fixed: the kernel sizes the send buffer.
"""
import socket

from stage import HOST, take, tcp_option, timed

PORT = 7016
SIZE = 40000


def play(stage, bad):
    def answer(peer):
        take(peer, SIZE)
        peer.sendall(b"+")

    def call():
        link.sendall(bytes(SIZE // 2))
        link.sendall(bytes(SIZE // 2))
        take(link, 1)

    stage.fork_server(PORT, answer, nodelay=True)
    link = stage.enter_context(socket.socket())
    tcp_option(link, socket.TCP_NODELAY)
    if bad:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    link.connect((HOST, PORT))
    return timed(30, call)
