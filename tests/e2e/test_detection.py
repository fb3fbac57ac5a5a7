"""What is a stall and what is not, on every machine. All scenarios play under one trace."""
import dataclasses
import statistics

import pytest

from harness import Capture, Conversation, Witness, port_of, rounds, two_writes
from harness.network import MUTED

pytestmark = [pytest.mark.core, pytest.mark.recorded("host", "6.12/fentry", "6.12/kprobe")]

ROUNDS = 6
SLOW_US = 30000


def exchange(client, server, count=ROUNDS, **options):
    return Conversation(rounds(count, client), rounds(count, server) + "; drain", **options)


def second_write_by(step):
    return exchange(f"write 4; {step}; read 2", "read 12; write 2")


# Each with the end that holds, and the bytes that it holds.
DELAYED = {
    "4 then 8 bytes": (two_writes(ROUNDS), "client", 8),
    "1000 and 1000 bytes": (exchange("write 1000; write 1000; read 2", "read 2000; write 2"),
                            "client", 1000),
    "split reply": (exchange("write 12; read 100", "read 12; write 20; write 80"), "server", 80),
    "NODELAY on the wrong side": (two_writes(ROUNDS, server="set nodelay 1"), "client", 8),
    "QUICKACK set once": (two_writes(ROUNDS, server="set quickack 1"), "client", 8),
    "IPv6": (two_writes(ROUNDS, address="::1"), "client", 8),
    "IPv4 on an IPv6 socket": (two_writes(ROUNDS, address="::ffff:127.0.0.1"), "client", 8),
    "three writes": (second_write_by("write 3; write 5"), "client", 8),
    "writev": (second_write_by("writev 3 5"), "client", 8),
    "sendmsg": (second_write_by("sendmsg 8"), "client", 8),
    "sendfile": (second_write_by("sendfile 8"), "client", 8),
    "splice": (second_write_by("splice 8"), "client", 8),
    "io_uring": (second_write_by("uring 8"), "client", 8),
    "io_uring worker": (second_write_by("uring 8 async"), "client", 8),
}

NOTHING_HELD = {
    "NODELAY": two_writes(ROUNDS, client="set nodelay 1"),
    "one write": exchange("write 12; read 2", "read 12; write 2"),
    "writev": exchange("writev 4 8; read 2", "read 12; write 2"),
    "2.5 segments in one write": exchange("write 3620; read 2", "read 3620; write 2"),
    "server sleeps 40 ms": exchange("write 12; read 2", "read 12; sleep 40; write 2"),
    "UDP": two_writes(ROUNDS, protocol="udp"),
    "Unix socket": two_writes(ROUNDS, protocol="unix"),
}
NOTHING_HELD["UDP"].server = rounds(ROUNDS, "read 4; read 8; write 2")

# Bytes wait in all of these, but for something that is no hold.
BLOCKED = {
    "full receive window": Conversation(
        "set sndbuf 200000; write 100000; write 8; sleep 150; reset", "sleep 400", buffer=4096),
    "short write beyond the window": Conversation(
        "set nodelay 1; write 500; write 500; set nodelay 0; write 500; sleep 150; reset",
        "sleep 400", buffer=1152, address=MUTED),
    "full congestion window": Conversation(
        "set nodelay 1; repeat 10; write 100; end; set nodelay 0; write 8; sleep 150; reset",
        "drain", address=MUTED, congestion="reno"),
    "pacing": Conversation(
        "set nodelay 1; set pacing 20000; repeat 14; write 1000; end; read 1",
        "read 14000; write 1; drain", congestion="reno"),
}


def nagle_until(step):
    return Conversation(f"write 4; write 8; sleep 25; {step}", "drain", address=MUTED)


def answered(client):
    return Conversation(client + "; read 1", "read 12; write 1; drain")


# Each makes one stall, with this held_by, released_by and cause.
SINGLE = {
    "filled": (nagle_until("write 1440"), "nagle", "full_segment", "other"),
    "NODELAY set": (nagle_until("set nodelay 1"), "nagle", "nodelay", "other"),
    "closed": (nagle_until("close"), "nagle", "close", "other"),
    "shut down": (nagle_until("shutdown"), "nagle", "close", "other"),
    "reset": (nagle_until("reset"), "nagle", "discarded", "other"),
    "reset by the peer": (
        Conversation("write 4; write 8; drain", "read 4; sleep 60; reset", address=MUTED),
        "nagle", "discarded", "other"),
    "uncorked": (answered("set cork 1; write 4; write 8; sleep 25; set cork 0"),
                 "cork", "uncork", "cork"),
    "left corked": (answered("set cork 1; write 12"), "cork", "timer", "cork"),
    "MSG_MORE, then a write": (answered("sendmsg 4 more; sleep 25; write 8"),
                               "msg_more", "push", "msg_more"),
    "MSG_MORE, then nothing": (answered("sendmsg 12 more"), "msg_more", "timer", "msg_more"),
}

QUICKACK = exchange("write 4; write 8; read 2", "quickread 12; write 2")
LATE_BODY = exchange("write 4; sleep 20; write 8; read 2", "read 12; write 2", count=10)
LATE_REPLY = exchange("write 4; write 8; read 2",
                      "read 4; sleep 15; write 1; read 8; set nodelay 1; write 1")
# The first segment is lost, and the second waits until it has been sent again.
LOST = Conversation("write 7; write 5; read 1", "read 12; write 1; drain")
# A slow queue keeps an earlier segment on this host, which is what autocorking waits for.
# The pause refills its token bucket, so that the first segment passes and the second waits.
QUEUED = Conversation("set nodelay 1; sleep 80; repeat 2; sendmsg 1400 eor; end; write 8; read 1",
                      "read 2808; write 1; drain", congestion="reno", address=MUTED)

WITNESSED = {
    **{name: scenario[0] for name, scenario in (DELAYED | SINGLE).items()},
    "QUICKACK before every read": QUICKACK, "late body": LATE_BODY, "late reply": LATE_REPLY}


class Run:
    def __init__(self, machine):
        netns, slow = machine.netns(mtu=1500), machine.netns(mtu=1500)
        for each in (netns, slow):
            each.mute_acks()
            # A tail loss probe would send the held bytes, and end two of the scenarios early.
            each.sysctl("ipv4/tcp_early_retrans", 0)
        netns.drop(f"tcp dport {LOST.port} ip length 59 quota until 100 bytes")
        slow.shell("tc qdisc add dev lo root tbf rate 80kbit burst 1600 limit 100000")
        self.talks = [*WITNESSED.values(), *NOTHING_HELD.values(), *BLOCKED.values(), LOST,
                      dataclasses.replace(QUEUED, client_netns=slow, server_netns=slow)]
        with Capture(netns) as capture:
            self.trace, self.log = machine.trace_play(*self.talks, netns=netns, jobs=3, steady=True)
        self.witness = Witness(machine, self.log, capture)

    def disagreements(self, talk):
        return self.witness.disagreements(talk.port, self.trace.stalls(talk.port))


@pytest.fixture(scope="module")
def run(machine):
    return Run(machine)


def verdict(stall):
    return stall["held_by"], stall.get("released_by"), stall["cause"]


def test_recording_is_whole(machine, run):
    stalls = run.trace.stalls()
    assert run.trace.records[0]["backend"] == machine.backend
    assert run.trace.summary["stalls"] == len(stalls) <= run.trace.summary["holds"]
    assert run.trace.summary["stalled_us"] == sum(stall["held_us"] for stall in stalls)
    assert len(stalls) == sum(len(run.trace.stalls(talk.port)) for talk in run.talks)


@pytest.mark.parametrize("name", WITNESSED)
def test_stalls_match_the_capture_one_to_one(run, name):
    assert not run.disagreements(WITNESSED[name])


def test_the_median_stall_is_as_long_as_the_capture_shows(run):
    """No pause of an emulated processor moves a median."""
    errors = [stall["held_us"] - wait.least_us for talk, *_ in DELAYED.values()
              for wait in run.witness.waits(talk.port) for stall in run.trace.stalls(talk.port)
              if stall["seq"] == wait.seq]
    assert len(errors) > 50 and abs(statistics.median(errors)) < 2000


@pytest.mark.parametrize("name", DELAYED)
def test_stalls_on_the_peers_timer_in_every_round_but_the_first(run, name):
    talk, side, size = DELAYED[name]
    peer = "server" if side == "client" else "client"
    timed_out = [stall for stall in run.trace.stalls(talk.port) if stall["cause"] == "delayed_ack"]
    # On a busy machine the peer can answer too late to stay in ping-pong mode.
    timers = ROUNDS if run.witness.judges_times else len(run.witness.ended_by_timer(talk.port))
    assert min(ROUNDS - 2, timers) <= len(timed_out) <= len(run.witness.waits(talk.port))
    for stall in timed_out:
        assert (*verdict(stall), stall["evidence"]) == ("nagle", "ack", "delayed_ack", "observed")
        assert (stall["pid"], stall["comm"]) == (run.log.pid(talk.port, side), "workload")
        assert stall["bytes"] == size
        assert port_of(stall["local" if side == "server" else "remote"]) == talk.port
        assert stall["peer"]["pid"] == run.log.pid(talk.port, peer)
        assert stall["peer"]["ack_delay_us"] > 0 and stall["min_rtt_us"] > 0
        if run.witness.judges_times:
            assert len(timed_out) <= run.log.slow_rounds(talk.port)
            assert stall["peer"]["ack_delay_us"] >= SLOW_US - run.witness.slack_us
            assert stall["min_rtt_us"] < SLOW_US


@pytest.mark.parametrize("name, host", [("4 then 8 bytes", "127.0.0.1"), ("IPv6", "[::1]"),
                                        ("IPv4 on an IPv6 socket", "127.0.0.1")])
def test_endpoints(run, name, host):
    port = DELAYED[name][0].port
    client_port = run.log.steps(port, "client")[0].client_port
    assert {(stall["local"], stall["remote"]) for stall in run.trace.stalls(port)} == {
        (f"{host}:{client_port}", f"{host}:{port}")}


@pytest.mark.parametrize("name", NOTHING_HELD)
def test_no_stall_when_nothing_is_held(run, name):
    port = NOTHING_HELD[name].port
    assert len(run.log.rounds_ms(port)) == ROUNDS
    assert run.trace.stalls(port) == run.trace.of_type("suspected_stall", port) == []


@pytest.mark.parametrize("name", BLOCKED)
def test_no_stall_when_something_else_keeps_the_bytes(run, name):
    port = BLOCKED[name].port
    assert run.log.sends(port, "client")[-1].unsent
    assert run.trace.stalls(port) == []


def test_quickack_before_every_read_ends_the_stalls(run):
    """If the server is kept off the processor the wait is real, and the capture must show it."""
    stalls = run.trace.stalls(QUICKACK.port)
    if run.witness.judges_times:
        assert statistics.median(run.log.rounds_ms(QUICKACK.port)) < SLOW_US / 1000
        assert "delayed_ack" not in [stall["cause"] for stall in stalls]
    assert len(stalls) <= sum(wait.most_us >= 5000 for wait in run.witness.waits(QUICKACK.port))


def test_hold_counts_from_the_held_write_and_not_from_the_header(run):
    held = [stall["held_us"] for stall in run.trace.stalls(LATE_BODY.port)]
    # An emulated client can sleep until the ACK has come, and then nothing is held.
    assert len(held) >= len(run.witness.certain_stalls(LATE_BODY.port))
    if run.witness.judges_times:
        assert len(held) >= 7 and 15000 < statistics.median(held) < 29000


@pytest.mark.parametrize("name", SINGLE)
def test_what_holds_and_what_releases(run, name):
    talk, *expected = SINGLE[name]
    assert [verdict(stall) for stall in run.trace.stalls(talk.port)] == [tuple(expected)]


def test_ack_that_waits_for_the_reply(run):
    verdicts = [verdict(stall) for stall in run.trace.stalls(LATE_REPLY.port)]
    assert {each[:2] for each in verdicts} == {("nagle", "ack")}
    # An emulated server can take longer than the timer. The tapes are of runs where it did not.
    if run.witness.judges_times:
        assert verdicts.count(("nagle", "ack", "late_reply")) >= ROUNDS - 3


def test_lost_segment(run):
    assert [verdict(stall) for stall in run.trace.stalls(LOST.port)] == [("nagle", "ack", "loss")]


def test_autocork(run):
    assert run.log.sends(QUEUED.port, "client")[-1].unsent
    assert [verdict(stall) for stall in run.trace.stalls(QUEUED.port)] == [
        ("autocork", "push", "autocork")]
