"""The machines are what their names say, and the workload stalls on them with no tracer."""
import pytest

from harness import two_writes

pytestmark = pytest.mark.core


@pytest.mark.machines("guests")
def test_guest_runs_the_kernel_that_it_is_named_for(machine):
    _, release, *version, arch = machine.run("uname", "-srvm").stdout.split()
    series = release.split(".")[:2]
    if machine.kernel == "newest":
        assert int(series[0]) >= 7
    else:
        assert ".".join(series) in machine.kernel.split("-")
    assert ("PREEMPT_RT" in version) == machine.kernel.endswith("-rt")
    assert (arch == "aarch64") == machine.kernel.startswith("arm64")


def test_workload_stalls_by_its_own_clock(machine, netns):
    talk = two_writes(4)
    log = machine.play(talk, netns=netns)
    assert [ms >= 30 for ms in log.rounds_ms(talk.port)[1:]] == [True] * 3
