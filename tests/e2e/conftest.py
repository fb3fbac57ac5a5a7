"""The `machine` fixture, and which tests run on which machines."""
import fnmatch
import itertools
import os
import pathlib
import shutil
import signal
import tempfile

import pytest

pytest.register_assert_rewrite("harness")

from harness import Machine  # noqa: E402
from harness.evidence import Evidence  # noqa: E402
from harness.guest import KERNELS, Guest  # noqa: E402
from harness.resume import Resume  # noqa: E402
from harness.system import Host  # noqa: E402
from harness.tapes import Recorder, Replayer, Scenes  # noqa: E402

MACHINES = ["host/tracepoint", "6.12/fentry", "6.12/kprobe", "6.12/tracepoint", "6.1/fentry",
            "6.1/kprobe", "6.12-rt/fentry", "5.10/fentry", "newest/fentry", "arm64-6.1/kprobe"]
SELDOM = ["6.12/tracepoint", "6.1/fentry", "6.1/kprobe", "6.12-rt/fentry", "newest/fentry"]
ONE_PER_BACKEND = ["host/tracepoint", "6.12/fentry", "6.12/kprobe"]
GROUPS = {"host": "host/*", "guests": "[!h]*", "x86": "[!a]*", "x86-guests": "[!ha]*"}
RECORDED = [f"{name}/recorded" for name in ONE_PER_BACKEND]


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run what `make test-all` runs")
    parser.addoption("--unit", action="store_true", help="run what `make test-unit` runs")
    parser.addoption("--record", action="store_true", help="make the recorded runs again")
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
    config.systems, config.scenes = Systems(), Scenes()
    config.pluginmanager.register(Evidence(config.systems))
    config.pluginmanager.register(config.scenes)
    if config.option.resume:
        config.pluginmanager.register(Resume())
    for pattern in config.option.machine or []:
        if not matching([pattern]):
            raise pytest.UsageError(f"no machine matches {pattern}; there are {' '.join(MACHINES)}")


def live_machines(item):
    option = item.config.option
    core, marker = item.get_closest_marker("core"), item.get_closest_marker("machines")
    recorded = item.get_closest_marker("recorded")
    if option.unit or option.record or (recorded and not (core or marker)):
        return []
    able = matching(marker.args if marker else ["*"] if core else
                    ["x86"] if option.machine else ONE_PER_BACKEND)
    for excluded in item.iter_markers("not_on"):
        able = [name for name in able if name not in matching(excluded.args)]
    if option.machine or option.all:
        return [name for name in able if name in matching(option.machine or ["*"])]
    if recorded and not core:
        return []
    everyday = [name for name in able if name not in SELDOM]
    return everyday if core else everyday[:2 if item.get_closest_marker("twice") else 1]


def recorded_machines(item):
    marker, option = item.get_closest_marker("recorded"), item.config.option
    if not marker or (option.machine and not option.record):
        return []
    return [f"{name}/recorded" for name in matching(marker.args or ["host"])
            if name in matching(option.machine or ["*"])]


def machine_of(item):
    return item.callspec.params.get("machine") if hasattr(item, "callspec") else None


def is_wanted(item):
    if item.get_closest_marker("full") and not item.config.option.all:
        return False
    if machine_of(item):
        return machine_of(item) in live_machines(item) + recorded_machines(item)
    return not item.config.option.record and (
        not item.config.option.unit or item.get_closest_marker("unit"))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """One machine after another, so that a module's fixtures are set up once on each."""
    order = [None, *RECORDED, *MACHINES]
    items[:] = sorted(filter(is_wanted, items), key=lambda item: (
        order.index(machine_of(item)), item.path, item.reportinfo()[1]))


class Systems(dict):
    """Boots each kernel when it is first needed."""

    def __init__(self):
        self.folder = None
        self.boots = itertools.count()

    def __missing__(self, kernel):
        if os.geteuid() != 0 and kernel != "none":
            pytest.fail("this test needs root: run `make test`, or pytest under sudo")
        folder = self.folder / f"{kernel}-{next(self.boots)}"
        self[kernel] = Guest(folder, KERNELS[kernel]) if kernel in KERNELS else Host(folder)
        if kernel != "none":
            self[kernel].watch_skips()
        return self[kernel]


@pytest.fixture(scope="session")
def systems(request):
    booted = request.config.systems
    booted.folder = pathlib.Path(tempfile.mkdtemp(prefix="nagleprobe-test-"))
    booted.folder.chmod(0o755)
    yield booted
    while booted:
        booted.popitem()[1].close()
    if request.config.option.keep:
        print(f"\nThe programs' output is in {booted.folder}")
    else:
        shutil.rmtree(booted.folder)


@pytest.fixture(scope="module", params=RECORDED + MACHINES)
def machine(request, systems):
    """What a module's fixtures leave running is killed with the module."""
    name, config = request.param, request.config
    is_replay = name in RECORDED and not config.option.record
    kernel = "none" if is_replay else name.split("/")[0]
    if not systems[kernel].is_alive:
        # The tests that it died under have failed; the rest deserve a guest.
        systems.pop(kernel).close()
    system = systems[kernel]
    if name in RECORDED:
        yield (Replayer if is_replay else Recorder)(name, system, config.scenes)
    else:
        yield Machine(name, system)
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
