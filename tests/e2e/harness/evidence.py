"""A pytest plugin: names the failures that something outside nagleprobe may have caused."""
import collections
import os
import pathlib
import time

import pytest

STOLEN_SHARE = 0.02
SKIPS_LOOK_S = 0.6  # two turns of tests/skips

Reading = collections.namedtuple("Reading", "seconds stolen skips unprobed")


class Evidence:
    """That of a test is what happened during it, or while one of its fixtures was set up."""

    def __init__(self):
        self.spans = {}

    def read(self, machine):
        """Only the test's own kernel can have skipped its probes."""
        stolen = int(pathlib.Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")
        return Reading(time.monotonic(), stolen, machine.system.skips, len(machine.unprobed_ns()))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef, request):
        """`kill_leftovers` is the first of a test's own fixtures."""
        is_watched = fixturedef.argname == "kill_leftovers" or (
            fixturedef.scope == "module" and fixturedef.argname != "machine")
        if not is_watched or "machine" not in request.fixturenames:
            yield
            return
        machine = request.getfixturevalue("machine")
        before = self.read(machine)
        self.spans[fixturedef.argname] = before, None
        outcome = yield
        if fixturedef.scope == "module" and not outcome.excinfo:
            self.spans[fixturedef.argname] = before, self.read(machine)

    def excuse(self, item):
        machine = getattr(item, "funcargs", {}).get("machine")
        if not machine or not machine.is_live or not machine.system.is_alive:
            return None
        time.sleep(SKIPS_LOOK_S)
        for before, after in (self.spans[name] for name in item.fixturenames if name in self.spans):
            after = after or self.read(machine)
            if after.skips > before.skips:
                return f"the kernel skipped {after.skips - before.skips} probe runs"
            if after.unprobed > before.unprobed:
                return f"the kernel ran no probe for {after.unprobed - before.unprobed} packets"
            if after.stolen - before.stolen > STOLEN_SHARE * (after.seconds - before.seconds):
                return f"{after.stolen - before.stolen:.2f} s were stolen"
        return None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item):
        report = (yield).get_result()
        report.excuse = report.failed and self.excuse(item)

    def pytest_terminal_summary(self, terminalreporter, config):
        """For tests/run. One failure without an excuse, and nothing is played again."""
        excuses = {report.nodeid: getattr(report, "excuse", None)
                   for kind in ("failed", "error") for report in terminalreporter.getreports(kind)}
        for name in excuses if all(excuses.values()) else []:
            terminalreporter.write_line(
                f"AGAIN as {excuses[name]}: {config.cwd_relative_nodeid(name)}")
