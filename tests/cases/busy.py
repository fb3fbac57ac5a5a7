"""Healthy traffic that Nagle packs or leaves alone, and one event loop with many connections.

    busy.py pipeline|proxy|iperf3|nginx
    busy.py client|server CONNECTIONS      the end that writes twice; prints its median exchange
"""
import asyncio
import os
import select
import socket
import statistics
import subprocess
import sys
import tempfile
import time

NODELAY = (socket.IPPROTO_TCP, socket.TCP_NODELAY)


def serve(port, *words):
    server = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    while not subprocess.check_output(["ss", "-Hlt", f"sport = {port}"]):
        time.sleep(0.05)
    return server


def pipeline():
    redis, end = serve(6379, "redis-server", "--save", ""), time.monotonic() + 2
    link = socket.create_connection(("127.0.0.1", 6379))
    while time.monotonic() < end:
        for _ in range(100):
            link.send(b"PING\r\n")
        link.recv(700, socket.MSG_WAITALL)
    return redis


def forward():
    """Passes each command on in a write of its own, with Nagle on towards Redis."""
    listener, others = socket.create_server(("127.0.0.1", 7000)), {}
    while True:
        for ready in select.select([listener, *others], [], [])[0]:
            if ready is listener:
                client, redis = listener.accept()[0], socket.create_connection(("127.0.0.1", 6379))
                client.setsockopt(*NODELAY, 1)
                others.update({client: redis, redis: client})
            elif data := ready.recv(65536):
                for part in data.splitlines(True) if data.startswith(b"PING") else [data]:
                    others[ready].send(part)
            else:
                del others[ready]


def proxy():
    servers = (serve(6379, "redis-server", "--save", ""),
               serve(7000, sys.executable, __file__, "forward"))
    subprocess.run("redis-benchmark -p 7000 -t ping_inline -P 16 -c 20 -n 30000 -q".split(),
                   check=True, stdout=subprocess.DEVNULL)
    servers[1].kill()
    return servers[0]


def iperf3():
    server = serve(5201, "iperf3", "-s")
    subprocess.run("iperf3 -c 127.0.0.1 -t 2".split(), check=True)
    return server


def nginx():
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/conf", "w") as settings:
            settings.write(f"""daemon off; user root; pid {folder}/pid; events {{}}
                http {{ access_log off; sendfile on; tcp_nopush on;
                        server {{ listen 127.0.0.1:80; root {folder}; }} }}""")
        server = serve(80, "nginx", "-e", "stderr", "-c", f"{folder}/conf")
        subprocess.run("wrk -t1 -c20 -d2 http://127.0.0.1/conf".split(), check=True)
    return server


async def talk(splits, count, nodelay):
    async def write(writer, is_split):
        writer.get_extra_info("socket").setsockopt(*NODELAY, nodelay or not is_split)
        for part in [b"head", b"body"] if is_split else [b"headbody"]:
            writer.write(part)

    async def answer(reader, writer):
        while await reader.read(1):
            await reader.readexactly(7)
            await write(writer, splits == "server")

    async def ask():
        reader, writer = await asyncio.open_connection("127.0.0.1", 7000)
        for _ in range(12):
            began = time.monotonic()
            await write(writer, splits == "client")
            await reader.readexactly(8)
            times.append(time.monotonic() - began)

    times = []
    if count:
        await asyncio.gather(*(ask() for _ in range(count)))
        print(statistics.median(times) * 1000)
    else:
        await (await asyncio.start_server(answer, "127.0.0.1", 7000, backlog=999)).serve_forever()


def loop(splits, count):
    server = count and serve(7000, sys.executable, __file__, splits, "0")
    asyncio.run(talk(splits, count, "NODELAY" in os.environ))
    return server


(loop(sys.argv[1], int(sys.argv[2])) if sys.argv[2:] else globals()[sys.argv[1]]()).terminate()
