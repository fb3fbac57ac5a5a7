"""mix.py NAGLEPROBE SEED: changes rules at random while servers and clients come and go.

For each end of each connection, prints what it is, whether it has TCP_NODELAY, and the rules that
`fix --list` showed then. For a throwaway machine only.
"""
import ctypes
import json
import os
import random
import signal
import socket
import subprocess
import sys

NAGLEPROBE, CLONE_NEWNET, PR_SET_NAME = sys.argv[1], 0x40000000, 15
CONTAINER = "3f2a9c81b0d4"
# Each cgroup, with the place that it is in.
CGROUPS = {"": None, "system.slice/a.service": "a.service", "system.slice/ab.service": "ab.service",
           "system.slice/a.service/worker": "a.service",
           f"system.slice/docker-{CONTAINER}{'e' * 52}.scope": CONTAINER,
           f"docker/{CONTAINER}{'f' * 52}/system.slice/a.service": CONTAINER}
NAMES, PORTS, NETWORKS = ["app", "app-2", "db"], [7000, 7001], ["host", "mix"]
libc, rng = ctypes.CDLL(None), random.Random(sys.argv[2])


def fix(*words):
    return subprocess.run([NAGLEPROBE, "fix", *words], check=True, text=True,
                          capture_output=True).stdout


def rule_add():
    name, place = rng.choice([None, "app*", *NAMES]), rng.choice(["host", *CGROUPS.values()])
    role = rng.choice([None, "server", "client"]) if name or place not in (None, "host") else None
    options = {"--port": str(rng.choice(PORTS)), "--comm": name, "--in": place, "--role": role}
    fix("--add", *(word for pair in options.items() if pair[1] for word in pair))


def become(role, network, port):
    """Forks. The child gets a name and a place, and is given what it is."""
    name, cgroup = rng.choice(NAMES), rng.choice(list(CGROUPS))
    if pid := os.fork():
        return pid, None
    with open(f"/sys/fs/cgroup/{cgroup}/cgroup.procs", "w") as members:
        members.write("0")
    assert network == "host" or not libc.setns(os.open("/run/netns/mix", 0), CLONE_NEWNET)
    libc.prctl(PR_SET_NAME, name.encode())
    return 0, {"role": role, "port": port, "comm": name, "places": [CGROUPS[cgroup], network]}


def described(end, link):
    return {**end, "has_option": bool(link.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))}


def server_start(network, port):
    reader, writer = os.pipe()
    pid, end = become("server", network, port)
    if pid:
        os.read(reader, 1)
        return pid
    listener = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    os.write(writer, b".")
    while True:
        with listener.accept()[0] as link:
            if not os.fork():
                link.send(json.dumps(described(end, link)).encode())
                os._exit(0)


def client_run(network, port, rules):
    address = rng.choice(["127.0.0.1", "::1"])
    pid, end = become("client", network, port)
    if pid:
        assert not os.waitpid(pid, 0)[1]
        return
    link = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    link.connect((address, port))
    for each in described(end, link), json.loads(link.recv(999)):
        print(json.dumps({**each, "rules": rules}), flush=True)
    os._exit(0)


def main():
    for cgroup in CGROUPS:
        os.makedirs(f"/sys/fs/cgroup/{cgroup}", exist_ok=True)
    subprocess.run("ip netns add mix && ip -n mix link set lo up", shell=True, check=True)
    servers = {(network, port): server_start(network, port)
               for network in NETWORKS for port in PORTS}
    rules = []
    for _ in range(20):
        if len(rules) > rng.randrange(2, 7):
            fix("--undo", rng.choice(rules)["id"])
        rule_add()
        rules = [json.loads(line) for line in fix("--list", "--json").splitlines()]
        for _ in range(12):
            where = rng.choice(list(servers))
            if rng.random() < 0.3:
                os.kill(servers[where], signal.SIGKILL)
                os.waitpid(servers[where], 0)
                servers[where] = server_start(*where)
            client_run(*where, rules)
    for pid in servers.values():
        os.kill(pid, signal.SIGKILL)
    subprocess.run(["ip", "netns", "delete", "mix"], check=True)


main()
