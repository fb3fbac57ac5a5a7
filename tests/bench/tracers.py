"""What watches the workloads. On the host, each is confined to their namespace or processes."""
import contextlib
import pathlib

from harness import BUILD

TRACERS = {
    "empty": "empty hooks",
    "serve": "`serve`",
    "always": "`serve --detail always`",
    "trace": "whole-host trace",
    "other": "`-p` on another process, which has stalled",
    "explain": "`-p --explain` on the workload",
    "pid": "`-p --no-stack` on the workload",
    "stack": "`-p` on the workload",
    "rules": "ten rules of `fix`",
    "missed": "ten rules for another name",
    "tcpdump": "tcpdump",
    "bpftrace": "bpftrace",
}
RIVALS = ("tcpdump", "bpftrace")
# The last is that of both ends of tests/bench/load. Rules outlive their command, so a shell stays.
RULES = """for port in $(seq 7001 7010); do $0 fix --add --port $port --comm $1; done
    trap '$0 fix --undo all; exit 0' INT TERM; echo live; sleep 100000 & wait"""


def applies(name, machine):
    """The script is written for fentry, and tcpdump is the same whatever the back end."""
    if name in ("bpftrace", "rules", "missed"):
        return machine.backend == "fentry"
    return name != "tcpdump" or machine.backend != "kprobe"


def command(name, runner):
    """Returns the words that start it, and what it prints once it is live."""
    machine = runner.machine
    everything = [] if machine.is_guest else ["--netns", runner.netns]
    serve = machine.command(*everything, subcommand="serve")
    return {
        "empty": ([BUILD / "empty/nagleprobe", *serve[1:]], "serving"),
        "serve": (serve, "serving"),
        "always": ([*serve, "--detail", "always"], "serving"),
        "trace": (machine.command(*everything), "^Tracing"),
        "other": (machine.command("-p", runner.other.pid), "^Tracing"),
        "explain": (machine.command("-p", runner.process.pid, "--explain"), "^Tracing"),
        "pid": (machine.command("-p", runner.process.pid, "--no-stack"), "^Tracing"),
        "stack": (machine.command("-p", runner.process.pid), "^Tracing"),
        "rules": (["sh", "-ec", RULES, machine.nagleprobe, "load"], "^live"),
        "missed": (["sh", "-ec", RULES, machine.nagleprobe, "other"], "^live"),
        "tcpdump": (["tcpdump", "-i", "lo", "-s", 96, "-w", "/dev/null"], "listening on"),
        "bpftrace": (["bpftrace", "-B", "none", pathlib.Path(__file__).with_name("holds.bt")],
                     "^live"),
    }[name]


@contextlib.contextmanager
def watching(name, runner):
    words, live = command(name, runner)
    process = runner.machine.start(*runner.netns.enter, *words)
    process.wait_for(live, timeout=300)
    if name == "other":
        runner.stall()
        process.wait_for("delayed ACK")
    yield process
    assert process.status is None and process.stop() == 0, process
