"""Waits that begin as one thing and go on as another, where the first would give the wrong fix."""
import types

import pytest

from harness import Conversation, rounds

ROUNDS = 4


@pytest.fixture(scope="module")
def run(machine):
    netns, queued = machine.netns(), machine.netns(mtu=1500)
    queued.sysctl("ipv4/tcp_autocorking", 0)
    queued.sysctl("ipv4/tcp_limit_output_bytes", 1)
    queued.shell("tc qdisc add dev lo root tbf rate 160kbit burst 1600 limit 100000")
    talks = types.SimpleNamespace(
        uncorked=Conversation(rounds(ROUNDS, "write 4; set cork 1; write 8; set cork 0; read 2"),
                              rounds(ROUNDS, "read 12; write 2") + "; drain"),
        beyond_the_window=Conversation(
            "set nodelay 1; write 7000; set cork 1; write 10; write 3000; set cork 0; sleep 150; "
            "write 1; reset", "sleep 400", buffer=8192, address=netns.mute_acks()),
        throttled=Conversation(
            "set nodelay 1; repeat 3; sendmsg 1400 eor; end; write 8; read 1",
            "read 4208; write 1; drain", congestion="reno", client_netns=queued,
            server_netns=queued))
    trace, log = machine.trace_play(*vars(talks).values(), netns=netns)
    return types.SimpleNamespace(trace=trace, log=log, **vars(talks))


@pytest.mark.machines("host", "6.12/fentry", "6.12/kprobe")
def test_bytes_that_an_uncork_hands_to_nagle_are_nagles(run):
    # An emulated machine can take longer than --min to clear the cork, which is a hold too.
    stalls = [stall for stall in run.trace.stalls(run.uncorked.port) if stall["held_us"] >= 30000]
    assert [(stall["held_by"], stall["cause"]) for stall in stalls] == [
        ("nagle", "delayed_ack")] * (ROUNDS - 1)


@pytest.mark.machines("host", "6.12/fentry", "6.12/kprobe")
def test_corked_bytes_that_outgrow_the_window_are_not_held(run):
    assert [send.unsent for send in run.log.sends(run.beyond_the_window.port, "client")] == [
        0, 10, 3010, 3011]
    # An emulated machine can take longer than --min between the two corked writes.
    stalls = run.trace.stalls(run.beyond_the_window.port)
    assert all(stall["held_us"] < 100000 for stall in stalls)


@pytest.mark.machines("host", "6.12/fentry", "6.12/kprobe")
def test_full_queue_is_no_autocork_when_autocorking_is_off(run):
    assert run.log.held_sends(run.throttled.port, "client")
    assert not run.trace.stalls(run.throttled.port)


def test_peers_stalls_before_the_targets_first_read_are_accounted_for(machine, netns):
    talk = Conversation("pause; read 3; close",
                        "pause; repeat 3; set cork 1; write 1; sleep 20; set cork 0; end; "
                        "pause; drain")
    server = machine.serve(talk, netns)
    client = machine.start(*machine.plan(talk, netns=netns, end="client"))
    for end in (server, client):
        end.wait_for("^# paused")
    trace = machine.trace("-p", client.pid)
    for end, pauses in ((server, 2), (client, 1)):
        machine.run("kill", "-USR1", end.stdout.split("# paused ")[1].split()[0])
        end.wait_until(lambda: end.stdout.count("# paused") == pauses, "the pause")
    trace.finish()
    assert len(trace.stalls(talk.port)) == 1
    assert trace.summary["lost"] >= 2
