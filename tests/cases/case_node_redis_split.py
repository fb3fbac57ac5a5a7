"""A Node net.Socket sends one Redis SET as three writes: prefix, value, terminator.

bad:   the client's second and third writes wait for the server's ACK.
fixed: cork() and uncork() turn the three writes into one; Nagle stays on.
"""
from stage import HERE, HOST

PORT = 7004


def play(stage, bad):
    stage.launch(PORT, "redis-server", "--bind", HOST, "--port", PORT, "--save", "",
                 "--dir", stage.folder)
    return stage.run_client("node", HERE / "redis_client.js", "bad" if bad else "fixed", PORT, 30)
