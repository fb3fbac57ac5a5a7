"""Connections between namespaces: NAT, long paths and lossy ones."""
import re
import types

import pytest

from harness import Capture, Conversation, port_of, rounds, time_ns, two_writes
from harness.witness import SLACK_US, timer_could_have_fired


def far_end(near, subnet, netem=None, quickack=False):
    """A namespace linked to `near`, and the fields of a conversation with a server in it."""
    far, device = near.machine.netns(), "to" + subnet.replace(".", "")
    near.link(far, subnet, device)
    if netem:
        near.netem(netem, device)
        far.netem(netem)
    if quickack:
        far.shell(f"ip route replace {subnet}.0/24 dev eth0 quickack 1")
    return {"client_netns": near, "server_netns": far, "address": f"{subnet}.2"}


def verdicts(stalls):
    return [(stall["cause"], stall["evidence"]) for stall in stalls]


def test_ends_are_joined_across_nat(machine):
    router = machine.netns()
    client, server = (far_end(router, subnet)["server_netns"] for subnet in ("10.0.1", "10.0.2"))
    talk = two_writes(6, client_netns=client, server_netns=server, address="10.0.1.1",
                      listen="10.0.2.2")
    router.sysctl("ipv4/ip_forward", 1)
    machine.run(*router.enter, "nft", "-f", "-", stdin="""
        table ip nat {
            chain before { type nat hook prerouting priority -100; dnat to 10.0.2.2; }
            chain after { type nat hook postrouting priority 100; masquerade random; }
        }\n""")
    trace, log = machine.trace_play(talk)
    ports = [log.steps(talk.port, side)[0].client_port for side in ("client", "server")]
    slow = [stall for stall in trace.stalls() if stall["held_us"] >= 30000]
    assert len(slow) >= 4
    slow = machine.probed(slow)
    assert {(*verdicts([stall])[0], stall["local"], stall["peer"]["pid"]) for stall in slow} == {
        ("delayed_ack", "observed", f"10.0.1.2:{ports[0]}", log.pid(talk.port, "server"))}


@pytest.fixture(scope="module")
def distant(machine):
    """Only the clients' namespace is traced, as if the servers were on other hosts."""
    near = machine.netns()
    run = types.SimpleNamespace(
        prompt=two_writes(6, **far_end(near, "10.0.1", "delay 50ms", quickack=True)),
        delaying=two_writes(8, **far_end(near, "10.0.2", "delay 10ms")))
    with machine.trace("--netns", near) as run.trace:
        run.log = machine.play(run.prompt, run.delaying, jobs=2)
    return run


@pytest.mark.machines("6.12/fentry")
@pytest.mark.recorded("6.12/fentry", "6.12/kprobe")
class TestLongPath:
    def test_prompt_ack_costs_one_round_trip(self, distant):
        stalls = distant.trace.stalls(distant.prompt.port)
        assert len(stalls) == len(distant.log.held_sends(distant.prompt.port, "client")) == 6
        # An emulated processor that loses its turn can make one ACK look late.
        assert verdicts(stalls).count(("round_trip", "inferred")) >= 5
        assert all(100000 <= stall["min_rtt_us"] < 130000 for stall in stalls)

    def test_delayed_ack_of_an_unseen_peer_is_inferred(self, distant):
        stalls = distant.trace.stalls(distant.delaying.port)
        assert len(stalls) == len(distant.log.held_sends(distant.delaying.port, "client")) == 8
        assert verdicts(stalls[1:]).count(("delayed_ack", "inferred")) >= 6
        assert not [stall for stall in stalls if "peer" in stall]


@pytest.mark.full
@pytest.mark.machines("6.12/fentry")
@pytest.mark.parametrize("scope", ["both ends", "sender"])
def test_no_timer_is_blamed_that_did_not_fire_under_loss_and_reordering(machine, netns, scope):
    netem = "delay 5ms loss 2% reorder 10%"
    prompt, delaying = far_end(netns, "10.0.1", netem, True), far_end(netns, "10.0.2", netem)
    talks = [Conversation(rounds(40, "write 4; write 8; read 2"), rounds(40, "read 12; write 2"),
                          **path) for path in (prompt, delaying) for _ in range(3)]
    with Capture(delaying["server_netns"], "eth0") as capture:
        trace, _ = machine.trace_play(*talks, jobs=6,
                                      options=["--netns", netns] if scope == "sender" else [])
    blamed = [stall for stall in trace.stalls() if stall["cause"] == "delayed_ack"]
    # At a connection's first stall, an unseen peer's short timer can't be told from jitter.
    firsts = {stall["local"]: stall for stall in reversed(trace.stalls())}.values()
    blamed = [stall for stall in blamed
              if "peer" in stall or stall not in firsts or stall["held_us"] >= 38000]
    assert len(blamed) >= 60
    assert re.search(r"dropped [1-9]", netns.shell("tc -s qdisc").stdout)
    for stall in blamed:
        ends = port_of(stall["local"]), port_of(stall["remote"])
        assert stall["remote"].startswith(delaying["address"]), stall
        held = time_ns(stall), time_ns(stall) + stall["held_us"] * 1000
        assert timer_could_have_fired(capture.flow(*ends), capture.flow(*reversed(ends)),
                                      *held, SLACK_US[True]), stall
