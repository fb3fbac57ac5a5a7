"""PHP stores a value without asking for a reply, then reads a key.

Each command is one write, but the first has no response to carry its ACK.
bad:   the client's get waits for memcached's ACK of the set.
fixed: Memcached::OPT_TCP_NODELAY.
"""
from stage import HERE, HOST

PORT = 7005


def play(stage, bad):
    stage.launch(PORT, "memcached", "-l", HOST, "-p", PORT, "-U", 0, "-t", 1, "-u", "nobody")
    return stage.run_client("php", HERE / "memcached_client.php", "bad" if bad else "fixed",
                            PORT, 30)
