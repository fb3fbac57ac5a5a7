"""One agent: its page, its limits and its records."""
import os
import pathlib
import re
import signal
import subprocess
import time

import pytest

from harness import Conversation, read_records, two_writes
from serving import DEPLOY, certain_stalls, stalled_rounds, start_agent, storm

MB = 1000 * 1000
on_host = pytest.mark.machines("host")

# Cork makes a stall whose length the program decides, so that the count is beyond doubt.
MANY_NAMES = r"""
import ctypes, socket, time
listener = socket.create_server(("127.0.0.1", 7000))
pairs = [(socket.create_connection(("127.0.0.1", 7000)), listener.accept()[0]) for _ in range(250)]
odd = [b"plain", b'"} 1', b"\n# a", b"\xff\xc3", b"\\", b"\x1b[2J", "é".encode()]
for batch in range(0, 5000, len(pairs)):
    for number, (client, _) in enumerate(pairs, batch):
        ctypes.CDLL(None).prctl(15, b"%d" % number + odd[number % len(odd)])
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        client.send(b"x")
    time.sleep(0.02)
    for client, server in pairs:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
        server.recv(1)
        server.send(b"y")
        client.recv(1)
"""

# Holds 200 connections open: silent, in mid-request, and asking for a page that they never read.
STUCK_CLIENTS = r"""
import signal, socket
clients = []
for number in range(200):
    clients.append(socket.create_connection(("127.0.0.1", 9940)))
    clients[-1].send([b"", b"GET /metr", b"GET /metrics HTTP/1.1\r\n\r\n"][number % 3])
print("stuck", flush=True)
signal.pause()
"""


def corked(count):
    return Conversation(f"set nodelay 1; repeat {count}; set cork 1; write 1; sleep 10; "
                        "set cork 0; read 1; end", f"repeat {count}; read 1; write 1; end; drain")


def proc(agent, name):
    return pathlib.Path(f"/proc/{agent.process.pid}/{name}")


def own_bytes(agent):
    """Resident, but for the maps and for shared code, of which the page cache decides how much."""
    status = proc(agent, "status").read_text()
    return sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status))) * 1024


def map_bytes(agent):
    texts = [path.read_text() for path in proc(agent, "fdinfo").iterdir()]
    return sum(int(re.search(r"memlock:\s+(\d+)", text)[1]) for text in texts if "map_id" in text)


def cpu_ns(agent):
    return int(proc(agent, "schedstat").read_text().split()[0])


def check_metrics(page):
    done = subprocess.run(["promtool", "check", "metrics"], input=page.text, text=True,
                          capture_output=True)
    assert done.returncode == 0, done.stderr


def test_page_counts_what_the_client_measured(machine, netns):
    agent = start_agent(machine, netns, "--label-peer", "--min", "20ms")
    assert agent.url == "http://127.0.0.1:9940"
    assert agent.curl("/healthz").stdout == "ok\n"
    talk = two_writes(8, client="name shop")
    log = machine.play(talk, netns=netns)
    held = stalled_rounds(log, talk.port)
    page = agent.page_with(lambda page: page.stalls() >= held)

    check_metrics(page)
    assert page.stalls() == page.total("nagleprobe_host_stalls_total") == held >= 5
    assert page.stalls(cause="delayed_ack", comm="shop", role="client", port=talk.port,
                       peer="127.0.0.1") == held
    measured = sum(log.rounds_ms(talk.port)) / 1000
    assert 0.03 * held < page.total("nagleprobe_stall_duration_seconds_sum") <= measured
    assert page.total("nagleprobe_build_info", backend=machine.backend) == 1
    assert agent.process.stop(signal.SIGTERM) == 0


@pytest.mark.full
@on_host
def test_5000_names_then_stuck_clients(machine, netns):
    agent = start_agent(machine, netns, "--port", 7000, "--detail", "always")
    machine.run(*netns.enter, "/usr/bin/python3", "-c", MANY_NAMES)
    page = agent.page_with(lambda page: page.stalls() >= 5000)

    check_metrics(page)
    series = page.select("nagleprobe_stalls_total")
    assert 990 < len(series) <= 1000
    assert page.stalls() == page.total("nagleprobe_stall_duration_seconds_count") == 5000
    assert page.stalls(overflow="true") == 5000 - (len(series) - 1)
    assert {'1"} 1', "2\n# a", r"3\xff\xc3", "4\\", r"5\x1b[2J", "6é"} <= {
        sample.labels["comm"] for sample in series}
    limit = re.search(r"sample_limit: (\d+)", (DEPLOY / "prometheus/prometheus.yml").read_text())
    assert len(page.samples) < int(limit[1])

    assert len(agent.curl("/findings").stdout) < 1.1 * MB
    machine.start(*netns.enter, "/usr/bin/python3", "-c", STUCK_CLIENTS).wait_for("stuck")
    assert agent.page("--compressed").select("nagleprobe_stalls_total") == series
    sockets = [path for path in proc(agent, "fd").iterdir() if path.is_socket()]
    assert len(sockets) <= 32 + 2
    assert own_bytes(agent) <= 8 * MB


@pytest.mark.full
@pytest.mark.machines("6.12/fentry")  # the host's kernel leaves probes out
def test_nothing_is_lost_when_10000_sockets_stall_at_once(machine, netns):
    agent = start_agent(machine, netns)
    talk = storm(10000, 1)
    certain = certain_stalls(machine.play(talk, netns=netns, timeout=600), talk.port)
    page = agent.page_with(lambda page: page.stalls() >= certain)
    assert 9000 < certain <= page.stalls() <= 10000


@on_host
@pytest.mark.alone
@pytest.mark.full
def test_a_storm_is_counted_in_little_memory(machine, netns):
    agent = start_agent(machine, netns)
    machine.play(storm(10000, 3), netns=netns)
    page = agent.page_with(lambda page: page.stalls() > 20000)
    # Past the table's size, only a sentinel sees them, and nobody is asleep on most of the sockets.
    names = {sample.labels.get("comm") for sample in page.select("nagleprobe_stalls_total")}
    assert names <= {"workload", None} and page.stalls() <= 30000
    assert page.stalls(comm="workload") > 2000
    for reason in "buffer_full", "table_full":
        assert page.total("nagleprobe_lost_events_total", reason=reason) == 0
    assert own_bytes(agent) <= 8 * MB


@on_host
@pytest.mark.full
@pytest.mark.alone
def test_footprint_is_small_and_flat_over_100000_connections(machine, netns):
    agent = start_agent(machine, netns)
    netns.shell("echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets")

    def churn(count):
        # The short hold puts each socket in the kernel's table.
        machine.play(Conversation(
            f"repeat {count}; open; set cork 1; write 12; set cork 0; read 2; close; end",
            f"repeat {count}; open; read 12; write 2; close; end", quiet=1), netns=netns)
        agent.page_with(lambda page: page.total("nagleprobe_sockets") < 10)
        return own_bytes(agent), map_bytes(agent)

    before, after = churn(5000), churn(100000)
    assert after[0] <= min(2.5 * MB, before[0] + MB / 2)
    assert 0 < after[1] <= min(8 * MB, before[1] + MB / 2)

    used = cpu_ns(agent)
    time.sleep(3)
    assert cpu_ns(agent) - used < 3e9 * 0.001


@on_host
def test_idle_series_expire_and_the_host_total_stays(machine, netns):
    agent = start_agent(machine, netns, "--expire", "1s", "--listen", "[::1]:0",
                        "--detail", "always")
    machine.play(corked(3), netns=netns)
    agent.page_with(lambda page: page.total("nagleprobe_host_stalls_total") == 3
                    and not page.select("nagleprobe_stalls_total"))


def types_in(path):
    return [record["type"] for record in read_records(path.read_text())]


@on_host
def test_records_are_appended_and_rotated(machine, netns):
    path, rotated = machine.path("stalls.jsonl"), machine.path("stalls.jsonl.1")
    path.write_text('{"type": "earlier, with its newline lost"}')
    agent = start_agent(machine, netns, "-o", path)
    machine.play(corked(2), netns=netns)
    agent.process.wait_until(lambda: types_in(path).count("stall") == 2, "two stalls")
    path.rename(rotated)
    agent.process.signal(signal.SIGHUP)
    agent.process.wait_until(path.exists, "a new file")
    machine.play(corked(3), netns=netns)
    agent.page_with(lambda page: page.stalls() == 5)
    assert agent.process.stop(signal.SIGTERM) == 0

    assert types_in(rotated) == ["earlier, with its newline lost", "start", "stall", "stall"]
    assert types_in(path) == ["start", "stall", "stall", "stall", "summary"]
    assert read_records(path.read_text())[-1]["stalls"] == 3


@pytest.mark.full
@on_host
def test_full_disk_costs_records_and_not_metrics(machine, netns):
    disk = machine.path("disk")
    disk.mkdir()
    mount = ["unshare", "--mount", "sh", "-ec",
             'mount -t tmpfs -o size=2m disk "$0"; fallocate -l 2040k "$0/other"; exec "$@"', disk]
    agent = start_agent(machine, netns, "-o", disk / "log", "--port", 7000, prefix=mount)
    machine.run(*netns.enter, "/usr/bin/python3", "-c", MANY_NAMES)
    dropped = agent.page_with(lambda page: page.stalls() == 5000).total(
        "nagleprobe_dropped_records_total")
    assert dropped > 0
    assert agent.process.stderr.count("No space left") == 1

    disk = proc(agent, f"root{disk}")
    (disk / "other").unlink()
    agent.process.wait_until(lambda: types_in(disk / "log").count("stall") == 5000 - dropped,
                             "the records that were kept, with none torn")


@pytest.mark.full
@on_host
def test_reader_that_stops_does_not_stop_the_agent(machine, netns):
    fifo = machine.path("fifo")
    os.mkfifo(fifo)
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)):
        agent = start_agent(machine, netns, "-o", fifo, "--port", 7000)
        machine.run(*netns.enter, "/usr/bin/python3", "-c", MANY_NAMES)
        page = agent.page_with(lambda page: page.stalls() == 5000)
    assert page.total("nagleprobe_dropped_records_total") > 0
    agent.process.wait_for("Broken pipe")
    agent.process.signal(signal.SIGHUP)
    assert agent.page().stalls() == 5000


@on_host
def test_command_as_the_scope(machine, netns):
    command = machine.command("-o", "-", "--", "sh", "-c", '"$@" >&2; exit 7', "-",
                              *machine.plan(corked(2)), subcommand="serve")
    done = machine.run(*netns.enter, *command, check=False)
    assert done.status == 7
    assert read_records(done.stdout)[-1]["stalls"] == 2


@on_host
@pytest.mark.parametrize("arguments, status, message", [
    (["--listen", "9940"], 2, "'9940' is not an IP address and a port"),
    (["--max-series", "0"], 2, "--max-series"),
    (["--detail", "never"], 2, "use auto or always"),
    (["--expire", "5ms"], 2, "'5ms'"),
    (["--listen", "192.0.2.1:80"], 1, "cannot listen on 192.0.2.1:80"),
    (["-o", "/no/such/folder"], 1, "/no/such/folder"),
])
def test_bad_input_gets_one_message(machine, netns, arguments, status, message):
    command = machine.command("--netns", netns, *arguments, subcommand="serve")
    done = machine.run(*netns.enter, *command, check=False)
    assert (done.status, done.stdout) == (status, "")
    assert message in done.stderr.splitlines()[0]
