"""One end of a conversation in which TCP waits for something other than a hold.

    waits.py server CASE
    waits.py client CASE SECONDS

The client prints, in milliseconds, its longest round, its median round, and how long its kernel
says that the peer's window was the limit. Then it stays for SECONDS.
"""
import socket
import struct
import subprocess
import sys
import time

ADDRESS = "127.0.0.1", 7000
BULK = 4 << 20


def nft(rule):
    subprocess.run(["nft", "add table inet test; add chain inet test input { type filter hook "
                    f"input priority 0; }}; add rule inet test input {rule} drop"], check=True)


def lose(match, count=1):
    nft(f"{match} numgen inc mod 1000 < {count}")


# How many bytes are asked, and what goes wrong.
CASES = {
    "probe": (100, lambda: lose("tcp dport 7000 ip length 152")),
    "timeouts": (100, lambda: lose("tcp dport 7000 ip length 152", 3)),
    "reply": (100, lambda: lose("tcp sport 7000 ip length 54")),
    "syn": (100, lambda: lose("tcp flags == syn")),
    "queue": (100, None), "window": (BULK, None), "slow": (100, None), "bulk": (BULK, None),
    "held": (100, lambda: lose("tcp dport 7000 ip length 102")), "needless": (100, None),
    "synack": (100, lambda: lose("tcp sport 7000 tcp flags & syn == syn", 2)),
    "split": (100, None), "sips": (BULK // 4, None),
}


def has_overflowed():
    with open("/proc/net/netstat") as table:
        return dict(zip(next(table).split(), next(table).split()))["ListenOverflows"] != "0"


def sip(peer, size):
    """Closes the window many times, and never for long enough to be a record."""
    while size and not time.sleep(0.02) and (data := peer.recv(size)):
        size -= len(data)
    return not size


def server(case, size, harm):
    listener = socket.socket()
    if case in ("window", "sips"):
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF,
                            1 << (17 if case == "window" else 16))
    listener.bind(ADDRESS)
    listener.listen(0 if case == "queue" else 5)
    if harm:
        harm()
    filler = case == "queue" and socket.create_connection(ADDRESS)
    print("ready", flush=True)
    while filler and not has_overflowed():
        time.sleep(0.05)
    if filler:
        listener.accept()
    peer = listener.accept()[0]
    time.sleep(0.4 if case == "window" else 0)
    while sip(peer, size) if case == "sips" else peer.recv(size, socket.MSG_WAITALL):
        time.sleep(0.1 if case == "slow" else 0)
        if case == "needless":
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
        if case == "split":
            peer.send(b"o")
            time.sleep(0.1)
        peer.send(b"k" if case == "split" else b"ok")
        time.sleep(0.1 if case == "needless" else 0)


def client(case, size, _):
    request, spent = bytes(size), []
    link = socket.socket()
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, case != "held")
    began = time.monotonic()
    link.connect(ADDRESS)
    for _ in range(5):
        for part in [request[:50], request[50:]] if case in ("held", "needless") else [request]:
            link.sendall(part)
        link.recv(2, socket.MSG_WAITALL)
        spent.append(time.monotonic() - began)
        began = time.monotonic()
    [limited_us] = struct.unpack("176xQ", link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 184))
    print(max(spent) * 1000, sorted(spent)[2] * 1000, limited_us / 1000, flush=True)
    time.sleep(float(sys.argv[3]))


globals()[sys.argv[1]](sys.argv[2], *CASES[sys.argv[2]])
