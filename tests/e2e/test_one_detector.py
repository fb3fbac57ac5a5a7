"""How a trace is started, and which features it has, changes no verdict."""
import re

import pytest

from harness import BUILD
from test_detection import DELAYED, SINGLE

# Each tracer reads its own clock.
TIMED = {"time", "held_us", "ahead_us", "reply_us", "followed_us", "idle_us", "ack_delay_us",
         "read_us", "writer_ran_us", "reader_ran_us", "reader_came_late"}
ADDED = {"timeline", "first_round", "stack", "previous_stack"}

# These rest on gaps of a few milliseconds. In a guest, each tracer's hook can add ten.
FROM_TIMES = {"impact", "basis"}


def facts(record, left_out):
    return {key: facts(value, left_out) if isinstance(value, dict) else value
            for key, value in record.items() if key not in left_out}


def is_planned(stall):
    """A hold that a prompt ACK ends lasts as long as the other tracers' hooks take to run."""
    return stall["released_by"] != "ack" or stall["cause"] == "delayed_ack"


def records(machine, trace):
    left_out = TIMED | ADDED | (FROM_TIMES if machine.is_guest else set())
    return [facts(stall, left_out) for stall in sorted(trace.stalls(), key=lambda stall: (
        stall["connection"], stall["seq"])) if is_planned(stall)], sorted(
            (each["pid"], each["service"], each["exchanges"]) for each in trace.of_type("activity"))


@pytest.mark.alone
def test_a_pid_and_a_command_give_the_same_records(machine, request):
    netns, gate = machine.netns(mtu=1500), machine.path("gate")
    netns.mute_acks()
    talks = [*(DELAYED[name][0] for name in ("split reply", "three writes", "sendfile")),
             *(talk for talk, *_ in SINGLE.values())]
    command = machine.trace("--", "sh", "-c", 'echo $$; until [ -e "$0" ]; do sleep 0.1; done; '
                            'exec "$@"', gate, *machine.plan(*talks, netns=netns))
    pid = command.process.wait_for(r"^\d+$")[0]
    others = [machine.trace("-p", pid, *options)
              for options in [[], ["--explain", "--stack"]][:1 + request.config.option.all]]
    gate.touch()
    expected = records(machine, command.finish())
    assert len(expected[0]) >= len(talks)
    for trace in others:
        stalls, activity = records(machine, trace.finish())
        for stall, twin in zip(stalls, expected[0]):
            assert stall == twin
        assert (len(stalls), activity) == (len(expected[0]), expected[1])


def test_the_fence_is_an_exchange():
    """An atomic add that fetches nothing is STADD on arm64, which orders nothing."""
    code = (BUILD / "bpf/tracepoint.o").read_bytes()
    assert re.search(rb"\xdb...\xe1\0\0\0", code, re.S)
