"""Generated conversations, each with a planted cause. The witness is the client's clock."""
import random

import pytest

from harness import Conversation, port_of, rounds

PARTS = ["held_us", "retransmit_us", "zero_window_us", "connect_us"]


def planted(rng, netns, port):
    """A conversation with a slow server and a split reply, and one larger wait, or none."""
    part, count = rng.choice([None, *PARTS]), rng.randint(3, 6)
    ask, size, buffer, pause, first = "write 100", 100, 0, "", "set nodelay 1"
    if part == "held_us":
        ask, first, count = "write 40; write 60", "", 8
    elif part == "retransmit_us":
        netns.drop(f"tcp {rng.choice('sd')}port {port} ip length > 140 numgen inc mod 3 == 1")
    elif part == "zero_window_us":
        ask, size, buffer = "write 900000", 100000, 65536
        pause = rounds(8, f"sleep {rng.randint(15, 60)}; read 100000")
    elif part == "connect_us":
        netns.drop(f"tcp dport {port} tcp flags == syn numgen inc mod 9 == 0")
    slow, gap = (rng.randint(1, 8) if part else rng.randint(10, 120) for _ in range(2))
    return part, Conversation(
        f"mark 0; open; {first}; {rounds(count, ask + '; read 200')}; mark 1",
        "set nodelay 1; " + rounds(
            count, f"{pause}; read {size}; sleep {slow}; write 100; sleep {gap}; write 100")
        + "; drain", port=port, buffer=buffer, timeout=30)


@pytest.mark.machines("host", "6.12/fentry", "6.12/kprobe")
@pytest.mark.alone
def test_the_table_adds_up_to_the_clients_clock_and_names_what_was_planted(machine, netns):
    rng = random.Random(31)
    plants = [planted(rng, netns, 7000 + number) for number in range(6 if machine.is_guest else 30)]
    assert machine.is_guest or {part for part, _ in plants} == {None, *PARTS}
    trace, log = machine.trace_play(*(talk for _, talk in plants), netns=netns,
                                    jobs=1 if machine.is_guest else 10)
    services = {port_of(each["service"]): each for each in trace.of_type("service")
                if each["role"] == "client"}
    for part, talk in plants:
        service, steps = services[talk.port], log.steps(talk.port, "client")
        if not machine.is_guest:
            assert service["total_us"] == pytest.approx(
                (steps[-1].ended_ns - steps[0].began_ns) / 1000, rel=0.1), (part, service)
        named = [each for each in PARTS if service.get(each, 0) >= service["total_us"] / 20]
        assert named == [part] * bool(part), service
