"""How a trace starts and ends: options, signals, errors, and what stays in the kernel."""
import shlex
import shutil
import signal

import pytest

from harness import Conversation, Log, corked, read_records, two_writes, wait_until
from harness.bpf import held_ids, loaded_ids

on_host = pytest.mark.machines("host")
WITHOUT_BTF = ["unshare", "--mount", "sh", "-c",
               'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh"]


def assert_one_error(process, status, *words):
    """Apart from the line that says what is traced, and argp's pointer to --help."""
    lines = [line for line in process.stderr.splitlines()
             if not line.startswith(("Tracing ", "Try "))]
    assert process.status == status, process
    assert len(lines) == 1, process
    assert all(str(word) in lines[0] for word in words), process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_hold_still_open_at_the_end_is_reported(machine, netns, number):
    talk = Conversation("write 4; write 8; sleep 20; pause", "drain", address=netns.mute_acks())
    trace = machine.trace("--netns", netns)
    workload = machine.start(*machine.plan(talk, netns=netns))
    workload.wait_for("^# paused")
    [stall] = trace.stop(number).stalls()
    assert "released_by" not in stall
    assert (stall["bytes"], stall["held_by"]) == (8, "nagle")
    assert stall["pid"] == Log(workload.stdout).pid(talk.port, "client")
    assert trace.summary["stalled_us"] == stall["held_us"] >= 20000


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["SIGINT", "SIGKILL"])
@pytest.mark.alone  # bpftool can't list links while another test makes one
def test_nothing_stays_loaded(machine, netns, number):
    trace = machine.trace("--netns", netns)
    ours = {kind: held_ids(machine, trace.process.pid, kind) for kind in ("prog", "map", "link")}
    assert ours["prog"] and ours["map"] and ours["prog"] <= loaded_ids(machine, "prog")
    trace.process.stop(number)
    for kind, ids in ours.items():
        wait_until(lambda: not ids & loaded_ids(machine, kind), f"each {kind} to go", timeout=30)


@pytest.mark.machines("host", "6.1/fentry", "arm64*")
def test_auto_takes_the_best_back_end_that_attaches(machine, netns):
    """Which that is on the host depends on the host."""
    done = machine.run(machine.nagleprobe, "--json", "--netns", netns, "-d", "10ms")
    possible = [machine.backend] if machine.is_guest else ["fentry", "kprobe", "tracepoint"]
    assert read_records(done.stdout)[0]["backend"] in possible


@pytest.mark.machines("6.1/fentry")
def test_named_back_end_never_falls_back(machine):
    done = machine.run(machine.nagleprobe, "--backend", "tracepoint", "-d", "10ms", check=False)
    assert_one_error(done, 1, "tracepoint")


@pytest.mark.full
@pytest.mark.machines("6.1/kprobe")
def test_btf_from_a_file(machine, netns):
    btf = machine.path("vmlinux.btf")
    machine.run("cp", "/sys/kernel/btf/vmlinux", btf)
    talk = two_writes(4)
    trace = machine.trace("--btf", btf, "--", *machine.plan(talk, netns=netns), prefix=WITHOUT_BTF)
    assert [stall["cause"] for stall in trace.finish().stalls()].count("delayed_ack") >= 2


@on_host
def test_min_sets_the_shortest_stall(machine, netns):
    talk = Conversation(f"{corked(11)}; set cork 1; write 12; read 1", "read 23; write 1")
    trace, _ = machine.trace_play(talk, netns=netns, options=["--min", "150ms"])
    assert [stall["bytes"] for stall in trace.stalls()] == [12]
    assert trace.summary["holds"] == 2


@on_host
def test_duration_ends_the_trace(machine, netns):
    trace = machine.trace("--netns", netns, "-d", "300ms").finish()
    assert trace.summary["duration_us"] >= 300000
    assert [trace.summary[key] for key in ("holds", "stalls", "stalled_us", "lost")] == [0] * 4


@on_host
@pytest.mark.parametrize("seconds, says", [(9, True), (0, False)])
def test_a_command_that_the_duration_ends_is_named(machine, seconds, says):
    done = machine.run(*machine.command("-d", "300ms", "--", "sleep", seconds))
    assert ("-d is over, so 'sleep' is being ended" in done.stderr) == says


@on_host
@pytest.mark.parametrize("client, status", [(corked(11), 3), ("write 11", 0)], ids=["one", "none"])
def test_fail_on_stall(machine, netns, client, status):
    plan = machine.plan(Conversation(client, "drain", quiet=1), netns=netns)
    done = machine.run(*machine.command("--fail-on-stall", "--", *plan), check=False)
    assert done.status == status


@on_host
@pytest.mark.parametrize("script, status", [("exit 42", 42), ("kill -TERM $$", 143)])
def test_command_passes_its_status_on(machine, script, status):
    assert machine.run(*machine.command("--", "sh", "-c", script), check=False).status == status


@on_host
@pytest.mark.parametrize("arguments, status, word", [
    (["--no-such-option"], 2, "--no-such-option"),
    (["--min", "fast"], 2, "fast"),
    (["--min", "5parsecs"], 2, "5parsecs"),
    (["--min", "-5ms"], 2, "-5ms"),
    (["-d", "99999999999999999999h"], 2, "99999999999999999999h"),
    (["-p", "1-2"], 2, "1-2"),
    (["--port", "65536"], 2, "65536"),
    (["--backend", "magic"], 2, "magic"),
    (["-p", "4194303"], 1, "4194303"),
    (["--cgroup", "/no/such/group"], 1, "/no/such/group"),
    (["--netns", "/no/such/netns"], 1, "/no/such/netns"),
    (["--netns", "/etc/passwd"], 1, "/etc/passwd"),
    (["--btf", "/etc/passwd"], 1, "/etc/passwd"),
    (["-o", "/no/such/folder/out"], 1, "/no/such/folder/out"),
    (["-o", "/dev/full"], 1, "No space left"),
    (["--json", "-o", "/dev/full"], 1, "No space left"),
    (["--", "/no/such/program"], 1, "/no/such/program"),
    (["--", "/etc/passwd"], 1, "/etc/passwd"),
], ids=lambda value: " ".join(value) if isinstance(value, list) else "")
def test_error(machine, netns, arguments, status, word):
    scope = [] if "--netns" in arguments else ["--netns", netns]
    done = machine.run(*machine.command(*scope, "-d", "1s", *arguments), check=False)
    assert_one_error(done, status, word)


@on_host
@pytest.mark.parametrize("command", ["/tmp", "/no/such/program", "OUTPUT"])
def test_a_run_that_does_not_start_leaves_the_output_alone(machine, command):
    path = machine.path("old.jsonl")
    path.write_text("kept")
    path.chmod(0o755)
    done = machine.run(*machine.command("-o", path, "--", path if command == "OUTPUT" else command),
                       check=False)
    assert done.status in (1, 2) and path.read_text() == "kept"


@on_host
def test_no_privilege(machine):
    program = shutil.copy(machine.nagleprobe, machine.path("nagleprobe"))
    done = machine.run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", program,
                       "--", "true", check=False)
    assert_one_error(done, 1, "sudo")


@on_host
def test_no_btf(machine):
    done = machine.run(*WITHOUT_BTF, machine.nagleprobe, "--", "true", check=False)
    assert_one_error(done, 1, "BTF", "--btf")


@on_host
def test_closed_pipe_ends_the_trace_quietly(machine, netns):
    command = shlex.join(map(str, machine.command("--json", "--netns", netns)))
    shell = machine.start("sh", "-c", f'{{ {command}; echo "status $?" >&2; }} | head -n 1')
    shell.wait_for('"start"')
    # One stall, and then silence: a hold that is cut by the trace's end may earn a warning.
    wait_until(lambda: machine.run("pgrep", "-P", shell.pid, "-x", "head", check=False).status,
               "head to close the pipe")
    machine.play(two_writes(2), netns=netns)
    shell.wait()
    assert machine.complaints(shell.stderr) == ["status 0"]
