"""Linux 6.1's verifier removes no code that 6.12's keeps. docs/dev/design.md says why it might."""
import collections
import re

import pytest

from harness import BUILD, Machine
from harness.bpf import held_ids

SOCKETS = "--netns {netns} --port 1,2 --peer 10.0.0.0/8"
USUAL = ["serve", "", "-p {pid}", "try -d 600s -p {pid}",
         f"--explain {SOCKETS} -p {{pid}} --comm sleep --cgroup /"]
OTHERS = [f"serve {SOCKETS}", "serve --cgroup /", "serve --detail=always", "--comm sleep",
          "--cgroup /", "--netns {netns}", "--port 1", "--explain", "--explain -p {pid}",
          "--no-stack -p {pid}", "-p {pid} --port 1", "-p {pid} --comm sleep",
          "try -d 600s --comm sleep", "try -d 600s --port 1"]
# Line 0 is no place, and compat.h reads what only some kernels have.
MAY_DIFFER = re.compile(r":0$|kernel/compat\.h")


def start(machine, netns, mode):
    return machine.start(*netns.enter, machine.nagleprobe,
                         *mode.format(netns=netns, pid=netns.pid).split(),
                         "--backend", machine.backend)


def places_kept(machine, run):
    run.wait_until(lambda: held_ids(machine, run.pid, "link"), "link")
    lines = machine.run(BUILD / "tests/kept", *held_ids(machine, run.pid, "prog")).stdout
    run.signal(9)
    run.wait()
    return collections.Counter(line for line in lines.splitlines() if not MAY_DIFFER.search(line))


@pytest.mark.parametrize("modes", [
    pytest.param(USUAL, id="usual", marks=[pytest.mark.full, pytest.mark.machines("6.1/fentry")]),
    pytest.param(USUAL + OTHERS, id="all",
                 marks=[pytest.mark.release, pytest.mark.machines("6.1/*")])])
def test_live_code_is_not_taken_for_dead(machine, systems, modes):
    both = [(each, each.netns())
            for each in (Machine(f"6.12/{machine.backend}", systems["6.12"]), machine)]
    lost = []
    for mode in modes:
        # One after the other, since the lane has a processor for only one busy guest of ours.
        newer, older = (places_kept(each, start(each, netns, mode)) for each, netns in both)
        assert len(newer) > 1000
        lost += [f"{place} under `{mode}`" for place in sorted(newer - older)]
    systems.pop("6.12").close()
    assert not lost, "\n".join(lost)


@pytest.mark.full
@pytest.mark.machines("5.10/*")
def test_the_oldest_kernel_takes_the_types(machine, netns):
    """Without them it has no lines, and verifies every function once for each path to it."""
    assert len(places_kept(machine, start(machine, netns, "-p {pid}"))) > 1000
