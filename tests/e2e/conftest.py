"""The `machine` fixture, and which tests run on which machines."""
import fnmatch
import itertools
import os
import pathlib
import shutil
import signal
import tempfile
import time

import pytest

pytest.register_assert_rewrite("harness")

from harness import Machine  # noqa: E402
from harness.guest import KERNELS, Guest  # noqa: E402
from harness.resume import Resume  # noqa: E402
from harness.system import Host  # noqa: E402

MACHINES = ["host/tracepoint", "6.12/fentry", "6.12/kprobe", "6.12/tracepoint", "6.1/fentry",
            "6.1/kprobe", "6.12-rt/fentry", "5.10/fentry", "newest/fentry", "arm64-6.1/kprobe"]
SELDOM = ["6.12/tracepoint", "6.1/kprobe", "6.12-rt/fentry", "newest/fentry"]
ONE_PER_BACKEND = ["host/tracepoint", "6.12/fentry", "6.12/kprobe"]
GROUPS = {"host": "host/*", "guests": "[!h]*", "x86": "[!a]*", "x86-guests": "[!ha]*"}
STOLEN_SHARE = 0.02


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run what `make test-all` runs")
    parser.addoption("--machine", action="append", metavar="PATTERN",
                     help=f"run on these machines only, from: {' '.join(MACHINES)}")
    parser.addoption("--resume", action="store_true",
                     help="leave out what an unfinished run of this very tree has passed")
    parser.addoption("--keep", action="store_true", help="keep the output of every program run")


def matching(patterns):
    return [name for name in MACHINES
            if any(fnmatch.fnmatch(name, GROUPS.get(pattern, pattern)) for pattern in patterns)]


def pytest_configure(config):
    # So that the fixtures clean up after `kill` or `timeout` as they do after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A shell ignores these two in a background job, and each program would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    # So does nohup with this one. A handler that does nothing is not inherited.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)
    if config.option.resume:
        config.pluginmanager.register(Resume())
    for pattern in config.option.machine or []:
        if not matching([pattern]):
            raise pytest.UsageError(f"no machine matches {pattern}; there are {' '.join(MACHINES)}")


def machines_for(item):
    core = item.get_closest_marker("core")
    marker = item.get_closest_marker("machines")
    able = matching(marker.args if marker else ["*" if core else "x86"])
    for excluded in item.iter_markers("not_on"):
        able = [name for name in able if name not in matching(excluded.args)]
    if item.config.option.machine:
        return [name for name in able if name in matching(item.config.option.machine)]
    if item.get_closest_marker("per_backend"):
        able = [name for name in able if name in ONE_PER_BACKEND]
    if item.config.option.all:
        return able
    everyday = [name for name in able if name not in SELDOM]
    return everyday if core else everyday[:2 if item.get_closest_marker("twice") else 1]


def machine_of(item):
    return item.callspec.params.get("machine") if hasattr(item, "callspec") else None


def is_wanted(item):
    if item.get_closest_marker("full") and not item.config.option.all:
        return False
    return machine_of(item) is None or machine_of(item) in machines_for(item)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """One machine after another, so that a module's fixtures are set up once on each."""
    order = [None, *MACHINES]
    items[:] = sorted(filter(is_wanted, items), key=lambda item: (
        order.index(machine_of(item)), item.path, item.reportinfo()[1]))


def stolen_seconds():
    """For how long a hypervisor has kept this machine's processors from running."""
    return int(pathlib.Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item):
    item.began, item.stolen_before = time.monotonic(), stolen_seconds()


def may_play_again(item):
    machine = getattr(item, "funcargs", {}).get("machine")
    if machine and not machine.system.is_alive:
        return False
    if item.get_closest_marker("wall_time"):
        return True
    if not machine:
        return False
    probe_skipped = any("no probe was there to see" in process.stderr
                        for process in machine.system.processes)
    starved = stolen_seconds() - item.stolen_before > STOLEN_SHARE * (time.monotonic() - item.began)
    return probe_skipped or starved


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    report.may_play_again = report.failed and may_play_again(item)


def pytest_terminal_summary(terminalreporter, config):
    """If each failure is one that may be played again, names them for tests/run."""
    reports = [*terminalreporter.getreports("failed"), *terminalreporter.getreports("error")]
    if all(getattr(report, "may_play_again", False) for report in reports):
        for name in dict.fromkeys(report.nodeid for report in reports):
            terminalreporter.write_line(f"AGAIN {config.cwd_relative_nodeid(name)}")


class Systems(dict):
    """Boots each kernel when it is first needed."""

    def __init__(self, folder):
        self.folder = folder
        self.boots = itertools.count()

    def __missing__(self, kernel):
        if os.geteuid() != 0:
            pytest.fail("this test needs root: run `make test`, or pytest under sudo")
        folder = self.folder / f"{kernel}-{next(self.boots)}"
        self[kernel] = Host(folder) if kernel == "host" else Guest(folder, KERNELS[kernel])
        return self[kernel]


@pytest.fixture(scope="session")
def systems(request):
    folder = pathlib.Path(tempfile.mkdtemp(prefix="nagleprobe-test-"))
    folder.chmod(0o755)
    booted = Systems(folder)
    yield booted
    for system in booted.values():
        system.close()
    if request.config.option.keep:
        print(f"\nThe programs' output is in {folder}")
    else:
        shutil.rmtree(folder)


@pytest.fixture(scope="module", params=MACHINES)
def machine(request, systems):
    """What a module's fixtures leave running is killed with the module."""
    kernel = request.param.split("/")[0]
    if not systems[kernel].is_alive:
        # The tests that it died under have failed; the rest deserve a guest.
        systems.pop(kernel).close()
    system = systems[kernel]
    yield Machine(request.param, system)
    system.kill_since(0)


@pytest.fixture(autouse=True)
def kill_leftovers(request):
    """What a test leaves running is killed with the test."""
    system = request.getfixturevalue("machine").system if machine_of(request.node) else None
    count = len(system.processes) if system else 0
    yield
    if system:
        system.kill_since(count)


@pytest.fixture
def netns(machine):
    return machine.netns()
