"""Redis streams a client's writes to a replica, for which nobody waits.

bad:   repl-disable-tcp-nodelay yes: Nagle packs the stream, and the client is no slower for it.
fixed: no, the default.
"""
import time

from stage import HOST, timed

PORT = 7034
REPLICA = 7134


def play(stage, bad):
    def ask(command):
        link.sendall(command + b"\r\n")
        time.sleep(0.001)
        return link.recv(65536)

    for port, *more in ((PORT, "--repl-disable-tcp-nodelay", "yes" if bad else "no"),
                        (REPLICA, "--replicaof", HOST, PORT)):
        stage.launch(port, "redis-server", "--bind", HOST, "--port", port, "--save", "", "--dir",
                     stage.folder, "--repl-diskless-sync-delay", 0, *more)
    link = stage.connect(PORT, nodelay=True)
    while b"state=online" not in ask(b"INFO replication"):
        time.sleep(0.1)
    time.sleep(1.2)
    return timed(2000, lambda: ask(b"INCR visits"))
