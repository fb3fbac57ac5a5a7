"""TCP's other waits are named and timed, and are no stalls. The witness is the client's clock."""
import re

import pytest

from harness import TREE
from recordings import at, encode, of_type, replay, report, run

PROGRAM = ["/usr/bin/python3", "-S", TREE / "tests/chain/waits.py"]
KINDS = {"probe": "retransmit", "timeouts": "retransmit", "reply": "retransmit",
         "window": "zero_window", "syn": "connect", "queue": "connect"}
SAYS = {"retransmit": "being lost", "zero_window": "not reading", "syn": "got no answer",
        "queue": "queue was full"}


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
    assert "Nagle held nothing up" in text and SAYS.get(case, SAYS.get(KINDS[case])) in text
    assert "rules out" not in text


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
    else:
        assert not waits


@pytest.mark.machines("host")
@pytest.mark.parametrize("scope, says", [("command", "at the peer or on the path"),
                                         ("server", "before this server began to answer")])
def test_a_slow_server_is_named_with_what_was_ruled_out(machine, netns, scope, says):
    trace, _, usual, _ = play(machine, netns, "slow", scope)
    [service] = trace.of_type("service")
    assert service["median_us"] == pytest.approx(usual, rel=0.1)
    assert (service["service"], service["exchanges"]) == ("127.0.0.1:7000", 5)
    text = " ".join(report(trace.path).stdout.split())
    assert says in text and "Over 5 exchanges, that rules out" in text
    assert trace.summary["other_waits"] == 0


def wait(number, **changes):
    return {"type": "other_wait", "time": at(number), "pid": 7, "comm": "<b>\x1b[2J",
            "local": "10.0.0.1:40000", "remote": "10.0.3.7:5432", "role": "client",
            "connection": "0000000a-0000000b", "kind": "retransmit", "waited_us": 208000, **changes}


@pytest.mark.unit
def test_a_recording_sums_waits_by_service_and_counts_each_once():
    waits = [*map(wait, range(0, 6, 2)),
             *(wait(7, remote=f"10.0.0.9:{port}") for port in range(1, 9))]
    text = report("--fail-on-stall", "-", stdin=encode(run(*waits))).stdout
    assert "10.0.3.7:5432: 3 retransmissions, 624.0 ms in all" in text and "and 4 more" in text
    assert "\x1b" not in text
    page = report("--html", "-", "-", stdin=encode(run(*waits))).stdout
    assert "&lt;b&gt;" in page and re.search("3 retransmissions, 624.0 ms", page)
    twice = replay("--port", "5432", "-", stdin=encode(run(*waits) + run(*waits)))
    assert len(of_type(twice, "other_wait")) == twice[-1]["other_waits"] == 3


@pytest.mark.unit
def test_a_run_that_did_not_watch_for_them_rules_none_out():
    records = run()
    records[-1].update(writes=9)
    assert "rules out" not in report("-", stdin=encode(records)).stdout
