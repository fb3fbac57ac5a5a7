"""Nothing is missed silently, nothing is made up, and `lost` counts only what was."""

import signal

import pytest

from harness import Conversation, rounds, two_writes
from recordings import report


def test_a_wrapped_buffer_leaves_no_stale_bytes(machine, netns):
    far = machine.netns()
    netns.link(far)
    talk = two_writes(40, address="10.0.0.1", client_netns=far, server_netns=netns)
    with machine.trace("--netns", netns, "--buffer", "8k", "--explain") as trace:
        machine.play(talk)
    suspected = trace.of_type("suspected_stall")
    assert len(suspected) >= 20 and not any("sender" in record for record in suspected)


def test_msg_more_is_found_past_a_forced_push(machine):
    """Which sizes leave a tail depends on how a kernel sizes its window, and on a race with the
    read that sends an update. So there are three, and the client says which of them waited."""
    talks = [Conversation(rounds(10, f"sendmsg {size} more; read 2"),
                          rounds(10, f"read {size}; write 2") + "; drain", buffer=buffer,
                          congestion="reno", client_netns=netns, server_netns=netns)
             for mtu, size, buffer in [(9000, 12000, 0), (9000, 15000, 20000), (1500, 2800, 8192)]
             for netns in [machine.netns(mtu)]]
    trace, log = machine.trace_play(*talks)
    slow = [sum(send.unsent > 0 and read.ended_ns - send.began_ns >= 30e6
                and not machine.went_unprobed(send.began_ns, read.ended_ns)
                for send, read in zip(log.sends(talk.port, "client"),
                                      log.steps(talk.port, "client", "read"))) for talk in talks]
    for talk, count in zip(talks, slow):
        assert [stall["cause"] for stall in trace.stalls(talk.port)].count("msg_more") >= count
    assert sum(slow) >= 5


def test_a_fast_open_server_holds_before_the_handshake_is_over(machine, netns):
    netns.sysctl("ipv4/tcp_fastopen", 0x207)
    talk = Conversation("write 50; read 100; " + rounds(1, "read 100"),
                        "read 50; write 100; write 100; drain", fast_open=1,
                        **netns.far("mirror", 150))
    trace, log = machine.trace_play(talk)
    [stall] = trace.stalls()
    assert (stall["role"], stall["bytes"], stall["held_by"]) == ("server", 100, "nagle")
    assert stall["held_us"] / 1000 == pytest.approx(log.rounds_ms(talk.port)[0], rel=0.3)


def test_a_busy_receiver_is_still_named(machine, netns):
    talk = Conversation(rounds(16, "write 100; write 50; read 2; sleep 1"),
                        rounds(16, "quickread 150; write 2; sleep 100") + "; drain")
    trace, log = machine.trace_play(talk, netns=netns)
    peers = [stall.get("peer", {}).get("pid") for stall in trace.stalls()]
    assert len(peers) >= 3 and set(peers) == {log.pid(talk.port, "server")}


@pytest.mark.machines("host")
def test_the_recording_of_a_killed_tracer_shows_its_losses(machine, netns):
    talk = Conversation("repeat 500; sendmsg 2 more; write 3; read 1; end",
                        "repeat 500; read 5; write 1; end; drain", quiet=1)
    trace = machine.trace("--netns", netns, "--min", 0, "--buffer", "4k")
    trace.process.signal(signal.SIGSTOP)
    machine.play(talk, netns=netns)
    trace.process.signal(signal.SIGCONT)
    trace.process.wait_until(lambda: trace.of_type("lost"), "record of the losses", timeout=20)
    trace.process.stop(signal.SIGKILL)
    text = " ".join(report(trace.path).stdout.split())
    assert f"Lost at least {trace.of_type('lost')[0]['lost']} events" in text
    assert "cut short" in text and "No events lost" not in text


@pytest.mark.machines("host")
@pytest.mark.alone
def test_acks_that_race_writes_are_no_loss(machine, netns):
    """Both ends run at once, and no hold comes near --min."""
    talk = Conversation("repeat 100000; write 4; write 8; end", "quickread 1200000; drain", quiet=1)
    trace, _ = machine.trace_play(talk, netns=netns, options=["--min", "20s"])
    assert trace.summary["holds"] > 100 and trace.summary["lost"] == 0
