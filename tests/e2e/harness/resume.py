"""A pytest plugin: notes what has passed, so that a long run can be asked to go on from there."""
import hashlib
import pathlib
import subprocess

from .system import TREE


def tree_digest():
    names = subprocess.check_output(["git", "-c", f"safe.directory={TREE}", "-C", TREE, "ls-files",
                                     "-coz", "--exclude-standard"], text=True).split("\0")
    digest = hashlib.sha256()
    for path in filter(lambda path: path.is_file(), (TREE / name for name in sorted(names))):
        digest.update(bytes(path) + path.read_bytes())
    return digest.hexdigest()[:16]


class Resume:
    """A note holds only for the state of the tree in which it was made."""

    def __init__(self, config):
        self.path = config.option.notes and pathlib.Path(config.option.notes)
        self.tree = self.path and tree_digest()
        self.is_worker = hasattr(config, "workerinput")

    def pytest_collection_modifyitems(self, config, items):
        if config.option.resume and self.path.exists():
            passed = set(self.path.read_text().splitlines())
            items[:] = [item for item in items if f"{self.tree} {item.nodeid}" not in passed]

    def pytest_runtest_logreport(self, report):
        if self.path and not self.is_worker and report.when == "call" and report.passed:
            with self.path.open("a") as notes:
                print(self.tree, report.nodeid, file=notes)
