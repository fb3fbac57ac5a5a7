"""Measures what tracing costs, and prints Markdown. docs/performance.md has the method."""
import argparse
import os
import pathlib
import sys
import tempfile

import measure
import tables
from harness import Machine
from harness.guest import KERNELS, Guest
from harness.system import Host
from tracers import TRACERS, applies
from workloads import WORKLOADS, Runner

MACHINES = ["host/tracepoint", "6.12/fentry", "6.12/kprobe"]
COUNT_INSTRUCTIONS = ["-icount", "shift=0,sleep=off", "-smp", "1"]
# These take long under emulation, so by default only the tracers with a target get them there.
HEAVY = {"redis", "iperf3"}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, choices in (("--machine", [*MACHINES, "6.12/tracepoint"]), ("--tracer", TRACERS),
                          ("--workload", [*WORKLOADS, "storm", "start"])):
        parser.add_argument(flag[1:3], flag, nargs="+", choices=choices, help="only these")
    parser.add_argument("-r", "--rounds", type=int, default=7, help="paired runs for wall time")
    parser.add_argument("-o", "--output", type=pathlib.Path, help="also write the tables here")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    return arguments


def plan_for(machine, arguments):
    plan = {}
    for tracer in arguments.tracer or TRACERS:
        names = [name for name in arguments.workload or WORKLOADS if name in WORKLOADS]
        if machine.is_guest and not arguments.workload and tracer != "serve":
            names = [name for name in names if name not in HEAVY]
        if names and applies(tracer, machine):
            plan[tracer] = names
    return plan


def run_on(machine, arguments):
    plan = plan_for(machine, arguments)
    extras = arguments.workload or ([] if arguments.tracer or machine.backend == "kprobe"
                                    else ["storm", "start"])
    runner = Runner(machine, {name for names in plan.values() for name in names})
    results = tables.Results(machine.run("uname", "-r").stdout.strip())
    if plan:
        results.overhead = measure.overhead(runner, plan,
                                            1 if machine.is_guest else arguments.rounds)
    if "storm" in extras:
        results.storms = measure.storms(runner)
    if "start" in extras and not machine.is_guest:
        results.start_ms = measure.start_ms(runner)
    return results


def boot_and_run(name, arguments):
    """A guest never idles under -icount, so none is left running while the host is timed."""
    kernel = name.split("/")[0]
    with tempfile.TemporaryDirectory(prefix="nagleprobe-bench-") as parent:
        folder = pathlib.Path(parent) / kernel
        system = (Host(folder) if kernel == "host"
                  else Guest(folder, KERNELS[kernel], COUNT_INSTRUCTIONS))
        try:
            return run_on(Machine(name, system), arguments)
        finally:
            system.close()


def main():
    arguments = parse_arguments()
    if os.geteuid() != 0:
        sys.exit("bench: tracing needs root; run `make bench`, or this under sudo")
    text = tables.report({name: boot_and_run(name, arguments)
                          for name in arguments.machine or MACHINES})
    print(text, end="")
    if arguments.output:
        arguments.output.write_text(text)


if __name__ == "__main__":
    main()
