"""The agent from cold, against a capture and the programs' own clocks, and its page of findings."""
import collections
import json
import re
import time

import pytest

from harness import (BUILD, TREE, Capture, Conversation, Log, Witness, mostly_slow, port_of,
                     read_records, rounds, two_writes)
from harness.bpf import skipped_runs
from harness.generator import QUIRKS, generate
from recordings import findings, of_type, replay, report
from serving import start_agent, storm
from test_cases import DECOYS, STALLING
from test_differential import BY_THE_MACHINE

HOST = pytest.mark.machines("host")
STALLED = "nagleprobe_host_stalled_seconds_total"
DETAIL = "nagleprobe_detail_seconds_total"
BURST = 40
ATTACH_NS = {False: 100e6, True: 1500e6}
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
began = time.monotonic()
client.send(b"head")
client.send(b"body")
gap = time.monotonic() - began
time.sleep(0.2) if sys.argv[1] == "busy" else waiter.poll() if waiter else None
client.recv(2)
os._exit(gap > 0.008)
"""


def play_in_bursts(machine, count):
    """Returns the agent's stalls, the witness, and the bursts. Each begins with only sentinels."""
    netns, path = machine.netns(1500), machine.path("records")
    talks = [generate(seed, 1500, QUIRKS[seed % len(QUIRKS)]) for seed in range(count)]
    bursts = [talks[first:first + BURST] for first in range(0, count, BURST)]
    linger_ms = 3000 if machine.is_guest else 600
    agent = start_agent(machine, netns, "--detail", "auto", "--linger", f"{linger_ms}ms",
                        "-o", path)
    lines = ""
    with Capture(netns) as capture:
        for burst in bursts:
            lines += machine.run(*machine.plan(*burst, netns=netns, jobs=4)).stdout
            time.sleep(linger_ms / 1000 + 0.8)
    assert agent.process.stop() == 0
    return of_type(read_records(path.read_text()), "stall"), Witness(
        machine, Log(lines), capture), bursts


@pytest.mark.parametrize("count", [
    pytest.param(100, marks=[pytest.mark.full,
                             pytest.mark.machines("host", "6.12/fentry", "6.12/kprobe")]),
    pytest.param(2000, marks=[pytest.mark.release, HOST])])
@pytest.mark.alone
def test_generated_conversations(machine, count):
    stalls, witness, bursts = play_in_bursts(machine, count)
    by_port, faults, missed, waited_us = collections.defaultdict(list), [], [], 0
    for stall in stalls:
        by_port[port_of(stall["local" if stall["role"] == "server" else "remote"])].append(stall)
    for burst in bursts:
        found = [fault for talk in burst
                 for fault in witness.disagreements(talk.port, by_port[talk.port])]
        waits = [wait for talk in burst for wait in witness.waits(talk.port)
                 if wait.least_us >= 5000]
        waited_us += sum(wait.least_us for wait in waits)
        # By then there has been a stall that no sentinel can miss, and time to attach the hooks.
        alert_ns = ATTACH_NS[machine.is_guest] + min(
            wait.until_ns for talk in burst for wait in witness.certain_stalls(talk.port)
            if not witness.writer_acted(wait))
        early = [fault for fault in found if fault.kind == "missed"
                 and witness.writer_acted(fault.wait) and fault.wait.free_ns < alert_ns]
        missed.append(len(early))
        faults += [fault for fault in found if fault not in early]
    bounds = sum("upper_bound" in stall for stall in stalls)
    share = sum(stall["held_us"] for stall in stalls) / waited_us
    print(f"{len(stalls)} stalls, {bounds} bounds, {share:.3f} of the time; missed in each burst: "
          f"{missed}", *faults, sep="\n")
    assert {fault.kind for fault in faults} <= BY_THE_MACHINE and len(faults) <= count // 1000
    assert not [fault for fault in faults if fault.stall and "upper_bound" in fault.stall]
    assert bounds >= len(bursts) / 2
    assert share == pytest.approx(1, abs=0.15 if machine.is_guest else 0.05)


@HOST
@pytest.mark.alone
@pytest.mark.parametrize("case", mostly_slow([*STALLING, *DECOYS], 1))
def test_real_programs(machine, netns, case):
    agent = start_agent(machine, netns, "--min", "20ms")
    client = json.loads(machine.run(*netns.enter, "/usr/bin/python3", TREE / "tests/cases/run",
                                    case, "bad").stdout)
    _, comm, cause, per_round = STALLING.get(case, ("", "", "", 0))
    expected = per_round * client["slow_rounds"]
    time.sleep(0.8)
    page = agent.page()
    assert page.stalls() == pytest.approx(expected, abs=2 * per_round)
    assert page.stalls(comm=comm, cause=cause, impact="blocking") >= expected - 4 * per_round


def agent_after_one_stall(machine, way):
    """A hold is the peer's 40 ms less the gap between the writes, which a guest can stretch."""
    for _ in range(5):
        netns = machine.netns()
        # Only the x86-64 guests have curl.
        agent = start_agent(machine, netns, "--min", "20ms", "--detail", "auto", "-o", "-")
        if way == "cork":
            machine.play(Conversation("name cork; set cork 1; write 9; read 2", "read 9; write 2"),
                         netns=netns)
        elif machine.run(*netns.enter, "/usr/bin/python3", "-IS", "-c", LONE, way,
                         check=False).status:
            agent.process.stop()
            continue
        return agent
    pytest.fail("the client never made its two writes within 8 ms")


@pytest.mark.full
@pytest.mark.machines("*")
def test_a_lone_stall_is_counted_and_named_if_its_process_is_asleep(machine):
    ways = ["read"] if machine.is_guest else ["read", "poll", "epoll", "busy"]
    for way in [*ways, "cork"]:
        agent = agent_after_one_stall(machine, way)
        agent.process.wait_for('"type":"stall"', 20)
        agent.process.stop()
        [stall] = [each for each in read_records(agent.process.stdout) if each["type"] == "stall"]
        assert stall["cause"] == ("cork" if way == "cork" else "delayed_ack")
        assert stall.get("comm", "busy") == way and ("comm" in stall) != (way == "busy")
        assert stall.get("upper_bound") or "all of them stay attached" in agent.process.stderr
        assert stall["held_us"] >= (190000 if way == "cork" else 30000)


@pytest.mark.not_on("5.10/*")  # fentry can't attach a program twice, so the detail stays on
def test_healthy_traffic_brings_no_detail(machine, netns):
    agent = start_agent(machine, netns, "--min", "20ms")
    machine.play(two_writes(200, client="set nodelay 1"), Conversation(
        rounds(3, "write 12; read 2"), rounds(3, "read 12; sleep 60; write 2")), netns=netns)
    page = agent.page()
    assert page.stalls() == page.total(DETAIL) == page.total("nagleprobe_detail_ratio") == 0
    always = start_agent(machine, machine.netns(), "--detail", "always").page()
    assert always.total("nagleprobe_detail_ratio") == 1


@pytest.mark.full
@pytest.mark.machines("host", "6.12/fentry")
def test_corks_that_the_program_ends_are_counted_however_rare_and_none_is_made_up(machine, netns):
    """The first conversation pauses as the others do, and never holds a byte."""
    alike = Conversation(
        "set nodelay 1; write 1; read 1; " + rounds(4, "write 4; sleep 25; write 4; read 2"),
        "read 1; write 1; " + rounds(4, "read 8; write 2"))
    held = [Conversation(first + rounds(3, f"{hold}; sleep 150; {end}; read 2; sleep 2100"),
                         rounds(3, "read 8; write 2"))
            for first, hold, end in [("", "set cork 1; write 8", "set cork 0"),
                                     ("set nodelay 1; ", "set cork 1; write 8", "set cork 0"),
                                     ("set nodelay 1; ", "sendmsg 4 more", "write 4")]]
    agents = [start_agent(machine, netns, "--listen", "127.0.0.1:0", "--port", talk.port)
              for talk in (alike, *held)]
    log = machine.play(alike, *held, netns=netns, jobs=4)
    assert not log.held_sends(alike.port, "client")
    healthy, *pages = (agent.page() for agent in agents)
    assert healthy.stalls() == healthy.total(DETAIL) == 0
    for page, cause in zip(pages, ["cork", "cork", "msg_more"]):
        assert page.stalls(cause=cause, comm="workload") == page.stalls() == 2


@pytest.mark.full
@HOST
@pytest.mark.alone
def test_a_program_that_always_stalls_is_counted_in_one_series_with_no_spell(machine, netns):
    agent = start_agent(machine, netns, "--min", "20ms", "--linger", "500ms")
    talk = two_writes(90, client="name shop")
    log = machine.play(talk, netns=netns)
    slow = [ms for ms in log.rounds_ms(talk.port) if ms >= 30]
    page = agent.page_with(lambda page: page.stalls() + netns.blind_moments >= len(slow))
    assert page.stalls(comm="shop", cause="delayed_ack", impact="blocking") == page.stalls() > 80
    assert page.stalls() <= len(slow)
    assert page.total(STALLED) / page.stalls() * 1000 == pytest.approx(sum(slow) / len(slow), abs=1)
    assert page.total(DETAIL) < 1.5


@pytest.mark.full
@HOST
@pytest.mark.parametrize("client, server", [
    ("write 4; sleep 5; write 8; read 2", "read 12; write 2"),
    ("write 4; write 8; sleep 60; read 2", "read 12; write 2"),
    ("write 4; write 8; read 2", "read 12; sleep 20; write 2")])
def test_stalls_that_a_sentinel_cant_time_name_or_judge_keep_the_spell(machine, netns, client,
                                                                       server):
    agent = start_agent(machine, netns, "--min", "20ms", "--linger", "1s")
    talk = Conversation(rounds(40, client), rounds(40, server))
    log = machine.play(talk, netns=netns)
    held = log.held_sends(talk.port, "client")
    page = agent.page_with(lambda page: page.stalls() + netns.blind_moments >= len(held))
    assert page.total("nagleprobe_host_upper_bound_stalls_total") <= 10 < page.stalls() / 3


@HOST
@pytest.mark.alone
def test_a_hold_that_a_later_write_joins_is_timed_from_its_first(machine, netns):
    talk = Conversation(rounds(20, "write 4; write 4; sleep 36; write 4; read 2"),
                        rounds(20, "read 12; write 2"))
    agent = start_agent(machine, netns, "--min", "20ms")
    slow = [ms for ms in machine.play(talk, netns=netns).rounds_ms(talk.port) if ms > 39]
    page = agent.page_with(
        lambda page: page.stalls() + netns.blind_moments >= len(slow) - 2 >= 15)
    assert page.total(STALLED) / page.stalls() * 1000 == pytest.approx(sum(slow) / len(slow),
                                                                       rel=0.05)


@pytest.mark.full
@HOST
@pytest.mark.alone
def test_a_harmless_stream_lets_the_detail_go_until_it_is_answered(machine, netns):
    talk = Conversation(
        "repeat 2500; write 50; sleep 1; end; " + rounds(9, "write 4; write 8; read 2"),
        "repeat 2500; set quickack 0; read 50; end; " + rounds(9, "read 12; write 2"))
    agent = start_agent(machine, netns, "--linger", "500ms")
    machine.play(talk, netns=netns)
    page = agent.page_with(lambda page: page.stalls(impact="blocking") >= 5)
    assert page.stalls(impact="harmless") >= 5 and page.stalls(impact="unknown") <= 5
    assert page.total(DETAIL) < 1.8


@HOST
@pytest.mark.alone
def test_skipped_probes_are_the_kernels_count_however_often_it_is_asked(machine):
    """A paced sender's timer interrupts the probes of another."""
    netns = machine.netns(300)
    netns.shell("ip link set lo gso_max_segs 1")
    agent = start_agent(machine, netns, "--detail", "always")
    flood = machine.start(*machine.plan(*(Conversation(
        f"set nodelay 1; {first}; repeat {count}; write 100000; end", "drain", quiet=1)
        for first, count in (("", 100), ("set pacing 8000000", 20))), netns=netns, jobs=2))
    while flood.status is None:
        agent.page()
    assert agent.page().total("nagleprobe_lost_events_total", reason="probe_skipped") == (
        skipped_runs(machine, agent.process.pid))


@pytest.mark.full
@pytest.mark.machines("host", "6.12/fentry", "6.12/kprobe")
@pytest.mark.alone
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
    time.sleep(0.8)
    text, page = agent.curl("/findings").stdout, agent.page()
    served, drawn = findings(read_records(text)), findings(replay("-", stdin=text.encode()))
    assert [each["stalls"] for each in served] == [each["stalls"] for each in drawn]
    assert sum(each["stalls"] for each in drawn) == page.stalls()
    assert page.stalls() > 1000  # more than the page has records for
    assert sum(each["stalled_us"] for each in drawn) / 1e6 == pytest.approx(page.total(STALLED),
                                                                            rel=0.001)
    shop = next(each for each in drawn if port_of(each["service"]) == talk.port)
    assert (shop["comm"], shop["cause"], shop["impact"]) == ("shop", "delayed_ack", "blocking")
    assert "TCP_NODELAY" in shop["fix"] and not re.search(r"\d B\b", report(
        "--explain", "-", stdin=text.encode()).stdout)
    assert not re.search(r'bytes"|"(ahead|reply|followed|idle|read)_us"|"held_writes"', text)
    assert all(each["time"].endswith(":00.000000Z")
               for each in of_type(read_records(text), "stall"))
    assert len(text) < 1.1e6
    assert not re.search(r'"(pid|pids|tid|exe|host|connection)"|"seq":[1-9]|127\.0\.0|cache', text)
    assert f':{log.steps(talk.port, "client")[0].client_port}"' not in text
    assert json.loads(text.splitlines()[-1])["type"] == "summary"
