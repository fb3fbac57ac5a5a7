"""Random conversations: the reported stalls against a capture and the writers' own logs."""
import collections
import contextlib
import re

import pytest

from harness import Capture, Witness, port_of
from harness.generator import QUIRKS, generate
from harness.witness import Fault

# The last is that of a long path, on which a Fast Open server answers before the handshake is over.
MTUS = [1500, 9000, 65536, 1500]
FAST_OPEN_WITHOUT_COOKIE = 0x207
ONE_WAY_MS = 15
# What a pause of the processor, or a probe that the kernel did not run, looks like.
BY_THE_MACHINE = {"missed", "starts late", "too short", "too long", "no timer fired"}
# What an end's script must have for these to be possible.
HOLDERS = {"cork": "set cork 1", "msg_more": " more|splice|sendfile"}


def kinds_in(found):
    return dict(collections.Counter(fault.kind for faults in found.values() for fault in faults))


def check(machine, seeds):
    """A virtual processor can stop for longer than the witness's slack, and the host's kernel can
    leave a probe out without a word. So one conversation in a thousand may show that."""
    spaces = [machine.netns(mtu) for mtu in MTUS]
    far = spaces[-1].far("mirror", ONE_WAY_MS)
    spaces[-1].sysctl("ipv4/tcp_fastopen", FAST_OPEN_WITHOUT_COOKIE)
    paths = {seed: -1 if seed % 11 == 10 else seed % (len(MTUS) - 1) for seed in seeds}
    talks = {seed: generate(seed, MTUS[path], "fast open", **far) if path < 0
             else generate(seed, MTUS[path], QUIRKS[seed % len(QUIRKS)],
                           client_netns=spaces[path], server_netns=spaces[path])
             for seed, path in paths.items()}
    with contextlib.ExitStack() as stack:
        captures = [stack.enter_context(Capture(
            space, "tun0" if space is spaces[-1] else "lo", True)) for space in spaces]
        trace, log = machine.trace_play(*talks.values(), jobs=4 if machine.is_guest else 12,
                                        timeout=900, steady=True)
    certain, found, stalls = 0, {}, collections.defaultdict(list)
    for stall in trace.stalls():
        stalls[port_of(stall["local" if stall["role"] == "server" else "remote"])].append(stall)
    for seed, talk in talks.items():
        witness = Witness(machine, log, captures[paths[seed]], ONE_WAY_MS * (paths[seed] < 0))
        certain += len(witness.certain_stalls(talk.port))
        if faults := witness.disagreements(talk.port, stalls[talk.port]) + [
                Fault("wrong holder", stall, None) for stall in stalls[talk.port]
                if not re.search(HOLDERS.get(stall["held_by"], ""), getattr(talk, stall["role"]))]:
            found[seed] = faults
            print(f"seed {seed}", talk, *faults, sep="\n    ")
    print(f"{machine}: {len(talks)} conversations, {certain} certain stalls, "
          f"{len(trace.stalls())} reported, {trace.summary['lost']} lost; {kinds_in(found)}")
    assert certain >= len(seeds) / 2
    assert set(kinds_in(found)) <= BY_THE_MACHINE and len(found) <= len(seeds) // 1000


@pytest.mark.recorded("host", "6.12/fentry", "6.12/kprobe")
def test_recorded_conversations(machine):
    check(machine, range(200, 400))


@pytest.mark.alone
@pytest.mark.machines("*")
def test_some_conversations(machine):
    check(machine, range(40 if machine.is_guest else 200))


@pytest.mark.release
@pytest.mark.machines("host", "6.12/fentry", "6.12/kprobe")
def test_many_conversations(machine):
    check(machine, range(1000, 2000) if machine.is_guest else range(10000, 15000))
