"""A pytest plugin: names the failures that something outside nagleprobe may have caused."""
import collections
import os
import pathlib
import time

import pytest

STOLEN_SHARE = 0.02
SKIPS_LOOK_S = 0.6  # two turns of tests/skips

Reading = collections.namedtuple("Reading", "seconds stolen skips")


class Evidence:
    """That of a test is what happened during it, or while one of its fixtures was set up."""

    def __init__(self, systems):
        self.systems = systems
        self.spans = {}

    def read(self):
        stolen = int(pathlib.Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")
        return Reading(time.monotonic(), stolen,
                       sum(system.skips for system in self.systems.values()))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef):
        before = self.read()
        yield
        if fixturedef.scope == "module" and fixturedef.argname != "machine":
            self.spans[fixturedef.argname] = before, self.read()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        item.before = self.read()

    def excuse(self, item):
        machine = getattr(item, "funcargs", {}).get("machine")
        if not machine or not machine.is_live or not machine.system.is_alive:
            return None
        time.sleep(SKIPS_LOOK_S)
        for before, after in [(item.before, self.read()), *(
                self.spans[name] for name in item.fixturenames if name in self.spans)]:
            if after.skips > before.skips:
                return f"the kernel skipped {after.skips - before.skips} probe runs"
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
