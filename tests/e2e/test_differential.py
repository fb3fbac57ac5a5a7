"""Random conversations: the reported stalls against a capture and the writers' own logs."""
import re
import shutil
import subprocess

import pytest

from harness import TREE, Capture, Machine, Witness
from harness.generator import generate

MTUS = [1500, 65536]


def compare(machine, seeds):
    """Returns how many stalls the witness is sure of, and the disagreements by seed."""
    spaces = [machine.netns(mtu) for mtu in MTUS]
    talks = {seed: generate(seed, MTUS[seed % 2], client_netns=spaces[seed % 2],
                            server_netns=spaces[seed % 2]) for seed in seeds}
    with Capture(spaces[0]) as narrow, Capture(spaces[1]) as wide:
        trace, log = machine.trace_play(*talks.values(), jobs=4 if machine.is_guest else 12,
                                        timeout=900)
    certain, found = 0, {}
    for seed, talk in talks.items():
        witness = Witness(machine, log, (narrow, wide)[seed % 2])
        certain += len(witness.certain_stalls(talk.port))
        if faults := witness.disagreements(talk.port, trace.stalls(talk.port)):
            found[seed] = "\n    ".join([f"seed {seed}, port {talk.port}", f"client: {talk.client}",
                                         f"server: {talk.server}", *faults])
    print(f"{machine}: {len(talks)} conversations, {certain} certain stalls, {len(found)} differ; "
          f"{trace.summary}")
    return certain, found


def check(machine, seeds):
    certain, found = compare(machine, seeds)
    if found:
        pytest.fail("\n".join(found.values()), pytrace=False)
    assert certain >= len(seeds) / 2


@pytest.mark.core
def test_some_conversations(machine):
    check(machine, range(40 if machine.is_guest else 200))


@pytest.mark.full
@pytest.mark.machines("*")
def test_a_thousand_conversations(machine):
    check(machine, range(1000, 2000))


@pytest.mark.machines("host")
def test_a_broken_nagle_predicate_is_caught(machine):
    tree = machine.path("tree")
    shutil.copytree(TREE, tree,
                    ignore=shutil.ignore_patterns(".git", "tests", "sanitized", "arm64"))
    patched = 0
    for path in (tree / "bpf").iterdir():
        text, count = re.subn(r"(\bnagle_holds\([^;{}]*\)\n\{)", r"\1 return false;",
                              path.read_text())
        patched += count
        path.write_text(text)
    assert patched == 1
    subprocess.run(["make", "-j2", "-C", tree, "BUILD=build", "BPF_DEFINES=-w"], check=True)
    mutant = Machine(machine.name, machine.system)
    mutant.nagleprobe = tree / "build/nagleprobe"
    _, found = compare(mutant, range(40))
    assert any("missed" in faults for faults in found.values())
