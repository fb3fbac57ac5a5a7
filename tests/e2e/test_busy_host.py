"""Verdicts with four busy loops for each processor, and with many connections on one event loop."""
import os

import pytest

from harness import TREE, mostly_slow
from test_cases import STALLING

pytestmark = [pytest.mark.machines("host"), pytest.mark.alone]
BUSY = ["/usr/bin/python3", TREE / "tests/cases/busy.py"]


@pytest.fixture
def load(machine):
    for _ in range(4 * len(os.sched_getaffinity(0))):
        machine.start("sh", "-c", "while :; do :; done")


def gate(machine, *words):
    trace = machine.trace("--no-stack", "--fail-on-stall", "--", *machine.netns().enter, *words)
    trace.process.wait()
    return trace


@pytest.mark.parametrize("runs", [1, pytest.param(20, marks=pytest.mark.release)])
@pytest.mark.parametrize("case", mostly_slow(["pipeline", "proxy", "iperf3", "nginx"], 1))
def test_healthy_traffic_passes_and_gets_no_advice(machine, load, case, runs):
    for _ in range(runs):
        trace = gate(machine, *BUSY, case)
        assert trace.process.status == 0, [
            stall for stall in trace.stalls() if stall["impact"] != "harmless"][:3]
        assert {each["advice"] for each in trace.of_type("finding")} <= {
            "leave_as_is", "leave_nagle_on"}


@pytest.mark.full
@pytest.mark.parametrize("case", STALLING)
def test_a_costly_case_still_fails(machine, load, case):
    assert gate(machine, "/usr/bin/python3", TREE / "tests/cases/run", case,
                "bad").process.status == 3


@pytest.mark.parametrize("count", mostly_slow([16, 1, 200], 1))
@pytest.mark.parametrize("role", ["client", "server"])
def test_request_and_reply_on_an_event_loop_is_blocking(machine, role, count):
    trace = gate(machine, *BUSY, role, count)
    finding = trace.of_type("finding")[0]
    assert (finding["role"], finding["impact"]) == (role, "blocking")
    assert ("for its answer" in finding["cost"]) == (role == "client")
    cured = machine.run(*machine.netns().enter, *BUSY, role, count, env={"NODELAY": "1"})
    assert float(cured.stdout) < float(trace.process.stdout) - 20
