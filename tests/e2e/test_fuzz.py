"""A short, repeatable run of each fuzz target. `make fuzz` is the long one."""

import subprocess

import pytest

from harness import BUILD, TREE

FOLDER = TREE / "tests/fuzz"
RUNS = 1500


@pytest.mark.full
@pytest.mark.parametrize("target", sorted(path.stem for path in FOLDER.glob("*.c")))
def test_mutated_input_does_no_harm(tmp_path, target):
    done = subprocess.run(
        [BUILD / f"fuzz/fuzz-{target}", "-seed=1", f"-runs={RUNS}", "-max_len=8192",
         "-timeout=2", "-close_fd_mask=2",
         f"-dict={FOLDER}/{target}.dict", f"-artifact_prefix={BUILD}/",
         tmp_path, *[FOLDER / "seeds"] * (target == "replay")],
        capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and f"Done {RUNS} runs" in done.stderr, done.stderr[-4000:]
