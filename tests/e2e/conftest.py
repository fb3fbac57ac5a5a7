"""The `machine` fixture, and the plugins of the harness."""
import itertools
import os
import pathlib
import shutil
import signal
import tempfile
import threading
import warnings

import pytest

pytest.register_assert_rewrite("harness")

from harness import Machine, selection  # noqa: E402
from harness.evidence import Evidence  # noqa: E402
from harness.guest import KERNELS, BootFailure, Guest  # noqa: E402
from harness.resume import Resume  # noqa: E402
from harness.selection import MACHINES, RECORDED, machine_of  # noqa: E402
from harness.system import Host  # noqa: E402
from harness.tapes import Recorder, Replayer, Scenes  # noqa: E402


def pytest_addoption(parser):
    selection.add_options(parser)
    parser.addoption("--notes", metavar="FILE", help="add the name of each test that passes")
    parser.addoption("--resume", action="store_true", help="leave out the tests in --notes")
    parser.addoption("--samples", action="store_true", help="rewrite the samples in the docs")
    parser.addoption("--keep", action="store_true", help="keep the output of every program run")


def set_signals():
    # So that the fixtures clean up after `kill` or `timeout` as they do after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A shell ignores these two in a background job, and each program would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    # So does nohup with this one. A handler that does nothing is not inherited.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_configure(config):
    # Under -v, a worker of xdist can start in another thread.
    if threading.current_thread() is threading.main_thread():
        set_signals()
    config.systems, config.scenes = Systems(), Scenes()
    for plugin in selection.Selection(), Evidence(), config.scenes, Resume(config):
        config.pluginmanager.register(plugin)


class Systems(dict):
    """Boots each kernel when it is first needed."""

    def __init__(self):
        self.folder = None
        self.boots = itertools.count()

    def __missing__(self, kernel):
        if os.geteuid() != 0 and kernel != "none":
            pytest.fail("this test needs root: run `make test`, or pytest under sudo")
        folder = self.folder / f"{kernel}-{next(self.boots)}"
        try:
            self[kernel] = Guest(folder, KERNELS[kernel]) if kernel in KERNELS else Host(folder)
        except BootFailure as failure:  # an emulated processor can lose its timer as Linux starts
            warnings.warn(f"booting {kernel} again: {failure}")
            self[kernel] = Guest(folder.with_name(f"{folder.name}-again"), KERNELS[kernel])
        if kernel in KERNELS:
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
    for idle in (systems.keys() & KERNELS.keys()) - {kernel}:
        systems.pop(idle).close()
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
