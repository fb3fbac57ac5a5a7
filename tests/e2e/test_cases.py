"""Real programs that stall, their fixes, and two that only look like stalls."""
import json
import re

import pytest

from harness import TREE
from harness.tapes import Replayer

# The counts below need programs that answer well within 40 ms, which emulated ones don't.
pytestmark = pytest.mark.machines("host")

# Who holds, under what name, the cause, and the stalls in each slow round.
STALLING = {
    "php-memcached-noreply": ("client", "php", "delayed_ack", 1),
    "node-redis-split": ("client", "node", "delayed_ack", 1),
    "py-http-keepalive": ("server", "python3", "delayed_ack", 1),
    "java-httpserver": ("server", "java", "delayed_ack", 1),
    "nginx-sendfile": ("server", "nginx", "delayed_ack", 1),
    "socat-relay": ("relay", "socat", "delayed_ack", 2),
    "cork-left-on": ("server", "python3", "cork", 1),
    "ruby-haproxy": ("client", "ruby", "delayed_ack", 1),
    "mosquitto-commands": ("server", "mosquitto", "delayed_ack", 1),
    "php-memcached-miss": ("client", "php", "delayed_ack", 1),
    "uvicorn-workers": ("worker", "python3", "delayed_ack", 1),
    "unbound-tls": ("server", "unbound", "delayed_ack", 1),
}
# What the finding names, which is what the case's fixed variant does.
SETTINGS = {"ruby-haproxy": "Socket::TCP_NODELAY", "mosquitto-commands": "set_tcp_nodelay true",
            "php-memcached-miss": "OPT_TCP_NODELAY", "php-memcached-noreply": "OPT_TCP_NODELAY",
            "uvicorn-workers": "install uvloop", "socat-relay": ",nodelay",
            "unbound-tls": "Unbound",
            "nginx-sendfile": "tcp_nodelay on", "java-httpserver": "httpserver.nodelay=true",
            "py-http-keepalive": "disable_nagle_algorithm", "node-redis-split": "setNoDelay"}
KNOWN_BY_STACK = ["php-memcached-miss", "php-memcached-noreply", "uvicorn-workers",
                  "py-http-keepalive"]
DECOYS = ["decoy-server-sleep", "decoy-small-sndbuf"]


def play(machine, netns, case, variant):
    trace = machine.trace("--", *netns.enter, "/usr/bin/python3", TREE / "tests/cases/run", case,
                          *variant.split()).finish()
    measured = json.loads(trace.process.stdout)
    print(case, variant, measured, trace.summary)
    return trace.stalls(), dict(measured, findings=trace.of_type("finding"))


def check_stalls(machine, netns, case):
    role, comm, cause, per_round = STALLING[case]
    stalls, measured = play(machine, netns, case, "bad")
    slow = [stall for stall in stalls if stall["held_us"] >= 30000]
    assert measured["slow_rounds"] >= measured["rounds"] - 3
    assert len(slow) == pytest.approx(per_round * measured["slow_rounds"], abs=2 * per_round)
    holder = measured["pids"].get(role, stalls[0]["pid"])
    assert {(stall["pid"], stall["comm"]) for stall in stalls} == {(holder, comm)}
    assert {stall["cause"] for stall in machine.probed(slow)} == {cause}
    assert sum(stall["held_us"] for stall in slow) / 1000 == pytest.approx(
        measured["slow_total_ms"], rel=0.2)
    assert [(finding["comm"], finding["impact"]) for finding in measured["findings"]] == [
        (comm, "blocking")] * per_round
    for finding in measured["findings"]:
        if not isinstance(machine, Replayer) or case not in KNOWN_BY_STACK:  # a tape has none
            assert SETTINGS.get(case, "") in finding.get("one_liner", "")
        assert not re.search("noreply|wrong end|urgent|SO_SNDBUF", json.dumps(finding))


@pytest.mark.recorded
@pytest.mark.parametrize("case", STALLING)
def test_stalls_are_found_and_charged_to_the_holder(machine, netns, case):
    check_stalls(machine, netns, case)


@pytest.mark.parametrize("case", ["php-memcached-noreply", "nginx-sendfile", "socat-relay"])
def test_a_client_a_server_and_a_relay_on_this_kernel(machine, netns, case):
    check_stalls(machine, netns, case)


# A program that loses the processor while it has the cork in does hold its data.
@pytest.mark.full
@pytest.mark.parametrize("case", [
    pytest.param(case, marks=[pytest.mark.alone] * (case == "cork-left-on"))
    for case in [*STALLING, *DECOYS]])
def test_fixed_case_has_no_stall(machine, netns, case):
    stalls, measured = play(machine, netns, case, "fixed")
    assert measured["median_ms"] < 30
    assert stalls == []


@pytest.mark.parametrize("case", DECOYS)
def test_decoy_is_slow_with_no_stall(machine, netns, case):
    stalls, measured = play(machine, netns, case, "bad")
    assert measured["median_ms"] >= 30
    assert stalls == []


@pytest.mark.recorded
def test_each_remedy_for_autocorking_shortens_the_reply(machine):
    _, bad = play(machine, machine.netns(), "autocork-queue", "bad")
    finding = bad["findings"][0]
    assert (finding["cause"], finding["impact"]) == ("autocork", "blocking")
    assert "tcp_autocorking=0" in finding["fix"]
    for remedy in "fixed", "fixed one-write", "fixed short-queue":
        _, better = play(machine, machine.netns(), "autocork-queue", remedy)
        assert better["median_ms"] < 0.75 * bad["median_ms"], remedy


@pytest.mark.recorded
@pytest.mark.parametrize("case", ["kafka-producer", "one-thread"])
def test_waits_that_are_hard_to_see_are_blocking(machine, netns, case):
    _, bad = play(machine, netns, case, "bad")
    _, fixed = play(machine, netns, case, "fixed")
    assert fixed["median_ms"] < 0.7 * bad["median_ms"]
    assert bad["findings"][0]["impact"] == "blocking"
    assert not {"route", "TCP_QUICKACK"} & set(re.findall(r"\w+", json.dumps(bad["findings"][0])))


@pytest.mark.recorded
def test_a_stream_to_a_replica_is_not_blocking_and_counts_no_clients_requests(machine, netns):
    stalls, measured = play(machine, netns, "redis-replica", "bad")
    assert len(stalls) > 30 and measured["median_ms"] < 5
    for finding in measured["findings"]:
        assert finding["impact"] != "blocking" and finding.get("exchanges", 0) < 100
        assert finding["advice"] in ("measure_first", "leave_nagle_on", "leave_as_is")
