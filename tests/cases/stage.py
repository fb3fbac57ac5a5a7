"""What the cases share: starting the programs, timing the rounds and cleaning up."""
import contextlib
import http.client
import multiprocessing
import os
import pathlib
import signal
import socket
import subprocess
import sys
import tempfile
import time

HERE = pathlib.Path(__file__).resolve().parent
HOST = "127.0.0.1"
LISTEN = "0A"


def take(sock, count):
    while count:
        piece = sock.recv(count)
        if not piece:
            raise EOFError
        count -= len(piece)


def answer_http(peer):
    """Reads a request whose body has a length or is chunked, and answers in one write."""
    with peer.makefile("rb") as request:
        if not request.readline():
            raise EOFError
        length = http.client.parse_headers(request)["Content-Length"]
        while not length and request.readline() != b"0\r\n":
            pass
        request.read(int(length or 2))
    peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")


def tcp_option(sock, option, value=1):
    sock.setsockopt(socket.IPPROTO_TCP, option, value)


def timed(rounds, one_round):
    """Returns how many milliseconds each round took."""
    spent = []
    for _ in range(rounds):
        began = time.monotonic()
        one_round()
        spent.append((time.monotonic() - began) * 1000)
    return spent


def fetch_timed(rounds, port, path, size):
    """Fetches a page again and again over one connection."""
    def fetch():
        web.request("GET", path)
        assert len(web.getresponse().read()) == size

    with contextlib.closing(http.client.HTTPConnection(HOST, port)) as web:
        return timed(rounds, fetch)


def is_listening(port):
    """Finds out without connecting, which would use up a server that accepts once."""
    rows = [row.split() for table in pathlib.Path("/proc/self/net").glob("tcp*")
            for row in table.read_text().splitlines()[1:]]
    return any(row[3] == LISTEN and row[1].endswith(f":{port:04X}") for row in rows)


def kill_group(pid):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


class Stage(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.pids = {"client": os.getpid()}
        self.folder = pathlib.Path(self.enter_context(tempfile.TemporaryDirectory()))

    def _spawn(self, role, argv, stdout):
        env = dict(os.environ, PATH=os.environ["PATH"] + ":/usr/sbin")
        child = self.enter_context(subprocess.Popen(list(map(str, argv)), env=env, stdout=stdout,
                                                    start_new_session=True))
        self.callback(kill_group, child.pid)
        self.pids[role] = child.pid
        return child

    def launch(self, port, *argv, role="server"):
        child = self._spawn(role, argv, subprocess.DEVNULL)
        while not is_listening(port):
            if child.poll() is not None:
                sys.exit(f"{argv[0]} ended without listening on port {port}")
            time.sleep(0.05)

    def run_client(self, *argv):
        """Runs a client that prints each round's milliseconds on a line."""
        child = self._spawn("client", argv, subprocess.PIPE)
        spent = [float(line) for line in child.stdout]
        if child.wait():
            sys.exit(f"{argv[0]} failed")
        return spent

    def fork_server(self, port, answer, nodelay=False):
        """Accepts one connection in a child process, and calls answer(socket) until it closes."""
        def serve():
            with listener.accept()[0] as peer, contextlib.suppress(EOFError, ConnectionError):
                tcp_option(peer, socket.TCP_NODELAY, nodelay)
                while True:
                    answer(peer)

        with socket.create_server((HOST, port)) as listener:
            child = multiprocessing.get_context("fork").Process(target=serve)
            child.start()
        self.callback(child.join)
        self.callback(child.kill)
        self.pids["server"] = child.pid

    def connect(self, port, nodelay=False):
        link = self.enter_context(socket.create_connection((HOST, port)))
        tcp_option(link, socket.TCP_NODELAY, nodelay)
        return link
