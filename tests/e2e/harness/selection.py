"""A pytest plugin: which tests run, on which machines, and which may run side by side."""
import fnmatch
import functools
import re

import pytest
from xdist.scheduler import LoadScopeScheduling

from .system import TREE

MACHINES = ["host/tracepoint", "6.12/fentry", "6.12/kprobe", "6.12/tracepoint", "arm64-6.1/kprobe",
            "6.1/fentry", "6.1/kprobe", "5.10/fentry", "6.12-rt/fentry", "newest/fentry",
            "systemd/fentry"]
SELDOM = ["6.12/tracepoint", "6.1/fentry", "6.1/kprobe", "6.12-rt/fentry", "newest/fentry",
          "systemd/fentry"]
GROUPS = {"host": "host/*", "guests": "[!h]*", "x86": "[!a]*", "x86-guests": "[!ha]*"}
RECORDED = [f"{name}/recorded" for name in MACHINES[:3]]
BUSIEST = "6.12"
LANES = ["together", "guests", "alone"]
GUEST_IN_ID = re.compile(
    r"[\[-](" + "|".join(re.escape(name) for name in MACHINES[1:]) + ")(?!/recorded)")


def add_options(parser):
    parser.addoption("--all", action="store_true", help="run what `make test-all` runs")
    parser.addoption("--release", action="store_true", help="run what `make release-check` runs")
    parser.addoption("--unit", action="store_true", help="run what `make test-unit` runs")
    parser.addoption("--record", action="store_true", help="make the recorded runs again")
    parser.addoption("--machine", action="append", metavar="PATTERN",
                     help=f"run on these machines only, from: {' '.join(MACHINES)}")
    parser.addoption("--lane", choices=LANES, help="run only the tests of this lane")


def matching(patterns):
    return [name for name in MACHINES
            if any(fnmatch.fnmatch(name, GROUPS.get(pattern, pattern)) for pattern in patterns)]


def machine_of(item):
    return item.callspec.params.get("machine") if hasattr(item, "callspec") else None


def live_machines(item):
    option = item.config.option
    core, marker = item.get_closest_marker("core"), item.get_closest_marker("machines")
    recorded = item.get_closest_marker("recorded")
    if option.unit or option.record or (recorded and not (core or marker)):
        return []
    able = matching(marker.args if marker else ["*"] if core else
                    ["x86"] if option.machine else MACHINES[:2])
    if not (marker and "systemd/fentry" in marker.args):
        able = [name for name in able if name != "systemd/fentry"]
    for excluded in item.iter_markers("not_on"):
        able = [name for name in able if name not in matching(excluded.args)]
    if option.machine or option.all or option.release:
        return [name for name in able if name in matching(option.machine or ["*"])]
    if recorded and not core:
        return []
    everyday = [name for name in able if name not in SELDOM]
    return everyday if core else everyday[:1]


def recorded_machines(item):
    marker, option = item.get_closest_marker("recorded"), item.config.option
    if not marker or (option.machine and not option.record):
        return []
    return [f"{name}/recorded" for name in matching(marker.args or ["host"])
            if name in matching(option.machine or ["*"])]


def lane_of(item):
    """A test has a tape because its timing is delicate, so live it runs alone."""
    machine, option = machine_of(item), item.config.option
    is_delicate = item.get_closest_marker("alone") or item.get_closest_marker("recorded")
    if option.record or (is_delicate and machine == MACHINES[0]):
        return "alone"
    return "guests" if machine in MACHINES[1:] else "alone" if option.release else "together"


def is_wanted(item):
    option = item.config.option
    if bool(item.get_closest_marker("release")) != option.release or (
            item.get_closest_marker("full") and not (option.all or option.release)):
        return False
    if option.lane not in (None, lane_of(item)):
        return False
    if machine_of(item):
        return machine_of(item) in live_machines(item) + recorded_machines(item)
    return not option.record and (not option.unit or item.get_closest_marker("unit"))


@functools.cache
def shares_fixtures(module):
    return 'scope="module"' in (TREE / "tests/e2e" / module).read_text()


class ByGuestOrModule(LoadScopeScheduling):
    """Only the busiest kernel boots more than once, and no fixture is set up twice on a machine."""

    def _split_scope(self, nodeid):
        guest, module = GUEST_IN_ID.search(nodeid), nodeid.split("::")[0]
        if guest:
            kernel = guest[1].split("/")[0]
            return (guest[1], module) if kernel == BUSIEST else kernel
        return (module, "/recorded" in nodeid) if shares_fixtures(module) else nodeid


class Selection:
    def pytest_configure(self, config):
        for pattern in config.option.machine or []:
            if not matching([pattern]):
                raise pytest.UsageError(
                    f"no machine matches {pattern}; there are {' '.join(MACHINES)}")

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        """What takes longest and can't be shared out comes first, and the rest fills the gaps."""
        order = [*sorted(MACHINES, key=lambda name: name.startswith(f"{BUSIEST}/")), None,
                 *RECORDED]
        items[:] = sorted(filter(is_wanted, items), key=lambda item: (
            order.index(machine_of(item)), item.path, item.reportinfo()[1]))

    def pytest_xdist_make_scheduler(self, config, log):
        return ByGuestOrModule(config, log)
