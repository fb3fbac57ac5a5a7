"""`report` on what the tracer really records."""
import datetime
import json

import pytest

from harness import TREE, read_records, two_writes
from recordings import findings, of_type, replay, save
from test_cases import DECOYS, STALLING

CASES = [*STALLING, *DECOYS, "autocork-queue"]


@pytest.mark.full
@pytest.mark.machines("host")
@pytest.mark.parametrize("case", CASES)
def test_the_replay_finds_what_the_live_run_found(machine, netns, case):
    with machine.trace("--netns", netns, "--explain", "--stack") as trace:
        client = json.loads(machine.run(*netns.enter, TREE / "tests/cases/run", case, "bad").stdout)
    replayed = replay(trace.path)
    assert client["slow_rounds"] and bool(trace.stalls()) != case.startswith("decoy")
    assert findings(replayed) == findings(trace.records)
    assert of_type(replayed, "stall") == trace.of_type("stall")
    assert replayed[-1] == trace.summary


@pytest.mark.machines("host")
def test_a_report_needs_no_privilege(machine, netns):
    with machine.trace("--netns", netns) as trace:
        machine.play(two_writes(3), netns=netns)
    program = machine.path("nagleprobe")
    machine.run("install", machine.nagleprobe, program)
    done = machine.run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", program,
                       "report", "--json", "-", stdin=trace.path.read_text())
    assert findings(read_records(done.stdout)) == findings(trace.records) != []


def moved(records, host, seconds):
    """The recording as another host would have made it, with a clock that is off."""
    for record in records:
        time = datetime.datetime.fromisoformat(record["time"].rstrip("Z"))
        time += datetime.timedelta(seconds=seconds)
        record = dict(record, time=time.isoformat(timespec="microseconds") + "Z")
        yield dict(record, host=host) if record["type"] == "start" else record


def link_through_nat(machine):
    """10.0.0.2 calls 10.0.0.1, and reaches 10.0.1.2 from 10.0.1.1 and another port."""
    sender, router, receiver = machine.netns(), machine.netns(), machine.netns()
    router.link(sender, "10.0.0", "inside")
    router.link(receiver, "10.0.1", "outside")
    router.shell("""echo 1 > /proc/sys/net/ipv4/ip_forward; nft 'table ip nat {
        chain pre { type nat hook prerouting priority -100; iif inside dnat to 10.0.1.2; }
        chain post { type nat hook postrouting priority 100;
                     oif outside ip protocol tcp snat to 10.0.1.1:61000-61999; }
    }'""")
    return sender, receiver


@pytest.mark.recorded("host", "6.12/fentry", "6.12/kprobe")
@pytest.mark.machines("host")
def test_two_recordings_join_through_nat_with_clocks_a_minute_apart(machine, tmp_path):
    sender, receiver = link_through_nat(machine)
    talk = two_writes(12, address="10.0.0.1", listen="10.0.1.2", client_netns=sender,
                      server_netns=receiver)
    with machine.trace("--netns", sender) as near, machine.trace("--netns", receiver) as far:
        log = machine.play(talk)
    suspected = far.of_type("suspected_stall")
    assert {each["evidence"] for each in near.stalls()} == {"inferred"} and not far.stalls()
    assert {each["remote"] for each in suspected}.isdisjoint(
        each["local"] for each in near.stalls())

    joint = replay(save(tmp_path / "far", moved(far.records, "far", -60)), near.path)

    stalls = of_type(joint, "stall")
    assert len(stalls) == len({each["seq"] for each in stalls}) == len(near.stalls()) >= 10
    assert len(stalls) == pytest.approx(log.slow_rounds(talk.port), abs=1)
    observed = [each for each in stalls if each["evidence"] == "observed"]
    assert [each["seq"] for each in observed] == [each["seq"] for each in suspected]
    # An emulator running code for the first time can take longer over one round trip than the
    # receiver allows after its timer. It then suspects nothing, and there is nothing to join.
    assert len(observed) >= len(stalls) - (3 if machine.is_guest else 0)
    for each in observed:
        assert each["cause"] == "delayed_ack"
        assert (each["peer"]["pid"], each["peer"]["host"]) == (log.pid(talk.port, "server"), "far")
        assert each["peer"]["reason"] == "prompt_reply"
    assert not of_type(joint, "suspected_stall")
    assert [each["observed"] for each in findings(joint) if each["observed"]] == [len(observed)]
