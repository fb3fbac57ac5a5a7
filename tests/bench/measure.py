"""The measurements. In a guest the clock counts instructions, so each time there is a count."""
import collections
import dataclasses
import json
import re
import statistics
import subprocess
import sys
import time

from harness import Conversation, two_writes
from serving import Exporter, certain_stalls, storm
from tracers import watching
from workloads import WORKLOADS

STORM_SOCKETS = (100, 1000, 10000)
STARTS = 21
# Each with the seconds that the agent is given first: a stream's one spell lasts a minute.
NEIGHBOURS = {
    "a program that stalls": (two_writes(10**6, quiet=1, timeout=0), 3),
    "a harmless stream": (Conversation("repeat 1000000; write 50; sleep 2; end",
                                       "repeat 1000000; set quickack 0; read 50; end",
                                       quiet=1, timeout=0), 70)}
URL = "http://127.0.0.1:9940"


@dataclasses.dataclass
class Overhead:
    bare: dict = dataclasses.field(default_factory=lambda: collections.defaultdict(list))
    # By tracer and workload: its cost over that of the bare runs just before and after it.
    ratios: dict = dataclasses.field(default_factory=lambda: collections.defaultdict(list))


@dataclasses.dataclass
class Storm:
    sockets: int
    stalls: int
    lost: int
    missed: int
    agent: float  # for each stall, as is the next
    probes: float


def say(text):
    print(text, file=sys.stderr, flush=True)


def overhead(runner, plan, rounds):
    """`plan` gives the workloads to run under each tracer."""
    result = Overhead()
    turns = list(plan.items()) * rounds

    def run_bare(nearby):
        costs = runner.run(dict.fromkeys(name for _, names in nearby for name in names))
        for name, cost in costs.items():
            result.bare[name].append(cost)
        return costs

    runner.run(dict.fromkeys(name for names in plan.values() for name in names))
    before = run_bare(turns[:1])
    for turn, (tracer, names) in enumerate(turns):
        with watching(tracer, runner):
            costs = runner.run(names)
        after = run_bare(turns[turn:turn + 2])
        for name in names:
            result.ratios[tracer, name].append(2 * costs[name] / (before[name] + after[name]))
        say(f"{runner.machine} {tracer}: "
            + ", ".join(f"{name} {result.ratios[tracer, name][-1]:.3f}" for name in names))
        before = after
    return result


def minute(runner, neighbour, names=("pingpong", "redis")):
    """Beside one of NEIGHBOURS: each cost over bare, and the seconds of detail."""
    def sample(pid):
        """One after the other, or a socket inherits the recent timer of one that Redis closed."""
        return {name: runner.sample([name], 8, pid)[name] for name in names}

    machine = runner.machine
    talk, settle_s = NEIGHBOURS[neighbour]
    # Above the measured runs, which would otherwise keep it from answering on the only processor.
    player = machine.start("chrt", "--fifo", "2", *machine.plan(talk, netns=runner.netns))
    runner.run(names)
    bare = sample(runner.netns.pid)
    with watching("serve", runner) as process:
        machine.run("sleep", settle_s, timeout=900)
        costs = sample(process.pid)
        page = Exporter(machine, process, URL, runner.netns.enter).page()
    player.kill_group()
    result = {name: costs[name] / bare[name] for name in names}
    say(f"{machine} beside {neighbour}: {result}, "
        f"{page.total('nagleprobe_detail_seconds_total'):.0f} s of detail")
    return result


def footprint(runner):
    """Of the idle agent: resident bytes, and those of its maps."""
    with watching("serve", runner) as process:
        text = runner.machine.shell(f"cd /proc/{process.pid}; cat status; grep -l map_id fdinfo/* "
                                    "| xargs cat").stdout
    return (1024 * int(re.search(r"VmRSS:\s+(\d+)", text)[1]),
            sum(map(int, re.findall(r"memlock:\s+(\d+)", text))))


def program_counts(machine):
    programs = json.loads(machine.run("bpftool", "-j", "prog", "show").stdout)
    return {program["name"]: (program.get("run_cnt", 0), program.get("run_time_ns", 0))
            for program in programs if "name" in program}


def profile(runner, name):
    """Each BPF program's runs for each unit of work, and its instructions for each run."""
    before = program_counts(runner.machine)
    runner.run([name])
    result = {}
    for program, counts in program_counts(runner.machine).items():
        runs, instructions = (now - then for now, then in zip(counts, before.get(program, (0, 0))))
        if runs / WORKLOADS[name].guest_units >= 0.05:
            result[program] = (runs / WORKLOADS[name].guest_units, instructions / runs)
    say(f"{runner.machine} {name}: {result}")
    return result


def cpu_used(machine, pid):
    """By the agent, and by its BPF programs where the kernel keeps that count."""
    text = machine.shell(f"cat /proc/{pid}/schedstat; cat /proc/{pid}/fdinfo/* || true").stdout
    return int(text.split()[0]), sum(map(int, re.findall(r"run_time_ns:\s+(\d+)", text)))


def one_storm(runner, agent, sockets):
    machine = runner.machine
    talk = storm(sockets, 1 if machine.is_guest else 10)
    page, before = agent.page(), cpu_used(machine, agent.process.pid)
    log = machine.play(talk, netns=runner.netns, timeout=300)
    # A stall is reported once the peer's side of it has had time to come.
    machine.run("sleep", 2)
    after, lost = cpu_used(machine, agent.process.pid), page.total("nagleprobe_lost_events_total")
    page = agent.page()
    stalls = int(page.stalls(port=talk.port))
    lost = page.total("nagleprobe_lost_events_total") - lost
    result = Storm(sockets, stalls, int(lost), max(certain_stalls(log, talk.port) - stalls, 0),
                   *((b - a) / stalls for a, b in zip(before, after)))
    say(f"{machine} {result}")
    return result


def count_program_time(machine):
    """Only a guest is made to keep that count."""
    if machine.is_guest:
        machine.shell("echo 1 >/proc/sys/kernel/bpf_stats_enabled")


def profiles(runner, plan):
    """By tracer and workload."""
    count_program_time(runner.machine)
    result = {}
    for tracer, names in plan.items():
        with watching(tracer, runner):
            result.update({(tracer, name): profile(runner, name) for name in names})
    return result


def storms(runner):
    count_program_time(runner.machine)
    with watching("serve", runner) as process:
        agent = Exporter(runner.machine, process, URL, runner.netns.enter)
        return [one_storm(runner, agent, sockets) for sockets in STORM_SOCKETS]


def one_start_ms(words):
    began = time.monotonic()
    with subprocess.Popen(map(str, words), stdout=subprocess.PIPE) as process:
        assert b'"start"' in process.stdout.readline()
        took = (time.monotonic() - began) * 1000
        process.terminate()
        process.communicate()
    return took


def start_ms(runner, released):
    """From exec to the `start` record: this program's, and by turns with it the released one's."""
    ours, *words = runner.machine.command("--netns", runner.netns, "--json")
    turns = [[one_start_ms([program, *words]) for program in (ours, released) if program]
             for _ in range(STARTS)]
    return [statistics.median(times) for times in zip(*turns)]
