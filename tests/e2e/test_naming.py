"""-p takes what people know, on Debian's defaults, and the commands that it prints stay narrow."""
import re

import pytest

from harness import TREE
from stock import FOLDER, SETTING, START, URL, held_line, start_apart, watch

pytestmark = pytest.mark.machines("host")
SHOP = f"/usr/bin/python3 {FOLDER}/shop.py"


@pytest.fixture(scope="module")
def stock(machine):
    return start_apart(machine, START)


def pid_of(machine, enter, name):
    return machine.run(*enter, "pgrep", "-o", name).stdout.strip()


@pytest.mark.parametrize("words", ["-p nginx", "-p :80", "--comm php-fpm8.2", f"-- curl -s {URL}"])
def test_the_first_scope_leads_to_the_line_of_php(machine, stock, words):
    if "curl" in words:
        trace = machine.run(*stock, *machine.command("-q", *words.split()))
    else:
        trace = watch(machine, stock, words.split(), "curl", "-s", URL, URL)
        assert f"fix -p {pid_of(machine, stock, 'php-fpm')}\n" in trace.stdout
    assert held_line("page.php") in trace.stdout and SETTING in trace.stdout
    assert ("nginx > php-fpm8.2, over /run/php/php8.2-fpm.sock" in trace.stdout) == (
        "--comm" not in words)
    if words.startswith("-p"):
        assert f"{words} is nginx ({pid_of(machine, stock, 'nginx')}) and " in trace.stderr


def test_nginx_leads_to_the_line_under_gunicorn(machine, stock):
    machine.start(*stock, "gunicorn", "-b", "unix:/run/gunicorn.sock", "--chdir", FOLDER,
                  "visits").wait_for("Booting worker")
    machine.run(*stock, "curl", "-sf", "127.0.0.1/py")
    text = watch(machine, stock, ["-p", "nginx"], "curl", "-sf", "127.0.0.1/py").stdout
    assert held_line("visits.py") in text and "no_delay=True" in text


@pytest.mark.parametrize("words, status, says", [
    ("-p ngnix", 1, "the nearest are 'nginx'"), ("try -p php-fpm", 1, "'php-fpm8.2'"),
    ("-p :81", 1, "these ports do: :80, :11211"), ("top -p :web", 1, "no process listens"),
    ("fix -p no.service", 1, "'no.service'"), ("-p 3f2a9c81b0d4", 1, "container '3f2a9c81b0d4'"),
    ("-p 123456789012", 1, "container '123456789012'"), ("nginx", 2, "put -p before")])
def test_no_match_says_what_there_is(machine, stock, words, status, says):
    run = machine.run(*stock, machine.nagleprobe, *words.split(), check=False)
    [line] = run.stderr.splitlines()
    assert run.status == status and says in line


def test_a_port_is_also_found_in_a_containers_network(machine):
    enter = start_apart(machine, f"unshare -n sh -c 'ip link set lo up; exec {SHOP} cache'")
    assert "-p :7000 is python3" in machine.run(*enter, *machine.command(
        "-p", ":7000", "-d", "10ms")).stderr


POOL = """
import ctypes, os, signal, socket, sys
names = sys.argv[1:]
for name in names:
    ctypes.CDLL(None).prctl(15, name.encode())
    if not os.fork():
        link = socket.create_connection(("127.0.0.1", 7000))
        while link.send(b"head") + link.send(b"8 bytes.") + len(link.recv(2)):
            pass
ctypes.CDLL(None).prctl(15, b"pool")
print("ready", flush=True)
signal.pause()
"""


@pytest.mark.full
@pytest.mark.parametrize("other", [[], ["billing"]], ids=["alone", "beside another program"])
def test_a_pool_is_named_by_its_parent_unless_that_widens_it(machine, netns, other):
    machine.start(*netns.enter, *SHOP.split(), "cache").wait_for("^ready")
    parent = machine.start(*netns.enter, "/usr/bin/python3", "-c", POOL, *["pool"] * 10, *other)
    parent.wait_for("^ready")
    workers = machine.run("pgrep", "-x", "pool", "-P", parent.pid).stdout.split()
    text = machine.run(*machine.command("-q", "-d", "1s", "-p", ",".join(workers))).stdout
    [named] = re.findall(r"nagleprobe fix -p\s+([\d,\s]+)\n", text)
    assert set(re.findall(r"\d+", named)) == (set(workers) if other else {str(parent.pid)})


@pytest.mark.full
def test_a_tunnel_is_suspected_before_the_server_behind_it(machine, netns):
    """Following the advice leads to OpenVPN, whose own setting ends the client's waits.

    Only its server has Nagle on. If its client also holds the ACK, data follows that by chance."""
    def start(*options):
        vpn = ["openvpn", "--dev", "tun", "--port", 1194]
        ends = [machine.start(*netns.enter, *vpn, "--proto", "tcp4-server", "--ifconfig",
                              "10.8.0.1", "10.8.0.2", *options),
                machine.start(*far.enter, *vpn, "--proto", "tcp4-client", "--remote", "10.0.0.1",
                              "--connect-retry", 1, "--ifconfig", "10.8.0.2", "10.8.0.1",
                              "--socket-flags", "TCP_NODELAY")]
        for end in ends:
            end.wait_for("Sequence Completed")
        return ends

    far = machine.netns()
    netns.link(far)
    machine.start(*netns.enter, "node", "-e", """require('http').createServer((_, reply) => {
        reply.flushHeaders(); setTimeout(() => reply.end('done'), 1) }).listen(80)""")
    ends = start()
    curl = [*far.enter, "curl", "-s", "--retry", 9, "--retry-connrefused", "-w",
            r"\n%{time_total}\n", *["10.8.0.1"] * 20]

    def slow(output):
        return sum(float(line) > 0.03 for line in output.split() if line != "done")

    trace = machine.trace("--", *curl).finish()
    assert slow(trace.process.stdout) > 10
    assert [each["advice"] for each in trace.of_type("finding")] == ["trace_tunnel"]
    with machine.trace("-p", ends[0].pid) as trace:
        machine.run(*curl)
    assert trace.of_type("finding")[0]["comm"] == "openvpn"
    for end in ends:
        end.stop()
    start("--socket-flags", "TCP_NODELAY")
    assert slow(machine.run(*curl).stdout) <= 2


@pytest.mark.full
def test_two_runs_of_a_suite_save_the_same_baseline(machine, netns):
    def run(*options):
        return machine.run(*netns.enter, *machine.command("-q", *options), "--", "/usr/bin/python3",
                           TREE / "tests/cases/run", "php-memcached-noreply", "bad", check=False)

    first, second, page = map(machine.path, ["first", "second", "page.html"])
    failed = run("--fail-on-stall", "--save-baseline", first, "--html", page)
    assert failed.status == 3 and re.search(
        "^nagleprobe: failed: .* at memcached_client.php:.*OPT_TCP_NODELAY", failed.stderr, re.M)
    assert "memcached_client.php" in page.read_text() and "How long, and when" in page.read_text()
    passed = run("--fail-on-stall", "--baseline", first, "--save-baseline", second)
    assert passed.status == 0 and "passed: no stalls but those that the baseline" in passed.stderr
    assert first.read_bytes() == second.read_bytes() and len(first.read_text().splitlines()) == 3
