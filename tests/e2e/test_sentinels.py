"""The agent from cold, against a full trace of the same traffic, and its page of findings."""
import collections
import json
import re
import time

import pytest

from harness import (BUILD, TREE, Conversation, mostly_slow, port_of, read_records, rounds,
                     two_writes)
from harness.generator import QUIRKS, generate
from recordings import findings, replay
from serving import start_agent, storm
from test_cases import DECOYS, STALLING

HOST = pytest.mark.machines("host")
STALLED = "nagleprobe_host_stalled_seconds_total"
DETAIL = "nagleprobe_detail_seconds_total"
# Waits for its one reply in a read, in poll() or in epoll_wait(), or does something else meanwhile.
LONE = r"""
import ctypes, os, select, socket, sys, time
listener = socket.create_server(("127.0.0.1", 7000))
client = socket.create_connection(("127.0.0.1", 7000))
server = listener.accept()[0]
server.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
if not os.fork():
    client.close()
    server.recv(8, socket.MSG_WAITALL)
    server.send(b"ok")
    os._exit(0)
ctypes.CDLL(None).prctl(15, sys.argv[1].encode())
waiter = {"poll": select.poll, "epoll": select.epoll}.get(sys.argv[1], lambda: None)()
if waiter:
    waiter.register(client, select.POLLIN)
client.send(b"head")
client.send(b"body")
time.sleep(0.2) if sys.argv[1] == "busy" else waiter.poll() if waiter else None
client.recv(2)
os._exit(0)
"""


def assert_agent_agrees(agent, trace, slack=0):
    stalls = trace.stalls()
    least = len(stalls) - max(0.01 * len(stalls), slack)
    page = agent.page_with(lambda page: page.stalls() >= least)
    seconds = sum(stall["held_us"] for stall in stalls) / 1e6
    print(f"agent {page.stalls():.0f} stalls, {page.total(STALLED):.3f} s; "
          f"trace {len(stalls)}, {seconds:.3f} s; {page.total(DETAIL):.1f} s of detail")
    assert page.stalls() == pytest.approx(len(stalls), rel=0.01, abs=slack)
    assert page.total(STALLED) == pytest.approx(seconds, rel=0.1)
    return page


@pytest.mark.machines("host", "6.12/*", "6.1/kprobe")
def test_generated_conversations(machine):
    netns = machine.netns(1500)
    talks = [generate(seed, 1500, QUIRKS[seed % len(QUIRKS)]) for seed in range(200)]
    # Two sets of probes time a hold a little differently, which matters for one of about --min.
    error_us = 2000 if machine.is_guest else 0
    with machine.trace("--netns", netns, "--min", f"{5000 - error_us}us") as trace:
        agent = start_agent(machine, netns)
        machine.play(*talks, netns=netns, jobs=3 if machine.is_guest else 8, timeout=900)
    doubtful = sum(stall["held_us"] < 5000 + error_us for stall in trace.stalls())
    assert_agent_agrees(agent, trace, doubtful)


@HOST
@pytest.mark.parametrize("case", mostly_slow([*STALLING, *DECOYS], 1))
def test_real_programs(machine, netns, case):
    agent = start_agent(machine, netns)
    with machine.trace("--netns", netns) as trace:
        machine.run(*netns.enter, "/usr/bin/python3", TREE / "tests/cases/run", case, "bad")
    page = assert_agent_agrees(agent, trace)
    for comm, count in collections.Counter(stall["comm"] for stall in trace.stalls()).items():
        assert page.stalls(comm=comm) == count


@pytest.mark.machines("*")
def test_a_lone_stall_and_a_lone_cork_are_counted_under_their_names(machine):
    ways = ["read"] if machine.is_guest else ["read", "poll", "epoll", "busy"]
    for way in [*ways, "cork"]:
        netns = machine.netns()
        # Only the x86-64 guests have curl.
        agent = start_agent(machine, netns, "--min", "20ms", "--detail", "auto", "-o", "-")
        if way == "cork":
            machine.play(Conversation("name cork; set cork 1; write 9; read 2", "read 9; write 2"),
                         netns=netns)
        else:
            machine.run(*netns.enter, "/usr/bin/python3", "-IS", "-c", LONE, way)
        agent.process.wait_for('"type":"stall"', 20)
        agent.process.stop()
        [stall] = [each for each in read_records(agent.process.stdout) if each["type"] == "stall"]
        assert (stall["comm"], stall["cause"]) == (way, "cork" if way == "cork" else "delayed_ack")
        assert stall.get("upper_bound") or "all of them stay attached" in agent.process.stderr
        assert stall["held_us"] >= (190000 if way == "cork" else 30000)


@pytest.mark.not_on("5.10/*")  # fentry can't attach a program twice, so the detail stays on
def test_healthy_traffic_brings_no_detail(machine, netns):
    agent = start_agent(machine, netns, "--min", "20ms")
    machine.play(two_writes(200, client="set nodelay 1"), Conversation(
        rounds(3, "write 12; read 2"), rounds(3, "read 12; sleep 60; write 2")), netns=netns)
    machine.play(Conversation("set nodelay 1; write 1; read 1; repeat 2; write 1; sleep 28; end",
                              "read 1; write 1; drain"), netns=netns)
    page = agent.page()
    assert page.stalls() == page.total(DETAIL) == page.total("nagleprobe_detail_ratio") == 0
    always = start_agent(machine, machine.netns(), "--detail", "always").page()
    assert always.total("nagleprobe_detail_ratio") == 1


@HOST
def test_known_stalls_are_counted_with_the_detail_off(machine, netns):
    """A body written 20 ms late, one that just misses the ACK, and a harmless stream."""
    late, brief = (Conversation(f"name {name}; " + rounds(130, f"write 4; {wait}; write 8; read 2"),
                                rounds(130, "read 12; write 2"))
                   for name, wait in (("late", "sleep 20"), ("brief", "sleep 38")))
    stream = Conversation("name stream; repeat 5000; write 50; sleep 1; end",
                          "repeat 5000; set quickack 0; read 50; end")
    agent = start_agent(machine, netns, "--min", "15ms")
    with machine.trace("--netns", netns, "--min", "15ms") as trace:
        machine.play(late, brief, stream, netns=netns, jobs=3)
    page = assert_agent_agrees(agent, trace, 2)
    assert page.total("nagleprobe_host_upper_bound_stalls_total") > page.stalls() / 3
    assert page.total("nagleprobe_stall_duration_seconds_sum", comm="late") == pytest.approx(
        sum(stall["held_us"] for stall in trace.stalls(late.port)) / 1e6, rel=0.1)
    assert page.stalls(comm="brief") <= len(trace.stalls(brief.port)) + 1
    assert page.stalls(comm="stream", impact="harmless") >= 0.9 * page.stalls(comm="stream") > 0


@HOST
def test_holds_that_the_program_ends_bring_the_detail_and_keep_it(machine, netns):
    agent = start_agent(machine, netns)
    with machine.trace("--netns", netns) as trace:
        machine.play(Conversation(rounds(150, "set cork 1; write 9; sleep 20; set cork 0; read 2"),
                                  rounds(150, "read 9; write 2")), netns=netns)
    assert assert_agent_agrees(agent, trace).stalls(cause="cork") >= 149


@pytest.mark.machines("host", "6.12/*", "6.1/fentry")
def test_a_thousand_flips_lose_nothing_and_count_nothing_twice(machine, netns, request):
    flips = 50 if machine.is_guest else 1000 if request.config.option.all else 200
    flipper = machine.start(BUILD / "tests/flip/flip", machine.backend, netns, flips)
    flipper.wait_for("live")
    with machine.trace("--netns", netns, "--min", "20ms") as trace:
        while "flipped" not in flipper.stderr and flipper.status is None:
            machine.play(*(two_writes(30) for _ in range(4)), Conversation(
                rounds(5, "set cork 1; write 9; read 2"), rounds(5, "read 9; write 2")),
                netns=netns, jobs=5)
    assert flipper.stop() == 0 and re.search(r" 0 sockets, [1-9]\d* ms", flipper.stderr), flipper
    counted = collections.Counter((stall["connection"], stall["seq"])
                                  for stall in read_records(flipper.stdout)
                                  if stall["type"] == "stall")
    missed = [stall for stall in trace.stalls()
              if (stall["connection"], stall["seq"]) not in counted and stall["held_us"] > 30000]
    print(f"{len(counted)} counted, {len(trace.stalls())} traced, {len(missed)} missed")
    assert set(counted.values()) == {1}
    assert len(missed) <= len(counted) / 200
    assert len(counted) <= 1.005 * len(trace.stalls()) + 1


@HOST
def test_findings_are_a_recording_with_nothing_that_the_metrics_lack(machine, netns):
    agent = start_agent(machine, netns, "--min", "20ms")
    talk, many = two_writes(8, client="name shop", server="name cache"), storm(1000, 3)
    log = machine.play(talk, many, netns=netns)
    time.sleep(0.5)
    text, page = agent.curl("/findings").stdout, agent.page()
    served, drawn = findings(read_records(text)), findings(replay("-", stdin=text.encode()))
    assert [each["stalls"] for each in served] == [each["stalls"] for each in drawn]
    assert sum(each["stalls"] for each in drawn) == page.stalls()
    assert page.stalls() > 1000  # more than the page has records for
    assert sum(each["stalled_us"] for each in drawn) / 1e6 == pytest.approx(page.total(STALLED),
                                                                            rel=0.001)
    [shop] = [each for each in drawn if port_of(each["service"]) == talk.port]
    assert (shop["comm"], shop["impact"], shop["write_bytes"]) == ("shop", "blocking", [8])
    assert len(text) < 1.1e6
    assert not re.search(r'"(pid|pids|tid|exe|host|connection)"|"seq":[1-9]|127\.0\.0|cache', text)
    assert f':{log.steps(talk.port, "client")[0].client_port}"' not in text
    assert json.loads(text.splitlines()[-1])["type"] == "summary"
