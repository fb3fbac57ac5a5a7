"""What each claimed version of clang makes of the BPF programs passes each kernel's verifier."""
import functools
import subprocess

import re

import pytest

from harness import BUILD, TREE

LACKING = {"host": ["fentry", "kprobe"], "6.1": ["tracepoint"], "5.10": ["tracepoint"],
           "arm64-6.1": ["fentry", "tracepoint"]}
# PREEMPT_RT has the verifier of its version.
KERNELS = pytest.mark.machines("host", "6.12/fentry", "6.1/fentry", "5.10/*", "newest/*", "arm64*")


@functools.cache
def built_with(clang):
    if clang == "clang":
        return BUILD
    folder = BUILD / clang
    subprocess.run(["flock", f"{folder}.lock", "make", "-sj2", "-C", TREE, f"CLANG={clang}",
                    f"BUILD={folder.relative_to(TREE)}", "all", "cross-arm64"], check=True)
    return folder


@pytest.mark.parametrize("clang", [
    pytest.param("clang", marks=[pytest.mark.full, KERNELS]),
    pytest.param("clang-22", marks=[pytest.mark.release, KERNELS]),
    pytest.param("clang-19", marks=[pytest.mark.release,
                                    pytest.mark.machines("host", "6.1/fentry")])])
def test_every_feature_loads(machine, netns, clang):
    program = built_with(clang) / ("arm64/" * machine.kernel.startswith("arm") + "nagleprobe")
    sockets = ["--netns", netns, "--port", "1,2", "--peer", "10.0.0.0/8", "-d", "1ms"]
    processes = ["-p", netns.pid, "--comm", "sleep"] + ["--cgroup", "/"] * machine.is_guest
    detail = ["--explain"] + ["--stack"] * (machine.kernel != "5.10")
    for backend in {"fentry", "kprobe", "tracepoint"} - set(LACKING.get(machine.kernel, [])):
        for words in (["serve", *sockets], ["try", *sockets, *processes], [*detail, *sockets],
                      [*detail, *sockets, *processes]):
            run = machine.run(*netns.enter, program, *words, "--backend", backend)
            assert "can't show" not in run.stderr


@pytest.mark.machines("host")
def test_a_refusal_by_the_verifier_is_called_our_fault(machine, netns):
    """Its answer is EACCES, which strace gives here from the load of the first hook on. In a
    container, no calls come first to look for rules among other tests' programs."""
    strace = [*netns.enter, "unshare", "--pid", "--fork", "--mount-proc", "strace", "-e",
              "trace=bpf"]
    command = machine.command("--netns", "/proc/self/ns/net", "-d", "1ms")
    calls = re.findall(r"^bpf\(.*", machine.run(*strace, *command).stderr, re.M)
    first = next(at for at, call in enumerate(calls, 1) if 'prog_name="np_' in call)
    run = machine.run(*strace, "-o", "/dev/null", "-e", f"inject=bpf:error=EACCES:when={first}+",
                      *command, check=False)
    assert run.status == 1 and "NAGLEPROBE_DEBUG=1" in run.stderr and "auto" not in run.stderr
