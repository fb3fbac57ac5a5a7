"""Measures what tracing costs, and prints Markdown. docs/dev/benchmark.md has the method."""
import argparse
import concurrent.futures
import os
import pathlib
import sys
import tempfile

import captures
import measure
import shares
import tables
from harness import Machine
from harness.guest import KERNELS, Guest
from harness.system import Host
from tracers import RIVALS, TRACERS, applies
from workloads import WORKLOADS, Runner

COUNT_INSTRUCTIONS = ["-icount", "shift=0,sleep=off", "-smp", "1"]
EXTRAS = ["minute", "stalls", "shares", "footprint", "storm", "start", "profile", "captures"]
# What each machine runs unless told otherwise. Emulation is slow, so the guests share the work.
MACHINES = {
    "host/tracepoint": [*WORKLOADS, "minute", "footprint", "storm", "start", "shares",
                        "captures"],
    "6.12/fentry": [*WORKLOADS, "minute", "footprint", "storm", "profile"],
    "6.12/tracepoint": [*WORKLOADS, "minute", "profile"],
    "6.12/kprobe": ["pingpong", "nodelay", "unix", "redis", "iperf3", "stream", "minute"],
}
PYTHON, STACK_TRACERS = {"python", "pysoon", "pystall"}, {"pid", "stack"}
PINGPONG = {"pingpong", "nodelay"}
PAIRS = {("rules", "churn"), ("missed", "churn"), ("other", "unix")}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, choices in (("--machine", MACHINES), ("--tracer", TRACERS),
                          ("--workload", [*WORKLOADS, *EXTRAS])):
        parser.add_argument(flag[1:3], flag, nargs="+", choices=choices, help="only these")
    parser.add_argument("-r", "--rounds", type=int, default=7, help="paired runs for wall time")
    parser.add_argument("-o", "--output", type=pathlib.Path, help="also write the tables here")
    parser.add_argument("--released", type=pathlib.Path,
                        help="an earlier release's program, to compare the start with")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    return arguments


def plan_for(machine, arguments, names):
    plan = {}
    for tracer in arguments.tracer or TRACERS:
        brief = machine.is_guest and not arguments.workload and tracer not in ("empty", "serve")
        wanted = [name for name in names
                  if name in PINGPONG or not brief or (tracer, name) in PAIRS]
        if not arguments.workload:
            wanted = [name for name in (names if tracer in STACK_TRACERS else wanted)
                      if (name in PYTHON) == (tracer in STACK_TRACERS) or name == "pingpong"]
        if wanted and applies(tracer, machine):
            plan[tracer] = wanted
    return plan


def profile_plan(arguments, names):
    if arguments.tracer:
        return {tracer: names for tracer in arguments.tracer if tracer not in RIVALS}
    return {"empty": names[:1], "always": names[:1],
            "serve": [name for name in names if name not in PYTHON], "other": names[:1],
            "stack": [name for name in names if name in ("pingpong", "pysoon")],
            "explain": names[:1]}


def run_on(machine, arguments):
    asked = arguments.workload or MACHINES[machine.name]
    names = [name for name in asked if name in WORKLOADS]
    extras = asked if arguments.workload or not arguments.tracer else []
    profiled = (names or list(WORKLOADS)) if "profile" in extras and machine.is_guest else []
    runner = Runner(machine, {*profiled, *names, *["redis"] * ("minute" in extras)})
    results = tables.Results(machine.run("uname", "-r").stdout.strip())
    if plan := plan_for(machine, arguments, names):
        rounds = 1 if machine.is_guest else arguments.rounds
        results.overhead = measure.overhead(runner, plan, rounds)
    if "minute" in extras:
        results.minute = {name: measure.minute(runner, name) for name in measure.NEIGHBOURS}
    elif "stalls" in extras:
        neighbour = next(iter(measure.NEIGHBOURS))
        results.minute = {neighbour: measure.minute(runner, neighbour, ["pingpong"])}
    if "shares" in extras and not machine.is_guest:
        results.shares = shares.measure(machine)
    if "footprint" in extras:
        results.footprint = measure.footprint(runner)
    if profiled:
        results.profiles = measure.profiles(runner, profile_plan(arguments, profiled))
    if "storm" in extras:
        results.storms = measure.storms(runner)
    if "start" in extras and not machine.is_guest:
        results.start_ms = measure.start_ms(runner, arguments.released)
    if "captures" in extras and not machine.is_guest:
        results.captures = captures.measure()
    return results


def boot_and_run(name, arguments):
    kernel = name.split("/")[0]
    with tempfile.TemporaryDirectory(prefix="nagleprobe-bench-") as parent:
        folder = pathlib.Path(parent) / kernel
        system = (Host(folder) if kernel == "host"
                  else Guest(folder, KERNELS[kernel], COUNT_INSTRUCTIONS))
        try:
            return run_on(Machine(name, system), arguments)
        finally:
            system.close()


def run_all(arguments):
    """The host is timed alone. A count does not depend on what else runs, so guests overlap."""
    names = arguments.machine or MACHINES
    results = {name: boot_and_run(name, arguments) for name in names if name == tables.HOST}
    guests = [name for name in names if name != tables.HOST]
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        results.update(zip(guests, pool.map(lambda name: boot_and_run(name, arguments), guests)))
    return results


def main():
    arguments = parse_arguments()
    if os.geteuid() != 0:
        sys.exit("bench: tracing needs root; run `make bench`, or this under sudo")
    text = tables.report(run_all(arguments))
    print(text, end="")
    if arguments.output:
        arguments.output.write_text(text)


if __name__ == "__main__":
    main()
