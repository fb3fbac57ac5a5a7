"""The JDK's built-in HTTP server flushes the headers before the body is written.

bad:   default settings; the server's body waits for the client's ACK.
fixed: -Dsun.net.httpserver.nodelay=true.
"""
from stage import HERE, fetch_timed

PORT = 7002


def play(stage, bad):
    stage.launch(PORT, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
                 f"-Dsun.net.httpserver.nodelay={str(not bad).lower()}", HERE / "Web.java", PORT)
    # Loading classes makes the first request slow, so it gets a connection of its own.
    fetch_timed(1, PORT, "/", 120)
    return fetch_timed(30, PORT, "/", 120)
