"""Python's http.server sends the headers and the body as two writes.

bad:   on a reused connection the server's body waits for the client's ACK.
fixed: the handler sets disable_nagle_algorithm.
"""
import http.server
import os
import sys

from stage import HOST, fetch_timed

PORT = 7001


def play(stage, bad):
    (stage.folder / "status.txt").write_bytes(b"s" * 120)
    stage.launch(PORT, sys.executable, "-B", __file__, "bad" if bad else "fixed", stage.folder)
    return fetch_timed(30, PORT, "/status.txt", 120)


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    Handler.disable_nagle_algorithm = sys.argv[1] == "fixed"
    os.chdir(sys.argv[2])
    http.server.HTTPServer((HOST, PORT), Handler).handle_request()
