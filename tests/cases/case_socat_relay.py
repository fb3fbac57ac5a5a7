"""Both endpoints set TCP_NODELAY; the relay between them does not.

The request and the reply each come in two pieces, 2 ms apart.
bad:   socat holds the second piece in each direction, so a round stalls twice.
fixed: the nodelay option on both of socat's sockets.
"""
import time

from stage import HOST, take, timed

PORT = 7009
BACKEND = 7109


def send_in_two(sock):
    sock.sendall(bytes(20))
    time.sleep(0.002)
    sock.sendall(bytes(80))


def play(stage, bad):
    def answer(peer):
        take(peer, 100)
        send_in_two(peer)

    def call():
        send_in_two(link)
        take(link, 100)

    option = "" if bad else ",nodelay"
    stage.fork_server(BACKEND, answer, nodelay=True)
    stage.launch(PORT, "socat", f"TCP4-LISTEN:{PORT},bind={HOST},reuseaddr{option}",
                 f"TCP4:{HOST}:{BACKEND}{option}", role="relay")
    link = stage.connect(PORT, nodelay=True)
    return timed(25, call)
