"""TCP's other waits are named and timed, and are no stalls. The witness is the client's clock."""
import re

import pytest

from harness import TREE
from recordings import at, encode, of_type, replay, report, run

PROGRAM = ["/usr/bin/python3", "-S", TREE / "tests/chain/waits.py"]
KINDS = {"probe": "retransmit", "timeouts": "retransmit", "reply": "retransmit",
         "window": "zero_window", "syn": "connect", "queue": "connect"}
SAYS = {"retransmit": "until sent again", "zero_window": "in closed windows",
        "syn": "1 SYN got no answer", "queue": "backlog was full"}


def start_server(machine, netns, case):
    server = machine.start(*netns.enter, *PROGRAM, "server", case)
    server.wait_for("^ready")
    return server


def play(machine, netns, case, scope="command"):
    """Returns the trace, and the client's three times in microseconds."""
    server, words = start_server(machine, netns, case), [*netns.enter, *PROGRAM, "client", case, 0]
    if scope == "command":
        trace = machine.trace("--fail-on-stall", "--", *words)
        client = trace.process
        assert client.wait() == (3 if case == "held" else 0), client
    else:
        options = ["-p", server.pid] if scope == "server" else ["--netns", netns]
        with machine.trace(*options) as trace:
            client = machine.run(*words)
    return trace, *(float(ms) * 1000 for ms in client.stdout.split())


def assert_took(machine, reported, lost, round_us, error):
    """In a guest, the rest of a round can take any time. The wait is still a part of it."""
    if machine.is_guest:
        assert 0 < reported <= round_us
    else:
        assert reported == pytest.approx(lost, rel=error)


def check(machine, netns, case, scope="command"):
    trace, longest, usual, _ = play(machine, netns, case, scope)
    waits = trace.of_type("other_wait", 7000)
    assert {wait["kind"] for wait in waits} == {KINDS[case]}, waits
    wait = max(waits, key=lambda wait: wait["waited_us"])
    assert_took(machine, wait["waited_us"], longest - usual, longest, 0.1)
    assert (wait["comm"], wait["role"]) == ("python3", "server" if case == "reply" else "client")
    assert wait.get("listener_full", False) == (case == "queue")
    assert wait["pid"] and wait["connection"]
    assert (trace.summary["stalls"], trace.summary["other_waits"], trace.summary["other_waited_us"]
            ) == (0, len(waits), sum(wait["waited_us"] for wait in waits))
    text = " ".join(report(trace.path).stdout.split())
    assert SAYS.get(case, SAYS.get(KINDS[case])) in text


@pytest.mark.machines("host")
@pytest.mark.alone
@pytest.mark.parametrize("case", KINDS)
def test_each_wait_is_named_and_timed(machine, netns, case):
    check(machine, netns, case)


@pytest.mark.full
@pytest.mark.machines("host", "6.12/fentry")
@pytest.mark.parametrize("case", ["probe", "timeouts", "window", "queue"])
def test_for_a_whole_namespace(machine, netns, case):
    check(machine, netns, case, "netns")


@pytest.mark.full
@pytest.mark.machines("host")
@pytest.mark.parametrize("case", ["probe", "reply", "window", "queue"])
def test_a_servers_trace_has_the_waits_of_its_local_clients(machine, netns, case):
    check(machine, netns, case, "server")


@pytest.mark.machines("host")
def test_a_wait_is_told_while_its_socket_is_open(machine, netns):
    start_server(machine, netns, "probe")
    with machine.trace("--", *netns.enter, *PROGRAM, "client", "probe", 100) as trace:
        trace.process.wait_until(lambda: trace.of_type("other_wait"), "wait", 20)


@pytest.mark.machines("host", "6.12/fentry")
@pytest.mark.parametrize("case", ["needless", "bulk", "held"])
def test_no_wait_is_made_of_a_needless_probe_a_stream_or_a_stall(machine, netns, case):
    trace, longest, _, limited = play(machine, netns, case)
    if case == "needless":
        assert "TCPLossProbes" in netns.shell("nstat -s").stdout
    if case == "held":
        assert_took(machine, max(stall["held_us"] for stall in trace.stalls()), longest, longest,
                    0.2)
    waits = trace.of_type("other_wait")
    if case == "bulk" and machine.is_guest:  # whose reader does fall behind
        assert {wait["kind"] for wait in waits} <= {"zero_window"}
        assert sum(wait["waited_us"] for wait in waits) <= limited
    elif case == "held" and machine.is_guest:  # which can be slow to repair the gap after it
        assert sum(wait["waited_us"] for wait in waits) <= longest - trace.stalls()[0]["held_us"]
    else:
        assert not waits


@pytest.mark.machines("host")
@pytest.mark.parametrize("case, scope, row", [
    ("slow", "command", "python3 > python3 at"), ("split", "command", "python3 > python3 at"),
    ("split", "server", "clients > python3 at"), ("sips", "command", "python3 > python3 at")])
def test_an_exchange_is_timed_to_its_last_byte_and_called_nothing(machine, netns, case, scope, row):
    trace, _, usual, limited = play(machine, netns, case, scope)
    [service] = trace.of_type("service")
    assert service["median_us"] == pytest.approx(usual, rel=0.1)
    assert service.get("zero_window_us", 0) == pytest.approx(limited, rel=0.1)
    assert (service["service"], service["exchanges"]) == ("127.0.0.1:7000", 5)
    text = report(trace.path).stdout
    assert re.search(rf"^{row} 127.0.0.1:7000 +5 ", text, re.M)
    assert not re.search("slow|rules|lost", text)
    assert ("in closed windows" in text) == (case == "sips")


@pytest.mark.machines("host")
def test_a_lost_answer_to_a_syn_is_not_put_down_to_the_listener(machine, netns):
    trace, *_ = play(machine, netns, "synack")
    assert [(wait["kind"], "listener_full" in wait) for wait in trace.of_type("other_wait")] == [
        ("connect", False)]


def trace_script(machine, netns, script):
    trace = machine.trace("--", *netns.enter, "/usr/bin/python3", "-Sc", f"""if True:
        import socket, subprocess, threading, time
        listener = socket.create_server(("127.0.0.1", 7000), backlog=1)
        def connect(timeout=None):
            link = socket.create_connection(("127.0.0.1", 7000), timeout)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return link
        {script}""").finish()
    return trace, " ".join(report(trace.path).stdout.split())


@pytest.mark.machines("host")
def test_a_connect_that_is_given_up_counts_with_its_address(machine, netns):
    netns.drop("tcp dport 7000")
    trace, text = trace_script(machine, netns, """
        began = time.monotonic()
        try:
            connect(0.3)
        except TimeoutError:
            print(time.monotonic() - began)""")
    [service] = trace.of_type("service")
    assert service["total_us"] == service["connect_us"] == pytest.approx(
        float(trace.process.stdout) * 1e6, rel=0.1)
    assert re.search("python3 > 127.0.0.1:7000 .* connecting; 1 SYN got no answer", text)


@pytest.mark.machines("host")
def test_a_message_that_only_the_next_one_repairs_has_waited(machine, netns):
    netns.drop("tcp dport 7000 ip length 352 numgen inc mod 9 == 1")
    trace, _ = trace_script(machine, netns, """
        link, peer = connect(), listener.accept()[0]
        for number in range(3):
            link.send(bytes(300))
            began = began if number == 2 else time.monotonic()
            time.sleep(0.12 * (number < 2))
        peer.recv(900, socket.MSG_WAITALL)
        print(time.monotonic() - began)""")
    [wait] = trace.of_type("other_wait")
    assert (wait["kind"], wait["waited_us"]) == (
        "retransmit", pytest.approx(float(trace.process.stdout) * 1e6, rel=0.1))


@pytest.mark.machines("host")
def test_data_that_a_full_listener_dropped_is_put_down_to_it(machine, netns):
    _, text = trace_script(machine, netns, """
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 10)
        late, others = connect(), [(link := connect(), link.send(b"a")) for _ in range(2)]
        late.send(b"a")
        time.sleep(0.1)
        print([listener.accept() for _ in range(3)])""")
    assert "ListenOverflows" in netns.shell("nstat -s").stdout and "backlog was full" in text


@pytest.mark.machines("host")
def test_a_segment_in_a_shapers_queue_was_not_sent_again(machine, netns):
    trace, text = trace_script(machine, netns, """
        link, peer = connect(), listener.accept()[0]
        subprocess.run("tc qdisc add dev lo root tbf rate 12kbit burst 1600 limit 99999".split())
        for _ in range(2):
            link.send(bytes(1000))
            peer.recv(1000)""")
    assert "dropped 0" in netns.shell("tc -s qdisc").stdout
    assert trace.summary["duration_us"] > 300000 and not re.search("lost|sent again", text)


def wait(number, **changes):
    return {"type": "other_wait", "time": at(number), "pid": 7, "comm": "<b>\x1b[2J",
            "local": "10.0.0.1:40000", "remote": "10.0.3.7:5432", "role": "client",
            "connection": "0000000a-0000000b", "kind": "retransmit", "waited_us": 208000, **changes}


@pytest.mark.unit
def test_a_recording_sums_waits_by_service_and_counts_each_once():
    waits = [*map(wait, range(0, 6, 2)),
             *(wait(7, remote=f"10.0.0.9:{port}") for port in range(1, 9))]
    text = report("--fail-on-stall", "-", stdin=encode(run(*waits))).stdout
    assert re.search(r"10.0.3.7:5432\s+- +- +- +624.0 ms until", text) and "and 1 more" in text
    assert "\x1b" not in text
    page = report("--html", "-", "-", stdin=encode(run(*waits))).stdout
    assert "&lt;b&gt;" in page and "624.0 ms until sent again" in page and 'class="waited"' in page
    twice = replay("--port", "5432", "-", stdin=encode(run(*waits) + run(*waits)))
    assert len(of_type(twice, "other_wait")) == twice[-1]["other_waits"] == 3


@pytest.mark.unit
def test_a_recording_without_totals_shows_what_it_has():
    service = {"type": "service", "time": at(9), "comm": "php", "service": "10.0.3.7:5432",
               "role": "client", "server": "postgres", "exchanges": 32, "median_us": 201000}
    assert re.search(r"php > postgres at 10.0.3.7:5432 +32 +201.0 ms +-\n",
                     report("-", stdin=encode(run(service))).stdout)
