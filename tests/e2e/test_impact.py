"""Whether a hold cost anyone time, against the client's clock with and without the usual fix."""
import collections
import itertools
import types

import pytest

from harness import Conversation, port_of, rounds, two_writes
from harness import shapes
from harness.generator import generate

RECORDED = pytest.mark.recorded("host", "6.12/fentry", "6.12/kprobe")
COUNT = 8
LONG = 24  # rounds that outlast a receiver's quick-ACK credits
GAIN_MS = 5


def exchange(client, server, before="", count=COUNT, **options):
    return Conversation(rounds(count, client), f"{before}; repeat {count}; {server}; end; drain",
                        **options)


def reply_by(steps):
    return exchange("write 3; read 600", f"read 3; {steps}")


HARMLESS = {
    "cork": (reply_by("set cork 1; write 100; sleep 25; write 500; set cork 0"), "own_release"),
    "MSG_MORE": (reply_by("sendmsg 100 more; sleep 25; write 500"), "own_release"),
}
BLOCKING = {
    "two writes": two_writes(COUNT),
    "rows": Conversation(
        f"repeat {COUNT}; open; write 5; read 5; mark 0; write 5; read 4000; mark 1; close; end",
        f"repeat {COUNT}; open; read 5; write 5; read 5; repeat 100; write 40; end; drain; close; "
        "end"),
    "reply to a client that then thinks": Conversation(
        rounds(4, "write 1; read 1; write 3; read 600").replace("; end", "; sleep 400; end"),
        "repeat 4; read 1; write 1; read 3; write 100; write 500; end; drain"),
    "slow server": exchange("write 1; read 1; write 4; write 8; read 2",
                            "read 1; write 1; read 12; sleep 60; write 2"),
    "event loop": exchange("write 4; write 4; epoll -1; read 2", "read 8; write 2"),
    "SO_RCVLOWAT": exchange("write 100; write 50; read 2", "poll; quickread 150; write 2",
                            before="set lowat 150", count=LONG),
}
NOT_HARMLESS = {
    "cork cleared late": reply_by("set cork 1; write 600; sleep 40; set cork 0"),
    "writer that is late for the reply": exchange("write 4; write 8; sleep 70; read 2",
                                                  "read 12; write 2"),
    "readings with a command now and then": exchange(
        "write 1; repeat 6; read 20; end", "read 1; repeat 6; write 20; sleep 10; end"),
    "busy receiver": exchange("write 100; write 50; read 2; sleep 1",
                              "quickread 150; write 2; sleep 70", count=LONG),
    "reader that looks first": exchange("write 4; write 4; read 2", "look 8; read 8; write 2"),
    "reader that peeks": exchange("write 4; write 4; read 2", "peek 8; read 8; write 2"),
    "busy event loop": exchange("epoll 0; write 4; write 4; sleep 60; epoll -1; read 2",
                                "read 8; write 2"),
    "pipeline to a serial server": shapes.shaped(shapes.pipeline_to_a_serial_server, 0, COUNT),
    "burst with its reply on another connection": Conversation(
        "each 2; open; end; " + rounds(COUNT, "on 0; repeat 30; write 4; end; on 1; read 2"),
        f"each 2; open; end; repeat {COUNT}; on 0; set quickack 0; read 120; on 1; write 2; end"),
}


@pytest.fixture(scope="module")
def run(machine):
    talks = [*(talk for talk, _ in HARMLESS.values()), *BLOCKING.values(), *NOT_HARMLESS.values()]
    cured = {talk.port: talk.cured() for talk in talks}
    trace, log = machine.trace_play(two_writes(2), *talks, *cured.values(), netns=machine.netns(),
                                    jobs=2 if machine.is_guest else 4)
    return types.SimpleNamespace(
        trace=trace, log=log,
        gain_ms=lambda talk: log.median_ms(talk.port) - log.median_ms(cured[talk.port].port))


@pytest.mark.parametrize("name", HARMLESS)
@pytest.mark.machines("host")
@pytest.mark.recorded
def test_harmless_hold_gains_nothing_from_the_fix(run, name):
    talk, basis = HARMLESS[name]
    finding, = run.trace.findings(talk.port)
    assert (finding["impact"], finding["basis"], finding["advice"]) == (
        "harmless", basis, "leave_as_is")
    assert finding["stalls"] >= COUNT - 2
    assert run.gain_ms(talk) < GAIN_MS


@pytest.mark.parametrize("name", HARMLESS)
@pytest.mark.recorded("6.12/fentry", "6.12/kprobe")
def test_harmless_hold_is_never_blocking_on_an_emulator(run, name):
    impacts = collections.Counter(stall["impact"] for stall in run.trace.stalls(
        HARMLESS[name][0].port))
    assert impacts["harmless"] >= COUNT / 2 and impacts["blocking"] <= 1


# A busy emulator takes as long over the 100 writes of "rows" as their stall lasts.
@pytest.mark.parametrize("name", [
    pytest.param(name, marks=[pytest.mark.not_on("guests")] * (name == "rows"))
    for name in BLOCKING])
@RECORDED
@pytest.mark.machines("host", "6.12/fentry")
def test_blocking_hold_gains_from_the_fix(run, name):
    finding = run.trace.findings(BLOCKING[name].port)[0]
    assert finding["impact"] == "blocking"
    assert "TCP_NODELAY" in finding["fix"] + finding.get("alternatives", "")
    assert run.gain_ms(BLOCKING[name]) > GAIN_MS


@pytest.mark.parametrize("name", NOT_HARMLESS)
@RECORDED
def test_what_the_facts_leave_open_is_not_called_harmless(run, name):
    stalls = run.trace.stalls(NOT_HARMLESS[name].port)
    assert collections.Counter(stall["impact"] for stall in stalls).most_common(1)[0][0] == (
        "unknown")
    assert [finding["impact"] for finding in run.trace.findings(NOT_HARMLESS[name].port)] == [
        "unknown"]


@RECORDED
def test_blocking_findings_come_first_and_harmless_ones_last(run):
    impacts = [finding["impact"] for finding in run.trace.of_type("finding")]
    assert impacts == sorted(impacts, key=["blocking", "unknown", "harmless"].index)


@pytest.mark.machines("host")
@pytest.mark.recorded
def test_late_reader_keeps_its_name_and_is_not_told_of_quickack(run):
    talk = NOT_HARMLESS["busy receiver"]
    assert {stall["peer"].get("pid") for stall in run.trace.stalls(talk.port)} == {
        run.log.pid(talk.port, "server")}
    assert "reads late" in run.trace.findings(talk.port)[0]["why"]
    asleep = run.trace.findings(BLOCKING["SO_RCVLOWAT"].port)[0]
    assert "SO_RCVLOWAT keeps it asleep until 150 B" in asleep["why"]
    assert "TCP_QUICKACK" not in asleep["fix"] + asleep.get("alternatives", "")


@pytest.mark.parametrize("talk, status", [(HARMLESS["cork"][0], 0), (BLOCKING["two writes"], 3), (
    NOT_HARMLESS["writer that is late for the reply"], 3)], ids=["harmless", "blocking", "unknown"])
@pytest.mark.recorded
def test_fail_on_stall_ignores_only_the_harmless(machine, netns, talk, status):
    done = machine.run(*machine.command("--fail-on-stall", "--", *machine.plan(talk, netns=netns)),
                       check=False)
    assert done.status == status


@pytest.mark.parametrize("ending", ["close", "trace ends"])
@pytest.mark.recorded
def test_log_stream_on_a_long_path_is_one_harmless_finding(machine, netns, ending):
    talk = Conversation("mark 0; repeat 1500; write 58; tick 1; end; mark 1", "drain",
                        **netns.far("mirror", 10))
    limit = ["-d", "1s"] if ending == "trace ends" else []
    trace, log = machine.trace_play(talk, options=["--fail-on-stall", *limit])
    finding, = trace.of_type("finding")
    assert (finding["impact"], finding["advice"]) == ("harmless", "leave_nagle_on")
    assert finding["stalls"] == trace.summary["harmless_stalls"] == trace.summary["stalls"] > 30
    if not limit:
        cured = talk.cured()
        assert log.median_ms(talk.port) - machine.play(cured).median_ms(cured.port) < GAIN_MS


@pytest.mark.recorded
def test_requests_whose_replies_come_by_another_connection_are_no_stream(machine, netns):
    talk = shapes.shaped(shapes.two_channels, 1, COUNT, **netns.far("mirror", 20))
    talk.server = talk.server.replace("set quickack 0; ", "")
    cured = talk.cured()
    trace, log = machine.trace_play(talk)
    assert log.median_ms(talk.port) - machine.play(cured).median_ms(cured.port) > GAIN_MS
    assert {stall["impact"] for stall in trace.stalls()} == {"unknown"}
    assert trace.findings(talk.port)[0]["fix"].startswith("Measure first, with 'nagleprobe try'")


@pytest.mark.recorded
def test_a_dense_stream_whose_writer_hears_from_that_peer_is_not_harmless(machine, netns):
    talk = Conversation(
        "each 2; open; end; repeat 10; on 0; repeat 60; write 50; sleep 1; end; on 1; read 1; end",
        "each 2; open; end; set nodelay 1; repeat 10; on 0; repeat 20; set quickack 0; read 50; "
        "end; on 1; write 1; on 0; repeat 40; set quickack 0; read 50; end; end")
    trace, _ = machine.trace_play(talk, netns=netns)
    assert {stall["impact"] for stall in trace.stalls()[-5:]} == {"unknown"}


@pytest.mark.recorded
def test_a_socket_that_gets_the_option_later_is_told_to_set_it_earlier(machine, netns):
    def talk(first):
        return Conversation(f"{first}; write 1; read 1; {rounds(1, 'write 4; write 8; read 2')}; "
                            "set nodelay 1; write 1", "read 1; write 1; read 12; write 2; drain")

    late, early = talk(""), talk("set nodelay 1")
    trace, log = machine.trace_play(late, early, netns=netns)
    assert [each["advice"] for each in trace.of_type("finding")] == ["nodelay_earlier"]
    assert log.median_ms(late.port) > log.median_ms(early.port) + 30


@pytest.mark.recorded
def test_a_finding_counts_only_the_exchanges_of_its_own_connections(machine, netns):
    talk = Conversation("each 2; open; end; repeat 400; write 1; read 2; end; "
                        "on 1; repeat 6; write 1; read 2; end",
                        "each 2; open; end; repeat 400; read 1; write 2; end; "
                        "on 1; repeat 6; read 1; write 1; write 1; end; drain")
    trace, _ = machine.trace_play(talk, netns=netns)
    assert trace.findings(talk.port)[0]["exchanges"] == 6


@pytest.mark.machines("host")
@pytest.mark.alone
@pytest.mark.parametrize("start, basis", [("sleep 20; read 6", "not_reading"),
                                          ("read 6; sleep 20", "packed")])
def test_a_first_burst_is_harmless_until_the_server_has_begun_to_read(machine, netns, start, basis):
    talk = Conversation("sleep 5; repeat 9; write 6; end; read 18",
                        f"set nodelay 1; set quickack 0; {start}; write 2; read 48; write 16")
    trace, _ = machine.trace_play(talk, netns=netns)
    assert [stall["basis"] for stall in trace.stalls()] == [basis]


@pytest.mark.machines("host")
@pytest.mark.alone
def test_a_server_that_sleeps_through_its_hold_is_not_called_blocking(machine, netns):
    talk = exchange("write 3; read 600", "read 3; write 100; write 500; sleep 60", count=4)
    trace, _ = machine.trace_play(talk, netns=netns)
    assert {stall["basis"] for stall in trace.stalls() if stall.get("followed_by") == "reply"} == {
        "writer_busy"}


def client_ms(log, talk):
    steps = log.steps(talk.port, "client")
    return (steps[-1].ended_ns - steps[0].ended_ns) / 1e6


def judge(machine, count):
    """A busy moment only ever adds time, so each conversation has the less of two timings."""
    spaces = {mtu: machine.netns(mtu) for mtu in (1500, 65536)}
    kinds = list(itertools.islice(itertools.cycle([*shapes.SHAPES, *[None] * 8]), count))
    talks = [shapes.shaped(kind, seed, **ends) if kind else generate(seed, mtu, **ends)
             for (seed, kind), mtu in zip(enumerate(kinds), itertools.cycle(spaces))
             for ends in [{"client_netns": spaces[mtu], "server_netns": spaces[mtu]}]]
    cured = [talk.cured() for talk in talks]
    trace, log = machine.trace_play(*talks, jobs=8, timeout=900)
    logs = [machine.play(*each, jobs=16, timeout=900) for each in (talks, cured, cured)]
    impacts = collections.defaultdict(set)
    for stall in trace.stalls():
        impacts[port_of(stall["local" if stall["role"] == "server" else "remote"])].add(
            stall["impact"])
    verdicts = {}
    for seed, (talk, fixed) in enumerate(zip(talks, cured)):
        worst = min(impacts[talk.port], key=["blocking", "unknown", "harmless"].index, default=None)
        traced_ms, control_ms = client_ms(log, talk), client_ms(logs[0], talk)
        if worst == "blocking" and traced_ms - control_ms > 35:
            continue  # a race: the control never waited for that timer, so it can't judge the hold
        gain_ms = min(traced_ms, control_ms) - min(client_ms(each, fixed) for each in logs[1:])
        verdicts[seed] = worst, gain_ms >= GAIN_MS
        if gain_ms <= -GAIN_MS:
            assert {each["advice"] for each in trace.findings(talk.port) if each["stalls"]} <= {
                "measure_first", "leave_nagle_on", "leave_as_is"}, seed
    counts = collections.Counter(verdicts.values())
    print(counts, {seed: verdict for seed, verdict in verdicts.items()
                   if verdict in (("harmless", True), ("blocking", False))})
    print("stalls:", collections.Counter(stall["impact"] for stall in trace.stalls()))
    assert counts["harmless", True] == 0
    assert 99 * counts["blocking", False] <= counts["blocking", True]
    assert {verdicts[seed][0] for seed in verdicts if kinds[seed] is shapes.plain} == {"blocking"}
    assert counts["blocking", True] > counts["unknown", True] and counts["harmless", False]


@pytest.mark.recorded
def test_recorded_conversations(machine):
    judge(machine, 300)


@pytest.mark.release
@pytest.mark.machines("host")
def test_many_conversations(machine):
    judge(machine, 3000)
