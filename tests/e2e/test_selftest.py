"""demo and doctor."""
import re

import pytest

from harness.demo import assert_demo_output
from harness.users import as_nobody, public_copy

HOST = pytest.mark.machines("host")
ATTACHING = {"arm64-6.1": ["kprobe"], "6.12": ["fentry", "kprobe", "tracepoint"]}


def checks_of(run):
    """Each check's grade and text, by its name."""
    found = re.findall(r"^(ok|note|FAIL) +(\S.*?)  +(.*(?:\n {20}.*)*)", run.stdout, re.M)
    return {name: (grade, " ".join(text.split())) for grade, name, text in found}


@pytest.mark.alone
def test_demo(machine):
    """No witness can join its namespace in time, so only a guest is held to losing no hold."""
    run = machine.run(*machine.command(subcommand="demo"))
    assert_demo_output(run.stdout)
    assert machine.backend in run.stdout and "Cured" in run.stdout
    assert max(map(len, run.stdout.splitlines())) <= 100
    assert not [line for line in run.stderr.splitlines()
                if machine.is_guest or "could not be followed" not in line]


@HOST
@pytest.mark.alone
@pytest.mark.full
def test_demo_in_a_container_whose_loopback_is_down(machine):
    assert_demo_output(machine.run("unshare", "--net", "--pid", "--fork", "--mount-proc",
                                   machine.nagleprobe, "demo").stdout)


@HOST
def test_demo_says_so_when_it_cannot_bring_loopback_up(machine):
    """A chroot may not make the user namespace that the demo would otherwise resort to."""
    run = machine.run("unshare", "--net", "--mount", "sh", "-ec",
                      'mkdir root; mount --rbind / root; exec chroot root "$@"', "sh",
                      *as_nobody("bpf", "perfmon"), public_copy(machine), "demo", check=False)
    assert (run.status, run.stdout) == (1, "")
    assert "ip link set lo up" in run.stderr


@HOST
def test_demo_without_privilege_says_what_it_needs(machine):
    run = machine.run(*as_nobody(), public_copy(machine), "demo", check=False)
    assert (run.status, run.stdout) == (1, "")
    [message] = run.stderr.splitlines()
    assert "sudo" in message


@HOST
@pytest.mark.parametrize("command", ["demo", "doctor"])
def test_an_exchange_that_does_not_stall_is_a_failure(machine, netns, command):
    """With so few capabilities, the exchange can't leave for a namespace of its own."""
    netns.shell("ip route replace local 127.0.0.1 dev lo table local quickack 1")
    run = machine.run(*netns.enter, *as_nobody("bpf", "perfmon"), public_copy(machine), command,
                      check=False)
    assert run.status == 1
    assert "did not stall" in " ".join((run.stdout + run.stderr).split())


@pytest.mark.machines("6.12/fentry", "arm64*")
@pytest.mark.full
def test_doctor_tries_each_back_end_and_sees_a_stall(machine):
    run = machine.run(machine.nagleprobe, "doctor")
    checks = checks_of(run)
    attaching = [name for name in ("fentry", "kprobe", "tracepoint")
                 if checks[name][1].startswith("attaches")]
    assert attaching == ATTACHING[machine.kernel]
    assert "Try --backend" not in " ".join(run.stdout.split())
    assert checks["Real stall"][0] == "ok"
    assert run.stdout.endswith(f"Tracing works here, with {attaching[0]}.\n")
    config = next((machine.system.image / "boot").glob("config-*")).read_text()
    assert "(HZ={})".format(re.search(r"^CONFIG_HZ=(\d+)", config, re.M)[1]) in run.stdout


@pytest.mark.machines("6.1/fentry")
def test_doctor_fails_for_a_named_back_end_that_does_not_attach(machine):
    run = machine.run(machine.nagleprobe, "doctor", "--backend", "tracepoint", check=False)
    checks = checks_of(run)
    assert (run.status, checks["tracepoint"][0]) == (1, "FAIL")
    assert "fentry" not in checks


@pytest.mark.machines("6.1/kprobe")
def test_doctor_says_why_debian_refuses_kprobes_to_two_capabilities(machine):
    run = machine.run(*as_nobody("bpf", "perfmon"), public_copy(machine), "doctor",
                      "--backend", "kprobe", check=False)
    checks = checks_of(run)
    assert (run.status, checks["kprobe"][0]) == (1, "FAIL")
    assert "perf_event_paranoid is 3" in checks["Perf events"][1]


@HOST
def test_doctor_reports_ack_settings_and_is_not_misled_by_them(machine, netns):
    netns.shell("ip route replace local 127.0.0.1 dev lo table local quickack 1;"
                "ip route add 10.9.0.0/24 dev lo rto_min 5ms;"
                "ip route add 10.8.0.0/24 dev lo rto_min 300ms;"
                "echo 3 >/proc/sys/net/ipv4/tcp_pingpong_thresh")
    checks = checks_of(machine.run(*netns.enter, machine.nagleprobe, "doctor"))
    assert checks["Routes"][1].startswith("1 with quickack, 1 with a short rto_min")
    assert "tcp_pingpong_thresh is 3" in checks["Ping-pong"][1]
    assert checks["Real stall"][0] == "ok"


@HOST
@pytest.mark.parametrize("capabilities, missing", [
    ([], "CAP_BPF and CAP_PERFMON"), (["bpf"], "CAP_PERFMON")])
def test_doctor_without_privilege_reports_the_rest(machine, capabilities, missing):
    run = machine.run(*as_nobody(*capabilities), public_copy(machine), "doctor", check=False)
    checks = checks_of(run)
    assert (run.status, run.stderr) == (1, "")
    assert checks["Capabilities"][1].startswith(f"Missing {missing}. Run with sudo")
    assert {"Kernel", "BTF", "Lockdown", "Timer tick", "Ping-pong", "Routes"} <= set(checks)


@HOST
def test_doctor_knows_that_root_in_a_user_namespace_cannot_trace(machine):
    run = machine.run("unshare", "--map-root-user", machine.nagleprobe, "doctor", check=False)
    assert run.status == 1
    assert "user namespace" in checks_of(run)["Capabilities"][1]


@HOST
def test_doctor_reads_lockdown(machine):
    """From a file in a private mount namespace: the real mode can't be left without a reboot."""
    run = machine.run("unshare", "--mount", "sh", "-ec", """
        mount -t tmpfs none /sys/kernel; mkdir /sys/kernel/security
        echo 'none integrity [confidentiality]' >/sys/kernel/security/lockdown
        exec "$0" doctor""", machine.nagleprobe, check=False)
    checks = checks_of(run)
    assert (run.status, checks["Lockdown"][0]) == (1, "FAIL")
    assert "--btf FILE" in checks["BTF"][1]
