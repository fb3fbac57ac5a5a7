"""Findings: each kind of advice is given where it fits, and following it works."""
import types

import pytest

from harness import Conversation, rounds, two_writes

RECORDED = pytest.mark.recorded("host", "6.12/fentry", "6.12/kprobe")
COUNT = 5
STREAM = 20000


def exchange(request, size, reply="write 2", client="", server="", read="read", **options):
    return Conversation(f"{client}; " + rounds(COUNT, f"{request}; read 2"),
                        f"{server}; repeat {COUNT}; {read} {size}; {reply}; end; drain", **options)


def stream(client, count=STREAM, size=100):
    return Conversation(f"{client}; repeat {count}; write {size}; end", "drain",
                        quiet=int(count == STREAM))


def sending_ms(log, talk):
    return sum(step.ended_ns - step.began_ns for step in log.sends(talk.port, "client")) / 1e6


SPLIT, WHOLE, HALVES = "write 4; write 8", "write 31; write 11", "write 20000; write 20000"
APART = "write 31; sleep 4; write 11"
# The advice, a conversation that earns it, and the same with each remedy that the advice offers.
ADVICE = {
    "join_writes": (exchange(SPLIT, 12), exchange("write 12", 12), exchange("writev 4 8", 12),
                    exchange(SPLIT, 12, client="set nodelay 1"),
                    exchange(SPLIT, 12, read="quickread")),
    "join_or_nodelay": (exchange(WHOLE, 42), exchange("writev 31 11", 42),
                        exchange(WHOLE, 42, client="set nodelay 1")),
    "nodelay": (exchange(APART, 42), exchange(APART, 42, client="set nodelay 1"),
                exchange(APART, 42, read="quickread")),
    "quickack_every_read": (exchange(SPLIT, 12, server="set quickack 1"),
                            exchange(SPLIT, 12, client="set nodelay 1", server="set quickack 1"),
                            exchange(SPLIT, 12, read="quickread")),
    "uncork": (exchange("set cork 1; write 12", 12),
               exchange("set cork 1; write 12; set cork 0", 12)),
    "drop_msg_more": (exchange("sendmsg 4 more; sendmsg 8 more", 12),
                      exchange("sendmsg 4 more; sendmsg 8", 12)),
    "nodelay_wont_help": (exchange(HALVES, 40000, client="set nodelay 1; set sndbuf 4096"),
                          exchange(HALVES, 40000, client="set nodelay 1")),
}
WORDS = {
    "join_writes": ["one write or writev", "TCP_NODELAY", "TCP_QUICKACK before every read"],
    "join_or_nodelay": ["set TCP_NODELAY", "one write or writev"],
    "nodelay": ["set TCP_NODELAY", "TCP_QUICKACK before every read"],
    "quickack_every_read": ["set TCP_NODELAY", "before every read", "has since undone"],
    "uncork": ["clear TCP_CORK", "TCP_NODELAY won't do"],
    "drop_msg_more": ["leave MSG_MORE off", "TCP_NODELAY won't do"],
    "nodelay_wont_help": ["SO_SNDBUF", "TCP_NODELAY won't help"],
}
# Where the advice says that TCP_NODELAY won't do.
IN_VAIN = {"uncork": exchange("set cork 1; write 12", 12, client="set nodelay 1"),
           "drop_msg_more": exchange("sendmsg 12 more", 12, client="set nodelay 1")}


@pytest.fixture(scope="module")
def advised(machine):
    talks = [talk for group in ADVICE.values() for talk in group]
    trace, log = machine.trace_play(two_writes(2), *talks, *IN_VAIN.values(),
                                    netns=machine.netns())
    return types.SimpleNamespace(trace=trace, log=log)


@pytest.mark.parametrize("advice", ADVICE)
@RECORDED
def test_advice_fits_and_names_the_writer(advised, advice):
    talk = ADVICE[advice][0]
    finding, = advised.trace.findings(talk.port)
    writer = advised.log.pid(talk.port, "client")
    assert (finding["advice"], finding["pid"]) == (advice, writer)
    assert f"workload ({writer})" in finding["fix"]
    assert WORDS[advice][0] in finding["fix"] and ". " not in finding["fix"]
    assert all(words in finding["alternatives"] for words in WORDS[advice][1:])
    assert finding["stalls"] + finding.get("waits", 0) == advised.log.slow_rounds(talk.port) > 0


@pytest.mark.parametrize("advice", ADVICE)
@RECORDED
def test_following_the_advice_ends_the_waits(advised, advice):
    for cured in ADVICE[advice][1:]:
        assert not advised.trace.stalls(cured.port)
        assert not advised.trace.findings(cured.port)
        assert sorted(advised.log.rounds_ms(cured.port))[COUNT // 2] < 30


@pytest.mark.parametrize("advice", IN_VAIN)
@RECORDED
def test_nodelay_does_not_help_where_it_is_said_not_to(advised, advice):
    assert advised.log.median_ms(IN_VAIN[advice].port) > 30


@pytest.mark.machines("host")
@pytest.mark.recorded
def test_finding_the_loss_ends_the_waits(machine, netns):
    lossy, sound = (exchange("write 7; write 5", 12, congestion="reno") for _ in range(2))
    netns.shell("ip route replace local 127.0.0.1 dev lo table local quickack 1")
    netns.drop(f"tcp dport {lossy.port} ip length 59 numgen inc mod 2 0")
    trace, log = machine.trace_play(lossy, sound, netns=netns)
    assert trace.findings(lossy.port)[0]["advice"] == "fix_loss"
    assert max(log.rounds_ms(sound.port)) < 30 < max(log.rounds_ms(lossy.port))


@RECORDED
def test_figures_are_those_of_the_stalls(advised):
    talk = ADVICE["join_writes"][0]
    finding, = advised.trace.findings(talk.port)
    held = sorted(stall["held_us"] for stall in advised.trace.stalls(talk.port))
    assert (finding["stalled_us"], finding["max_us"]) == (sum(held), held[-1])
    assert finding["median_us"] == pytest.approx(held[(len(held) - 1) // 2], rel=0.01)
    assert finding["share"] == pytest.approx(sum(held) / advised.trace.summary["duration_us"],
                                             abs=0.001)
    assert finding["replies_waiting"] == len(held)
    assert "4 B, then 8 B, then waits for a reply" in finding["pattern"]


@RECORDED
def test_worst_comes_first(advised):
    totals = [finding["stalled_us"] for finding in advised.trace.of_type("finding")
              if finding["impact"] == "blocking"]
    assert len(totals) > 5 and totals == sorted(totals, reverse=True)


def segments_sent(netns):
    lines = netns.shell("grep ^TcpExt /proc/net/netstat").stdout.splitlines()
    return int(dict(zip(*map(str.split, lines)))["TCPOrigDataSent"])


def traced_alone(machine, talk):
    """Also gives the kernel's own count of data segments. The path is slow enough to pack on."""
    netns = machine.netns(mtu=1500)
    netns.shell("tc qdisc add dev lo root tbf rate 200mbit burst 4k limit 8m")
    trace, _ = machine.trace_play(talk, netns=netns)
    return trace.findings(talk.port), segments_sent(netns)


@pytest.mark.machines("host")  # the verdict goes by the time between writes
@pytest.mark.recorded("host", "6.12/fentry")
def test_packed_stream_is_left_alone(machine):
    found, packed = traced_alone(machine, stream("set quickack 0"))
    # The slow queue can add findings of its own.
    assert {finding["advice"] for finding in found
            if finding["cause"] not in ("loss", "autocork", "ack_wait")} == {"leave_nagle_on"}
    assert (found[-1]["cause"], found[-1]["writes"]) == ("packed_stream", STREAM)
    assert found[-1]["bytes"] == STREAM * 100
    assert 0 < found[-1]["segments"] <= packed < STREAM / 2


def test_flood_of_tiny_writes_is_told_to_buffer(machine, netns):
    flood, buffered = stream("set nodelay 1", 2000, 10), stream("set nodelay 1", 20, 1000)
    # Otherwise the congestion window packs the writes until the reader gets its turn.
    netns.shell("ip route replace local 127.0.0.1 dev lo table local quickack 1")
    trace, log = machine.trace_play(flood, netns=netns)
    wasteful = segments_sent(netns)
    finding, = trace.findings(flood.port)
    assert (finding["advice"], finding["writes"], finding["stalls"]) == ("buffer_writes", 2000, 0)
    assert finding["segments"] == pytest.approx(wasteful, rel=0.05, abs=10)
    assert "52 B a segment" in finding["pattern"]
    trace, buffered_log = machine.trace_play(buffered, netns=netns)
    assert not trace.findings(buffered.port)
    assert segments_sent(netns) - wasteful < wasteful / 10
    assert sending_ms(buffered_log, buffered) < sending_ms(log, flood)


@pytest.mark.machines("host")
def test_many_requests_with_nodelay_are_no_flood(machine, netns):
    talk = Conversation("set nodelay 1; repeat 2000; write 12; read 2; end",
                        "set nodelay 1; repeat 2000; read 12; write 2; end", quiet=1)
    trace, _ = machine.trace_play(talk, netns=netns)
    assert trace.summary["writes"] == 4000
    assert not trace.of_type("finding")


def test_write_that_waits_for_room_is_counted_once(machine, netns):
    talk = Conversation("set sndbuf 8192; repeat 3; write 200000; end", "drain", quiet=1)
    with machine.trace("--netns", netns) as everything:
        command, _ = machine.trace_play(talk, netns=netns)
    assert (everything.summary["writes"], command.summary["writes"]) == (3, 3)


@pytest.mark.machines("host")
@pytest.mark.recorded
def test_thousand_short_connections_make_one_finding(machine, netns):
    talk = Conversation("each 1000; open; write 1; read 1; end; each 1000; write 4; write 8; end; "
                        "each 1000; read 2; close; end",
                        "each 1000; open; read 1; write 1; end; each 1000; read 12; write 2; end")
    trace, log = machine.trace_play(talk, netns=netns)
    worst = trace.findings(talk.port)[0]
    assert len({stall["local"] for stall in trace.stalls(talk.port)}) > 900
    assert worst["stalls"] == sum(stall["impact"] != "harmless" and stall["cause"] != "loss"
                                  for stall in trace.stalls())
    assert len(trace.findings(talk.port)) <= 2


@pytest.fixture(scope="module")
def server_view(machine):
    server, client = machine.netns(), machine.netns()
    server.link(client)
    apart = {"address": "10.0.0.1", "server_netns": server, "client_netns": client}
    talks = types.SimpleNamespace(
        warm_up=two_writes(3, **apart),
        stalling=two_writes(8, **apart),
        cured=two_writes(8, client="set nodelay 1", **apart),
        # Each of its one-way messages makes the server's timer fire, and then it is idle.
        idle=Conversation("repeat 4; write 1; read 1; write 1; sleep 150; end",
                          "repeat 4; read 1; write 1; read 1; end; drain", **apart))
    with machine.trace("--netns", server) as trace:
        log = machine.play(*vars(talks).values())
    return types.SimpleNamespace(trace=trace, log=log, **vars(talks))


@RECORDED
def test_server_suspects_a_stalling_client_elsewhere(server_view):
    trace, log, talk = server_view.trace, server_view.log, server_view.stalling
    suspected = trace.of_type("suspected_stall", talk.port)
    # A busy machine can make the data follow the ACK too late to be put down to it.
    assert log.slow_rounds(talk.port) - 2 <= len(suspected) <= log.slow_rounds(talk.port)
    remote = f"10.0.0.2:{log.steps(talk.port, 'client')[-1].client_port}"
    assert {(record["pid"], record["remote"], record["reason"]) for record in suspected} == {
        (log.pid(talk.port, "server"), remote, "prompt_reply")}
    assert all(35000 < record["ack_delay_us"] < 100000 for record in suspected)
    finding, = trace.findings(talk.port)
    assert (finding["advice"], finding["stalls"]) == ("trace_sender", 0)
    assert remote in finding["fix"]
    assert trace.summary["stalls"] == 0


@RECORDED
def test_idle_or_cured_client_is_not_suspected(server_view):
    trace = server_view.trace
    assert trace.summary["timers"] >= trace.summary["suspected_stalls"] + 4
    assert not trace.of_type("suspected_stall", server_view.idle.port)
    assert not trace.of_type("suspected_stall", server_view.cured.port)
