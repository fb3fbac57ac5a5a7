"""The results as Markdown."""
import dataclasses
import os
import pathlib
import re
import statistics

from tracers import RIVALS, TRACERS
from workloads import WORKLOADS

HOST = "host/tracepoint"
COLUMNS = {HOST: "Wall time, tracepoint", "6.12/tracepoint": "Instructions, tracepoint",
           "6.12/fentry": "Instructions, fentry", "6.12/kprobe": "Instructions, kprobe"}
# Tracer, workload, and the most time or the least throughput that it may have against bare.
TARGETS = [("serve", "pingpong", 1.009), ("serve", "nodelay", 1.009), ("serve", "redis", 0.99),
           ("serve", "iperf3", 0.99), ("serve", "stream", 0.99), ("serve", "churn", 0.95),
           ("always", "pingpong", 1.11), ("stack", "pingpong", 1.085),
           ("other", "pingpong", 1.05), ("other", "unix", 1.06),
           ("explain", "pingpong", "tcpdump"),
           ("rules", "pingpong", 1.001), ("rules", "churn", 0.953), ("missed", "churn", 0.971)]
MINUTE_TARGETS = [("a harmless stream", "pingpong", 1.009),
                  ("a program that stalls", "pingpong", 1.015),
                  ("a program that stalls", "redis", 0.97)]
FOOTPRINT_MB = (15, 8)
STORM_TARGET = 1.5
STACK_TARGETS = (1.01, 1.08)
STALL_TARGET_US = 200
START_TARGET = 0.55
SHARE_TARGET = 0.05
WITH_FENTRY = {1.085: 1.11}


@dataclasses.dataclass
class Results:
    kernel: str = ""
    overhead: object = None
    profiles: dict = None
    storms: list = ()
    start_ms: list = ()
    shares: dict = None
    minute: dict = None
    captures: list = ()
    footprint: tuple = ()

    def ratios(self, tracer, name):
        ratios = self.overhead.ratios.get((tracer, name), []) if self.overhead else []
        return [1 / ratio if WORKLOADS[name].as_throughput else ratio for ratio in ratios]


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def figure(ratios):
    if len(ratios) < 3:
        return f"{statistics.median(ratios):.3f}" if ratios else ""
    low, median, high = statistics.quantiles(ratios, method="inclusive")
    return f"{median:.3f} ±{(high - low) / 2:.3f}"


def judged(text, met):
    return text if met else f"{text}, **missed**"


def ratio_cell(results, tracer, name, target):
    ratios = results.ratios(tracer, name)
    rival = results.ratios(target, name) if target in TRACERS else [target]
    if not ratios or not rival:
        return figure(ratios)
    value, limit = statistics.median(ratios), statistics.median(rival)
    text = figure(ratios) + (f" against {limit:.3f}" if target in TRACERS else "")
    return judged(text, value >= limit if WORKLOADS[name].as_throughput else value <= limit)


def storm_cell(results):
    if not results.storms:
        return ""
    small, *_, large = (storm.agent + storm.probes for storm in results.storms)
    missed = sum(storm.missed for storm in results.storms)
    return judged(f"{large / small:.2f}, {missed} missed",
                  large <= STORM_TARGET * small and not missed)


def minute_cell(results, neighbour, name, target):
    if name not in (results.minute or {}).get(neighbour, ()):
        return ""
    ratio = results.minute[neighbour][name] ** (-1 if WORKLOADS[name].as_throughput else 1)
    return judged(f"{ratio:.3f}", ratio >= target if target < 1 else ratio <= target)


def footprint_cell(results):
    sizes = [size / 1e6 for size in results.footprint]
    return judged(" and ".join(f"{size:.1f}" for size in sizes),
                  all(size <= most for size, most in zip(sizes, FOOTPRINT_MB)))


def start_cell(ms=0, released_ms=0):
    if not released_ms:
        return f"{ms:.0f} ms" if ms else ""
    return judged(f"{ms:.0f} ms, {ms / released_ms:.2f}", ms / released_ms <= START_TARGET)


def stack_cells(results):
    """What stacks add to a healthy request, long and soon after a stall, and to a stall."""
    names = "python", "pysoon", "pystall"
    if not all(results.ratios(tracer, name) for tracer in ("pid", "stack") for name in names):
        return "", "", ""
    plain, stack = ([statistics.median(results.ratios(tracer, name)) for name in names]
                    for tracer in ("pid", "stack"))
    added_us = (stack[2] - plain[2]) * statistics.median(results.overhead.bare["pystall"]) / 1000
    return (*(judged(f"{stack[i] / plain[i]:.3f}", stack[i] / plain[i] <= STACK_TARGETS[i])
              for i in (0, 1)), judged(f"{added_us:.1f}", added_us < STALL_TARGET_US))


def targets(by_machine):
    columns = [by_machine.get(machine, Results()) for machine in COLUMNS]
    rows = []
    for tracer, name, target in TARGETS:
        workload = WORKLOADS[name]
        bound = ("less than" if target in TRACERS else
                 "throughput at least" if workload.as_throughput else "time at most")
        rows.append([f"{workload.title}: {TRACERS[tracer]}",
                     f"{bound} {target}" + (f"; {WITH_FENTRY[target]} with fentry"
                                            if target in WITH_FENTRY else ""),
                     *(ratio_cell(results, tracer, name, WITH_FENTRY.get(target, target)
                                  if "fentry" in machine else target)
                       for machine, results in zip(COLUMNS, columns))])
    for rival in RIVALS:
        rows.append([f"Ping-pong: {rival}", "",
                     *(figure(results.ratios(rival, "pingpong")) for results in columns)])
    for name, share in (columns[0].shares or {}).items():
        rows.append([f"The agent's share of time with detailed hooks, beside {name}",
                     f"under {SHARE_TARGET}", judged(f"{share:.2f}", share < SHARE_TARGET), "", "",
                     ""])
    for neighbour, name, target in MINUTE_TARGETS:
        rows.append([f"{WORKLOADS[name].title} beside {neighbour}: `serve`",
                     f"{'throughput at least' if target < 1 else 'time at most'} {target}",
                     *(minute_cell(results, neighbour, name, target) for results in columns)])
    rows.append(["Resident memory and maps of the idle agent, MB",
                 "at most {} and {}".format(*FOOTPRINT_MB), *map(footprint_cell, columns)])
    rows.append(["CPU for each stall, 10,000 sockets against 100",
                 f"at most {STORM_TARGET}, all counted", *map(storm_cell, columns)])
    healthy, soon, stalled = zip(*map(stack_cells, columns))
    rows.append(["Python, healthy: `-p` over `--no-stack`", f"at most {STACK_TARGETS[0]}",
                 *healthy])
    rows.append(["The same, within 4,096 writes of a stall", f"at most {STACK_TARGETS[1]}", *soon])
    rows.append(["Python, each stall: µs or thousands of instructions that stacks add",
                 f"under {STALL_TARGET_US}", *stalled])
    rows.append(["From start to probes live", f"at most {START_TARGET} of the released main's",
                 start_cell(*columns[0].start_ms), "", "", ""])
    return table(["Measure", "Target", *COLUMNS.values()], [row for row in rows if any(row[2:])])


def overhead_table(results, unit):
    names = [name for name in WORKLOADS if name in results.overhead.bare]
    heads = [WORKLOADS[name].title + (" (rate)" if WORKLOADS[name].as_throughput else " (time)")
             for name in names]
    bare = [f"{statistics.median(results.overhead.bare[name]):,.0f} per {WORKLOADS[name].unit}"
            for name in names]
    rows = [[title, *(figure(results.ratios(tracer, name)) for name in names)]
            for tracer, title in TRACERS.items()]
    return table(["", *heads], [[f"bare, {unit}", *bare], *(row for row in rows if any(row[1:]))])


def storm_table(results, unit):
    return table(["Sockets", "Stalls", "Missed", "`lost`", f"Agent, {unit} per stall",
                  "Probes, the same"],
                 [[f"{storm.sockets:,}", f"{storm.stalls:,}", storm.missed, storm.lost,
                   f"{storm.agent:,.0f}",
                   f"{storm.probes:,.0f}" if storm.probes else "not measured"]
                  for storm in results.storms])


def profile_table(results):
    programs = sorted({program for profile in results.profiles.values() for program in profile})
    return table(["Runs × instructions", *(f"`{program}`" for program in programs)],
                 [[f"{WORKLOADS[name].title}, per {WORKLOADS[name].unit}: {TRACERS[tracer]}",
                   *("{:.1f} × {:.0f}".format(*profile[program]) if program in profile else ""
                     for program in programs)]
                  for (tracer, name), profile in results.profiles.items()])


def hardware():
    model = re.search(r"model name\s*: (.*)", pathlib.Path("/proc/cpuinfo").read_text())
    return f"Measured on {os.cpu_count()} cores of {model[1] if model else os.uname().machine}.\n"


def report(by_machine):
    parts = [hardware(), targets(by_machine)]
    for machine, results in by_machine.items():
        kind, unit = ("Wall time", "ns") if machine == HOST else ("Instructions", "instructions")
        parts.append(f"### {kind}: {machine.split('/')[1]} on Linux {results.kernel}\n")
        if results.overhead:
            parts.append(overhead_table(results, unit))
        if results.profiles:
            parts.append(profile_table(results))
        if results.storms:
            parts.append(storm_table(results, unit))
        if results.captures:
            parts.append(table(["Capture", "`report`", "tcptrace"], results.captures))
    return "\n".join(parts)
