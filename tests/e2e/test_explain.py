"""--explain: each change of ACK mode with its reason, and the timeline."""
import types

import pytest

from harness import Conversation, port_of, rounds, two_writes
from recordings import report

RECORDED = pytest.mark.recorded("host", "6.12/fentry", "6.12/kprobe")
# These read the ACK state by other hooks, or from other fields.
EACH_WAY = pytest.mark.machines("host", "6.12/fentry", "6.1/kprobe", "5.10/fentry")
ROUNDS = 11
DUPLICATED = "127.0.0.5"


def server_changes(trace, talk):
    return [change for change in trace.of_type("ack_mode", talk.port)
            if port_of(change["local"]) == talk.port]


def reasons(trace, talk):
    return [change["reason"] for change in server_changes(trace, talk)]


@pytest.fixture(scope="module")
def run(machine):
    plain, routed, marked, duplicated = (machine.netns() for _ in range(4))
    routed.shell("ip route replace local 127.0.0.1 dev lo table local quickack 1")
    marked.sysctl("ipv4/tcp_ecn", 1)
    marked.shell("nft 'add table ip test; add chain ip test out { type filter hook output "
                 "priority 0; }; add rule ip test out ip length 129 ip ecn set ce'")
    # The reply is lost, and the client is the first to send again.
    duplicated.shell("ip route replace local 127.0.0.1 dev lo table local rto_min 900ms")
    duplicated.drop(f"ip saddr {DUPLICATED} tcp flags & psh == psh numgen inc mod 9 == 1")

    def inside(netns):
        return {"client_netns": netns, "server_netns": netns}

    talks = types.SimpleNamespace(
        warm_up=two_writes(2),
        classic=Conversation(
            rounds(ROUNDS, "write 4; write 8; read 2"),
            f"repeat {ROUNDS}; read 12; get quickack; write 2; get quickack; end; drain"),
        slow_server=Conversation(rounds(4, "write 4; write 8; read 2"),
                                 "repeat 4; read 12; sleep 60; write 2; end; drain"),
        routed=two_writes(4, **inside(routed)),
        idle=Conversation("set nodelay 1; repeat 20; write 1; sleep 3; end; sleep 700; write 1; "
                          "sleep 20", "drain"),
        option=Conversation("write 1; sleep 20; write 4; write 8; read 2",
                            "read 1; set quickack 0; read 12; set quickack 0; set quickack 1; "
                            "write 2; drain"),
        fin=Conversation("write 1; sleep 20; shutdown; drain", "drain"),
        ecn=Conversation("write 1; read 1; write 77; read 1",
                         "read 1; write 1; read 77; write 1; drain", **inside(marked)),
        duplicate=Conversation("repeat 2; write 1; read 1; end",
                               "repeat 2; read 1; write 1; end; drain", address=DUPLICATED,
                               **inside(duplicated)),
        window=Conversation("write 1; sleep 10; write 60000", "sleep 150; drain", buffer=16384))
    trace, log = machine.trace_play(*vars(talks).values(), netns=plain, options=["--explain"],
                                    steady=True)
    return types.SimpleNamespace(trace=trace, log=log, **vars(talks))


@EACH_WAY
@RECORDED
def test_two_writes_flip_the_mode_while_credits_last(run):
    changes = server_changes(run.trace, run.classic)
    assert [change["reason"] for change in changes] == [
        "first_data", *["prompt_reply", "timer_expired"] * 7, "credits_spent"]
    assert [change["to"] for change in changes] == ["quick", "delayed"] * 8
    assert [change["quick"] for change in changes if change["reason"] == "prompt_reply"] == [
        14, 12, 10, 8, 6, 4, 2]
    assert {change["ato_us"] for change in changes} == {40000}
    assert {change["pid"] for change in changes} == {run.log.pid(run.classic.port, "server")}


@pytest.mark.full
@EACH_WAY
def test_only_function_probes_observe_a_change(machine, run):
    assert {change["evidence"] for change in server_changes(run.trace, run.classic)} == {
        "inferred" if machine.backend == "tracepoint" else "observed"}


@EACH_WAY
@RECORDED
def test_pingpong_is_what_the_receiver_itself_reads(run):
    """getsockopt(TCP_QUICKACK) gives 0 in ping-pong mode. It was read around each reply."""
    own = [step.value == 0 for step in run.log.steps(run.classic.port, "server", "get")]
    assert own == [False, True] * ROUNDS
    stalls = run.trace.stalls(run.classic.port)
    assert len(stalls) == ROUNDS - 1
    traced = [(step["reason"], step["kind"]) for stall in stalls for step in stall["timeline"]
              if step.get("reason") not in (None, "credits_spent")]
    assert [reason == "prompt_reply" for reason, _ in traced] == own[1:-1]
    assert [kind for _, kind in traced] == ["mode"] * 14 + ["pingpong"] * 6
    assert {stall["peer"]["reason"] for stall in stalls} == {"prompt_reply"}
    for change in server_changes(run.trace, run.classic):
        assert (change["pingpong"] > 0) == (change["reason"] == "prompt_reply")


@EACH_WAY
@RECORDED
def test_first_fast_round_is_kept_beside_the_first_stalled_one(run):
    first, second = run.trace.stalls(run.classic.port)[:2]

    def steps(timeline):
        return [(step["side"], step["kind"]) for step in timeline if step["kind"] != "read"]

    # A busy kernel leaves a segment's delivery to a thread, so the second write can come first.
    fast, stalled = steps(first["first_round"]), steps(first["timeline"])
    assert fast[:2] == [("writer", "write"), ("writer", "segment")]
    assert [kind for side, kind in fast if side == "peer"][:2] == ["mode", "ack"]
    assert [*stalled[:4], set(stalled[4:6]), *stalled[6:]] == [
        ("peer", "mode"), ("peer", "segment"), ("writer", "write"), ("writer", "segment"),
        {("peer", "ack_put_off"), ("writer", "hold")}, ("peer", "timer"), ("peer", "mode"),
        ("peer", "ack"), ("writer", "release")]
    assert "first_round" not in second


@RECORDED
def test_text_folds_the_repeats(run):
    text = report("--explain", "--port", str(run.classic.port), run.trace.path).stdout
    assert text.count("The first round, which was fast") == 1
    assert "The first stalled round, and 6 more like it" in text
    assert text.count("8 B held") == 3
    assert "ping-pong off: timer expired" in text


@RECORDED
def test_slow_server_never_enters_pingpong(run):
    assert set(reasons(run.trace, run.slow_server)) <= {"first_data", "fin"}
    assert not run.trace.stalls(run.slow_server.port)


@pytest.mark.machines("host", "6.12/fentry", "6.1/kprobe")
def test_quickack_route_stops_the_stalls(run):
    assert [(change["to"], change["reason"]) for change in server_changes(run.trace, run.routed)] \
        == [("quick", "route")]
    assert not run.trace.stalls(run.routed.port)
    assert run.log.median_ms(run.routed.port) < 30


@pytest.mark.parametrize("name, expected", [
    ("idle", ["first_data", "credits_spent", "idle"]),
    ("option", ["first_data", "quickack_option", "timer_expired", "quickack_option",
                "quickack_option", "prompt_reply"]),
    ("fin", ["first_data", "fin"]),
    ("ecn", ["first_data", "prompt_reply", "ecn", "prompt_reply"]),
    ("duplicate", ["first_data", "prompt_reply", "unexpected_segment"]),
    ("window", ["first_data", "window"]),
])
@RECORDED
@EACH_WAY
def test_reason(machine, run, name, expected):
    # There the option's hook can't read the socket, so only the change's effect is seen.
    if (machine.kernel, name) == ("5.10", "option"):
        expected = ["first_data", "unknown", "timer_expired", "prompt_reply"]
    assert reasons(run.trace, getattr(run, name))[:len(expected)] == expected


@RECORDED
def test_stall_names_the_option_that_delayed_its_ack(run):
    assert [stall["peer"]["reason"] for stall in run.trace.stalls(run.option.port)] == [
        "quickack_option"]


def test_open_socket_shows_its_state_as_found(machine, netns):
    talk = Conversation("write 12; read 2; pause; write 4; write 8; read 2",
                        "repeat 2; read 12; write 2; end; drain")
    player = machine.start(*machine.plan(talk, netns=netns))
    client = player.wait_for(r"^# paused (\d+)")[1]
    trace = machine.trace("--explain", "-p", player.pid)
    machine.run("kill", "-USR1", client)
    found = server_changes(trace.finish(), talk)[0]
    assert "from" not in found
    assert (found["to"], found["reason"], found["pingpong"]) == ("delayed", "unknown", 1)
    assert found["quick"] >= 15


def test_threshold_of_the_namespace_is_followed(machine, netns):
    netns.sysctl("ipv4/tcp_pingpong_thresh", 3)
    talk = Conversation("repeat 4; write 1; read 1; end",
                        "repeat 4; read 1; write 1; get quickack; end; drain")
    trace, log = machine.trace_play(talk, netns=netns, options=["--explain"])
    assert [step.value for step in log.steps(talk.port, "server", "get")] == [1, 1, 0, 0]
    assert [(change["reason"], change["pingpong"]) for change in server_changes(trace, talk)] == [
        ("first_data", 0), ("prompt_reply", 3)]
