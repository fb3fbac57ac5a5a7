"""Sockets that send through TCP by other ways than tcp_sendmsg()."""
import pytest

from harness import two_writes

# Each back end finds these writes in its own way, and kTLS changed its way to send after 6.1.
pytestmark = pytest.mark.machines("6.12/fentry", "6.12/tracepoint", "6.1/kprobe")
TLS_OVERHEAD = 29


@pytest.mark.full
def test_kernel_tls_stalls_are_found(machine, netns):
    talk = two_writes(6, client="tls; read 1", server="tls; write 1")
    trace, log = machine.trace_play(talk, netns=netns)
    slow = [stall for stall in trace.stalls() if stall["held_us"] >= 30000]
    assert 4 <= len(slow) <= log.slow_rounds(talk.port)
    assert {(stall["pid"], stall["bytes"], stall["cause"]) for stall in machine.probed(slow)} == {
        (log.pid(talk.port, "client"), 8 + TLS_OVERHEAD, "delayed_ack")}


@pytest.mark.full
def test_mptcp_is_named_as_unsupported(machine, netns):
    trace, _ = machine.trace_play(two_writes(6, protocol="mptcp"), netns=netns)
    assert trace.stalls() == []
    assert trace.summary["unsupported"] > 0
    assert "MPTCP" in trace.process.stderr
