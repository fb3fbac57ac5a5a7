"""A short, repeatable run of the fuzz target. `make fuzz` is the long one."""
import subprocess

from harness import BUILD, TREE

RUNS = 3000


def test_mutated_recordings_do_no_harm(tmp_path):
    done = subprocess.run(
        [BUILD / "fuzz/fuzz-replay", "-seed=1", f"-runs={RUNS}", "-max_len=8192",
         "-close_fd_mask=2", f"-dict={TREE}/tests/fuzz/replay.dict", f"-artifact_prefix={BUILD}/",
         tmp_path, TREE / "tests/fuzz/seeds"], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and f"Done {RUNS} runs" in done.stderr, done.stderr[-4000:]
