"""A build with a fault put into it fails the tests of `make test`."""
import shutil
import subprocess

import pytest

from harness import BUILD, TREE

MUTANTS = {
    "wrong Nagle test": ("bpf/kernel/predicate.h", "return !view->nonagle && view->packets_out",
                         "return view->nonagle && view->packets_out"),
    "wrong join": ("src/live/correlate/correlate.c", "{ id_of_peer(head->id), head->seq }",
                   "{ head->id, head->seq }"),
    "every tenth stall dropped": (
        "bpf/state/reports.h", "	COUNT(holds);\n	stall_announce(",
        "	static __u32 seen; if (++seen % 10 == 0) return 0;\n	COUNT(holds);\n	stall_announce("),
}


@pytest.mark.release
@pytest.mark.parametrize("name", MUTANTS)
def test_mutant_is_caught(tmp_path, name):
    path, right, wrong = MUTANTS[name]
    tree = tmp_path / "tree"
    shutil.copytree(TREE, tree, ignore=shutil.ignore_patterns(".git", BUILD.name))
    for part in "src", "bpf", "tests":
        shutil.copytree(BUILD / part, tree / "build" / part)
    shutil.copy2(BUILD / "checked", tree / "build")
    source = (tree / path).read_text()
    assert source.count(right) == 1
    (tree / path).write_text(source.replace(right, wrong))
    subprocess.run(["make", "-sj2", "BUILD=build"], cwd=tree, check=True)
    done = subprocess.run(["env", "BUILD=build", "tests/run", "results", "--", "--machine", "host",
                           "tests/e2e/test_detection.py"], cwd=tree, capture_output=True, text=True)
    assert done.returncode == 1 and "AssertionError" in done.stdout, done.stdout[-2000:]
    assert "test_stalls_on_the_peers_timer" in done.stdout or "one_to_one" in done.stdout
