"""The workloads, and the shell that runs them on one core of a namespace of their own."""
import csv
import dataclasses
import itertools
import json
import os
import shlex
import signal
import statistics
from typing import Callable

from harness import BUILD, TREE, two_writes

HOST_SLICES = 50


def redis_cost(output):
    return 1e9 / float(next(csv.DictReader(output.splitlines()))["rps"])


def iperf_cost(output):
    return 1e9 * 8 * 2**20 / json.loads(output)["end"]["sum_sent"]["bits_per_second"]


@dataclasses.dataclass(frozen=True)
class Workload:
    title: str
    unit: str
    command: str
    host_count: int
    guest_count: int
    cost: Callable = float  # from its output to nanoseconds for each unit
    server: str = ""
    as_throughput: bool = True

    @property
    def guest_units(self):
        """With the tenth that tests/bench/load runs first, to warm up."""
        return self.guest_count * (1 if self.server else 1.1)


def load(name):
    return f"{BUILD}/tests/bench/load {name} {{0}} {{1}}"


def python(name):
    return f"/usr/bin/python3 {TREE}/tests/bench/client.py {name} {{0}} {{1}}"


WORKLOADS = {
    "pingpong": Workload("Ping-pong", "round trip", load("pingpong"), 10000, 1000,
                         as_throughput=False),
    "nodelay": Workload("Ping-pong, TCP_NODELAY", "round trip", load("nodelay"), 10000, 1000,
                        as_throughput=False),
    "unix": Workload("Ping-pong, Unix socket", "round trip", load("unix"), 10000, 1000,
                     as_throughput=False),
    "redis": Workload("Redis", "request", "redis-benchmark -t set -c 20 --csv -n {}", 8000, 20000,
                      redis_cost, "redis-server --bind 127.0.0.1 --save '' --hz 1"),
    "stream": Workload("Small writes", "write", load("stream"), 200000, 20000),
    "churn": Workload("Churn", "connection", load("churn"), 1500, 300),
    # After those, as its control connection can give the agent a hint, and so begin a spell.
    "iperf3": Workload("iperf3", "MiB", "iperf3 -c 127.0.0.1 -i 0 -J -n {}M", 300, 200, iperf_cost,
                       "iperf3 -s -B 127.0.0.1 -i 0"),
    "python": Workload("Python", "request", python("healthy"), 10000, 1000, as_throughput=False),
    "pysoon": Workload("Python, soon after a stall", "request", python("soon"), 4000, 1000,
                       as_throughput=False),
    "pystall": Workload("Python, stalled", "pair of writes", python("stall"), 9, 9,
                        as_throughput=False),
}


class Runner:
    """Every workload and server descends from `process`, so that -p can name them all."""

    def __init__(self, machine, names):
        self.machine = machine
        self.netns = machine.netns()
        self._job = machine.path("job.sh")
        self._jobs = itertools.count()
        servers = [WORKLOADS[name].server for name in names if WORKLOADS[name].server]
        core = 0 if machine.is_guest else max(os.sched_getaffinity(0))
        # Until the kernel's random numbers are ready, each connection pays for making some.
        machine.shell("head -c1 /dev/random >/dev/null")
        # Sockets in TIME-WAIT would make each run of the churn slower than the last.
        self.process = machine.start(*self.netns.enter, "taskset", "-c", core, "sh", "-c", f"""
            echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets
            {"".join(f"{server} >/dev/null & " for server in servers)}
            until [ "$(ss -Hlt | wc -l)" -eq {len(servers)} ]; do sleep 0.1; done
            trap '. {self._job}' USR1
            echo ready
            sleep infinity &
            while :; do wait; done""")
        self.process.wait_for("^ready$")
        stalls = shlex.join(map(str, machine.plan(two_writes(30, quiet=1), netns=self.netns)))
        self.other = machine.start("sh", "-c", f"""
            stall() {{ {stalls}; echo stalled $((times += 1)); }}
            trap stall USR1
            sleep infinity &
            while :; do wait; done""")
        self._stalls = itertools.count(1)

    def stall(self):
        """Has `other`, which is otherwise idle, stall for a second."""
        self.other.signal(signal.SIGUSR1)
        self.other.wait_for(f"^stalled {next(self._stalls)}$")

    def _do(self, lines):
        done = f"done {next(self._jobs)}"
        self._job.write_text("".join(lines) + f"echo {done}\n")
        self.process.signal(signal.SIGUSR1)
        self.process.wait_for(f"^{done}$", timeout=900)

    def sample(self, names, seconds, pid):
        """Returns the mean cost of each, over a short, undisturbed run in each of these seconds.

        The work of `pid` comes in bursts, so its share of the whole time is added.
        """
        outputs = {name: [self.machine.path(name) for _ in range(seconds)] for name in names}
        count, cpu = 1000 if self.machine.is_guest else 10000, self.machine.path("cpu")
        # Within the job, as an idle guest's clock leaps ahead.
        note = f"cut -d' ' -f1 /proc/{pid}/schedstat >>{cpu}\n"
        self._do([note, *("sleep 1 & " + "".join(
            f"chrt -f 1 {WORKLOADS[name].command.format(count, 1)} >{outputs[name][second]}; "
            for name in names) + "wait $!\n" for second in range(seconds)), note])
        before, after = map(int, cpu.read_text().split())
        left = 1 - (after - before) / (seconds * 1e9)
        return {name: statistics.mean(WORKLOADS[name].cost(path.read_text()) for path in paths)
                / left for name, paths in outputs.items()}

    def run(self, names):
        """Returns the cost of each of these workloads."""
        outputs = {name: self.machine.path(name) for name in names}
        # The kernel frees a tracer's programs and maps for some time after it has gone.
        lines = [f"sleep {3 if self.machine.is_guest else 0.1}\n"]
        for name, output in outputs.items():
            workload = WORKLOADS[name]
            size = ((workload.guest_count, 1) if self.machine.is_guest
                    else (workload.host_count, HOST_SLICES))
            lines.append(f"{workload.command.format(*size)} >{output} || exit\n")
        self._do(lines)
        return {name: WORKLOADS[name].cost(output.read_text()) for name, output in outputs.items()}
