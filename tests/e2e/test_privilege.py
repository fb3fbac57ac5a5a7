"""Least privilege, containers, and acting for the user who ran sudo."""
import os
import pathlib
import re
import shutil
import signal

import pytest

from harness import TREE, Log, read_records, two_writes
from harness.users import NOBODY, as_nobody, public_copy

BITS = {"dac_read_search": 2, "sys_ptrace": 19, "checkpoint_restore": 40}
INVOKER = 4242
SUDO = {"SUDO_UID": str(INVOKER), "SUDO_GID": str(INVOKER), "SUDO_USER": "invoker"}
HOST = pytest.mark.machines("host")


def mask(*names):
    return sum(1 << BITS[name] for name in names)


def fields_of(status):
    return dict(re.findall(r"^(\w+):\s*(.*)$", status, re.M))


def capabilities_of(status):
    fields = fields_of(status)
    return {name: int(fields[f"Cap{name}"], 16) for name in ("Prm", "Eff", "Inh", "Amb")}


@pytest.fixture
def upstream_perf_events(machine):
    """Debian's level, 3, reserves kprobes for CAP_SYS_ADMIN. Only a guest's is ever changed."""
    setting = "/proc/sys/kernel/perf_event_paranoid"
    lowers = machine.is_guest and machine.backend == "kprobe"
    before = machine.shell(f"cat {setting}; echo 2 >{setting}").stdout if lowers else ""
    yield
    if lowers:
        machine.shell(f"echo {int(before)} >{setting}")


@pytest.mark.machines("host", "6.12/fentry", "6.1/kprobe")
def test_bpf_and_perfmon_are_enough_and_are_given_up(machine, netns, upstream_perf_events):
    talk = two_writes(5)
    tracer = machine.start(*netns.enter, *as_nobody("bpf", "perfmon"), public_copy(machine),
                           "--backend", machine.backend, "--json", "--netns", "/proc/self/ns/net")
    tracer.wait_for('"start"')
    status = machine.run("cat", f"/proc/{tracer.pid}/status").stdout
    log = machine.play(talk, netns=netns)
    assert tracer.stop() == 0, tracer
    summary = read_records(tracer.stdout)[-1]
    assert summary["stalls"] >= log.slow_rounds(talk.port) - 1 > 0
    assert "not permitted" not in tracer.stderr
    assert set(capabilities_of(status).values()) == {0}


@HOST
@pytest.mark.parametrize("arguments, kept", [
    ([], []), (["--stack"], ["dac_read_search", "sys_ptrace", "checkpoint_restore"])])
def test_root_keeps_only_what_the_options_need(machine, netns, arguments, kept):
    with machine.trace("--netns", netns, *arguments) as trace:
        status = machine.run("cat", f"/proc/{trace.process.pid}/status").stdout
    assert capabilities_of(status) == {"Prm": mask(*kept), "Eff": mask(*kept), "Inh": 0, "Amb": 0}
    assert fields_of(status)["NoNewPrivs"] == "1"


@HOST
def test_command_inherits_no_capability(machine):
    run = machine.run(*as_nobody("bpf", "perfmon"), public_copy(machine), "--",
                      "cat", "/proc/self/status")
    assert set(capabilities_of(run.stdout).values()) == {0}


def test_inside_a_container(machine, upstream_perf_events):
    talk = two_writes(5)
    container = ["unshare", "--mount", "--pid", "--net", "--fork", "--mount-proc", "sh", "-ec",
                 "ulimit -l 65536; " * (machine.kernel == "5.10")  # as its error message says
                 + 'ip link set lo up; exec setpriv --bounding-set=-all,+bpf,+perfmon "$@"', "sh"]
    trace = machine.trace("--", *machine.plan(talk), prefix=container).finish()
    log = Log(trace.process.stdout)
    assert {stall["pid"] for stall in trace.stalls()} == {log.pid(talk.port, "client")}
    assert log.pid(talk.port, "client") < 20


UNDER_A_SHELL = ["unshare", "--pid", "--kill-child", "--mount-proc",
                 "sh", "-c", '"$@" & wait', "sh"]


@pytest.mark.core
@pytest.mark.machines("6.1/fentry", "6.12/fentry")
@pytest.mark.full
def test_container_that_ends_around_a_trace_leaves_the_kernel_well(machine):
    container = machine.start(*UNDER_A_SHELL, machine.nagleprobe, "--json")
    container.wait_for('"start"')
    assert read_records(container.stdout)[0]["backend"] == (
        "kprobe" if machine.kernel == "6.1" else "fentry")
    container.stop(signal.SIGKILL)
    assert machine.trace("--", "true").finish().summary


@pytest.mark.machines("6.1/fentry")
@pytest.mark.full
def test_fentry_by_name_warns_where_it_could_hang_the_kernel(machine):
    assert "can hang" in machine.run(*UNDER_A_SHELL, *machine.command("-d", "1ms")).stderr
    assert "can hang" not in machine.run(*UNDER_A_SHELL[:4], *machine.command("-d", "1ms")).stderr


@pytest.mark.machines("6.12/fentry")
@pytest.mark.full
def test_under_real_sudo_the_output_and_the_command_are_the_invokers(machine):
    machine.shell(f"""
        echo invoker:x:{INVOKER}:{INVOKER}::/home/invoker:/bin/sh >>/etc/passwd
        echo invoker:*:::::::  >>/etc/shadow
        printf '%s\\n' invoker:x:{INVOKER}: crew:x:4243:invoker >>/etc/group
        printf '%s\\n' 'Defaults !fqdn' 'invoker ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers""")
    run = machine.run("setpriv", f"--reuid={INVOKER}", f"--regid={INVOKER}", "--init-groups",
                      "sudo", "-n", *machine.command("-o", "/tmp/sudo.txt"), "--", "sh", "-c",
                      "echo $HOME $USER $LOGNAME; cat /proc/self/status")
    assert run.stdout.startswith("/home/invoker invoker invoker\n")
    fields = fields_of(run.stdout)
    assert fields["Uid"].split() == fields["Gid"].split() == [str(INVOKER)] * 4
    assert fields["Groups"].split() == [str(INVOKER), "4243"]
    assert set(capabilities_of(run.stdout).values()) == {0}
    assert machine.run("stat", "-c", "%u:%g", "/tmp/sudo.txt").stdout == f"{INVOKER}:{INVOKER}\n"


@HOST
def test_an_invoker_with_no_account_gets_nothing_of_roots(machine):
    run = machine.run(*machine.command("-o", "/dev/null", "--", "sh", "-c",
                                       'echo "${HOME-none} $USER $(id -u) $(id -G)"'), env=SUDO)
    assert run.stdout == f"none invoker {INVOKER} {INVOKER}\n"


@HOST
def test_the_invokers_command_is_stopped_with_the_trace(machine):
    run = machine.run(*machine.command("-d", "500ms", "--", "sh", "-c",
                                       "echo pid $$; exec sleep 100"), env=SUDO, timeout=30)
    assert not os.path.exists("/proc/" + re.search(r"^pid (\d+)", run.stdout, re.M)[1])


@pytest.fixture
def shared(machine):
    """A folder like /tmp, beside a folder with a file that must not be overwritten."""
    folder = machine.path("files")
    (folder / "private").mkdir(parents=True)
    (folder / "private/precious").write_text("kept")
    (folder / "shared").mkdir()
    (folder / "shared").chmod(0o1777)
    return folder / "shared"


def write_to(machine, path):
    return machine.run(*machine.command("-o", path, "--", "true"), env=SUDO, check=False,
                       timeout=30)


@HOST
@pytest.mark.parametrize("make, output", [
    ("ln -s ../private/precious out", "out"),
    ("ln -s ../private/new out", "out"),
    ("ln -s ../private folder", "folder/precious"),
    ("mkdir own; ln -s ../../private/precious own/out", "own/out"),
    ("mkfifo out", "out"),
    ("touch out", "out")])
def test_what_another_user_planted_is_refused(machine, shared, make, output):
    machine.shell(f"cd {shared}; {make}; chown -hR {NOBODY} *")
    run = write_to(machine, shared / output)
    assert run.status == 1
    [message] = run.stderr.splitlines()
    assert "another user" in message
    assert [file.read_text() for file in (shared.parent / "private").iterdir()] == ["kept"]


@HOST
def test_the_invokers_own_link_is_followed_and_an_existing_file_keeps_its_owner(machine, shared):
    precious = shared.parent / "private/precious"
    (shared / "out").symlink_to(precious)
    os.lchown(shared / "out", INVOKER, INVOKER)
    assert write_to(machine, shared / "out").status == 0
    assert "kept" not in precious.read_text()
    assert precious.stat().st_uid == 0


@pytest.mark.machines("host")
def test_without_root_the_error_points_to_a_recipe_that_works(machine):
    program = pathlib.Path(public_copy(machine))
    error = machine.run(*as_nobody(), program, "--", "true", check=False).stderr
    recipe = re.search(r"## Without root.*?```sh(.*?)```", (TREE / "docs/captures.md").read_text(),
                       re.S)[1]
    assert re.search("'(unshare .*?)'", error)[1] in recipe
    talk = two_writes(6)
    words = [shutil.copy(each, program.parent) for each in machine.plan(talk)[:2]]
    program.with_name("test").write_text(f"#!/bin/sh\n{' '.join(words)} all 1 >log")
    for path in program.parent, program.with_name("test"):
        path.chmod(0o777)
    text = machine.run(*as_nobody(), "sh", "-c",
                       f"cd {program.parent}; PATH=.:$PATH; {recipe}").stdout
    assert f": {Log(program.with_name('log').read_text()).slow_rounds(talk.port)} stalls" in text


@pytest.mark.full
@pytest.mark.machines("5.10/fentry")
def test_a_kernel_that_gives_no_stacks_is_traced_all_the_same(machine, netns):
    trace, log = machine.trace_play(two_writes(5), netns=netns)
    assert trace.stalls() and trace.process.stderr.count("5.15") == 1
