"""A finding says nothing that was not seen."""
import collections
import re

import pytest

from harness import Conversation, rounds, two_writes

HOST = pytest.mark.machines("host")


def said(finding):
    return " ".join(finding.get(key, "") for key in ("pattern", "why", "fix", "alternatives"))


@pytest.mark.parametrize("period", [1000 / 24, 43, 45])
@pytest.mark.recorded
def test_sender_on_a_clock_has_no_finding(machine, netns, period):
    sender = f"set nodelay 1; repeat 48; write 200; tick {period}; end"
    talks = [Conversation(sender, "repeat 4; read 2400; sleep 500; end; drain"),
             Conversation(sender, "repeat 12; read 800; write 2; end; drain")]
    trace, _ = machine.trace_play(*talks, netns=netns, jobs=2)
    assert trace.summary["timers"] >= 3
    assert trace.of_type("finding") == []


@pytest.mark.recorded
def test_clock_that_is_locked_to_the_timer_has_no_finding(machine, netns):
    """Four periods are a whole number of ticks, so one of these meets every timer."""
    talks = [Conversation(f"set nodelay 1; sleep {late / 2}; repeat 32; write 200; tick 43; end",
                          "repeat 8; read 800; write 2; end; drain") for late in range(8)]
    trace, _ = machine.trace_play(*talks, netns=netns, jobs=8)
    assert trace.of_type("ack_wait") and trace.of_type("finding") == []


@pytest.mark.recorded
@HOST
def test_sender_that_waits_for_each_ack_is_not_told_of_its_buffer(machine, netns):
    def lines(reply):
        return Conversation("set nodelay 1; " + rounds(10, "write 5; read 120"),
                            f"set nodelay 1; repeat 10; read 5; {reply}; end; drain")
    waiting, whole = lines("repeat 4; acked; write 30; end"), lines("write 120")
    trace, log = machine.trace_play(waiting, whole, netns=netns)
    finding, = trace.of_type("finding")
    assert (finding["cause"], finding["sender_awaited"], finding["pid"]) == (
        "ack_wait", "ack", log.pid(waiting.port, "server"))
    assert "SO_SNDBUF" not in said(finding) and "in one write" in finding["fix"]
    assert log.median_ms(whole.port) < 5 < 30 < log.median_ms(waiting.port)


@pytest.mark.parametrize("scope", ["command", "namespace"])
@pytest.mark.recorded
@HOST
def test_small_send_buffer_on_a_long_path_is_named(machine, netns, scope):
    far = netns.far("mirror", 15)

    def download(before):
        return Conversation("set nodelay 1; " + rounds(5, "write 20; read 131072"),
                            f"set nodelay 1; {before}; repeat 5; read 20; repeat 16; write 8192; "
                            "end; end; drain", **far)
    small, unset = download("set sndbuf 8192"), download("")
    if scope == "command":
        trace, log = machine.trace_play(small, unset)
    else:
        with machine.trace("--netns", netns) as trace:
            log = machine.play(small, unset)
    finding, = trace.of_type("finding")
    assert (finding["cause"], finding["advice"], finding["pid"], finding["sndbuf"]) == (
        "send_buffer", "raise_sndbuf", log.pid(small.port, "server"), 16384)
    assert 0.2 < finding["sndbuf_limited_us"] / 1000 / sum(log.rounds_ms(small.port)) <= 1
    assert log.median_ms(unset.port) < log.median_ms(small.port) / 2


@pytest.mark.recorded
def test_peers_own_nodelay_is_not_blamed(machine, netns):
    plain, beside = two_writes(4), two_writes(4, server="set nodelay 1")
    trace, _ = machine.trace_play(plain, beside, netns=netns)
    (first,), (second,) = trace.findings(plain.port), trace.findings(beside.port)
    assert first["advice"] == second["advice"]
    assert "does not cover this direction" in second["why"] and "wrong" not in said(second)


@pytest.mark.machines("host", "6.12/fentry", "arm64*")
@pytest.mark.recorded("host", "6.12/fentry", "6.12/kprobe")
def test_writes_are_the_calls_that_the_program_made(machine, netns):
    def request(steps, size, connections=1):
        return Conversation(
            f"repeat {connections}; open; {rounds(8, f'{steps}; read 2')}; close; end",
            f"repeat {connections}; open; repeat 8; read {size}; write 2; end; drain; close; end",
            congestion="cubic")
    # Whether its tail is held depends on a race with the reader. One connection in five has none.
    sendfile = request("sendfile 140000", 140000, 8)
    three = request("sendmsg 10 more; write 20; write 30", 60)
    trace, _ = machine.trace_play(sendfile, three, netns=netns)
    finding = trace.findings(sendfile.port)[0]
    assert (finding["write_bytes"], finding["one_call"], finding["advice"]) == (
        [140000], True, "nodelay")
    assert "One call sends 140000 B" in finding["pattern"] and "writev" not in said(finding)
    finding = trace.findings(three.port)[0]
    assert (finding["ahead_bytes"], finding["previous_write_bytes"]) == (30, 20)
    assert "Writes 20 B, then 30 B" in finding["pattern"]


@pytest.mark.full
@pytest.mark.machines("6.12/fentry")
def test_writes_made_while_the_hooks_attach_are_not_added_to_the_next(machine, netns):
    talk = Conversation("pause; " + rounds(2000, "write 4; write 8; read 2"),
                        rounds(2000, "read 12; write 2"))
    machine.serve(talk, netns)
    client = machine.start(*machine.plan(talk, netns=netns, end="client"))
    pid = client.wait_for(r"^# paused (\d+)")[1]
    machine.run("kill", "-USR1", pid)
    trace = machine.trace("-p", pid, "--explain", "-d", "0.5s").finish()
    sizes = {step["bytes"] for stall in trace.stalls() for step in stall.get("timeline", [])
             if step["kind"] == "write"}
    for stall in trace.stalls():
        sizes |= {*stall.get("write_bytes", []), stall.get("previous_write_bytes", 4)}
    assert sizes == {4, 8}


@pytest.mark.parametrize("mode, ms", [("tick", 250), ("sack-tick", 250), ("after", 10)])
@pytest.mark.recorded
def test_other_stacks_timers_are_delayed_acks_and_no_loss(machine, netns, mode, ms):
    talk = Conversation(rounds(12, "write 4; write 4; read 2"), "", **netns.far(mode, ms))
    trace, log = machine.trace_play(talk, end="client")
    finding, = trace.of_type("finding")
    assert (finding["cause"], finding["observed"], finding["impact"]) == (
        "delayed_ack", 0, "blocking")
    causes = collections.Counter(stall["cause"] for stall in trace.stalls())
    assert causes["delayed_ack"] >= 8 and not causes["loss"]


@pytest.mark.recorded
def test_workers_and_ephemeral_ports_make_one_finding_with_a_lasting_id(machine, netns):
    def run(ports):
        healthy = "repeat 20; write 12; read 2; end"
        talks = [Conversation(f"{healthy}; repeat 2; write 4; write 8; read 2; end",
                              "repeat 22; read 12; write 2; end; drain", port=port)
                 for port in ports]
        trace, log = machine.trace_play(*talks, netns=netns)
        finding, = trace.of_type("finding")
        assert sorted(finding["pids"]) == sorted(log.pid(port, "client") for port in ports)
        return finding
    first, second = run([61001, 61002, 61003]), run([62001, 62002])
    assert (first["stalls"], first["exchanges"], "pid" in first) == (6, 66, False)
    assert first["id"] == second["id"]


@HOST
def test_reply_that_overtakes_the_write_hook_merges_no_exchanges(machine, netns):
    healthy = "repeat 3000; write 12; read 2; end"
    talk = Conversation(f"{healthy}; repeat 3; write 4; write 8; read 2; end",
                        "repeat 3003; read 12; write 2; end; drain")
    trace, _ = machine.trace_play(talk, netns=netns)
    assert [finding["exchanges"] for finding in trace.of_type("finding")] == [3003]


@HOST
def test_exchanges_of_a_peer_are_counted_at_the_targets_end(machine, netns):
    talk = Conversation("pause; " + rounds(9, "write 3; read 100"),
                        "repeat 3; repeat 2; read 3; write 100; end; read 3; write 20; write 80; "
                        "end; drain")
    machine.serve(talk, netns)
    client = machine.start(*machine.plan(talk, netns=netns, end="client"))
    pid = client.wait_for(r"^# paused (\d+)")[1]
    trace = machine.trace("-p", pid)
    machine.run("kill", "-USR1", pid)
    finding, = trace.finish().of_type("finding")
    assert (finding["role"], finding["stalled_exchanges"], finding["exchanges"]) == ("server", 3, 9)


def text_of(machine, netns, talk, *options):
    talk.quiet = 1
    return machine.run(*machine.command(*options, "--", *machine.plan(talk, netns=netns))).stdout


@pytest.mark.recorded
def test_text_leads_with_the_denominator_and_one_fix_and_folds_repeats(machine, netns):
    talk = Conversation("repeat 40; open; write 1; read 1; write 4; write 8; read 2; close; end",
                        "repeat 40; open; read 1; write 1; read 12; write 2; drain; close; end")
    text = text_of(machine, netns, talk, "--explain")
    head = re.search(r": (\d+) of 80\s+exchanges\s+stalled,.*\n  Fix +In workload", text, re.S)
    stalled = int(head[1])
    assert stalled == 40
    assert len(re.findall(r" ms  Nagle", text)) == 5 and f"and {stalled - 5} more" in text
    assert sum("(workload" not in line for line in text.splitlines()) < 70  # stacks apart


@pytest.mark.recorded
def test_quiet_prints_only_findings_and_the_summary(machine, netns):
    text = text_of(machine, netns, two_writes(4), "-q")
    assert text.startswith("workload (") and "TIME" not in text and "3 stalls" in text


@pytest.mark.full
@HOST
def test_name_that_matches_nothing_is_told_with_near_names(machine, netns):
    worker = machine.start(*machine.plan(Conversation("name gunicorn; pause", "drain"),
                                         netns=netns))
    worker.wait_for("^# paused")

    def ending(name):
        done = machine.run(*machine.command("--netns", netns, "--comm", name, "-d", "50ms"))
        return " ".join(done.stdout.split())
    assert "No process named 'gunicron'" in ending("gunicron")
    assert "Near names: 'gunicorn'" in ending("gunicron")
    assert re.search(r"No stalls in .* of tracing .*gunicorn.*, over 0 TCP writes\.",
                     ending("gunicorn"))
    assert "slow requests" not in ending("gunicron") and "slow requests" in ending("gunicorn")
