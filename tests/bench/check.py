"""Fails if a ping-pong takes over 0.01 more instructions than docs/performance.md publishes."""
import argparse
import re
import statistics
import sys

import bench
from harness import TREE

MARGIN = 0.01
BACKENDS = "tracepoint", "fentry", "kprobe"
NEIGHBOUR = "a program that stalls"
# The page's rows, by the benchmark's names for them.
ROWS = {"serve": "`serve`", NEIGHBOUR: "`serve`, beside a program that always stalls",
        "always": "`serve --detail always`", "stack": "`-p` on it",
        "other": "`-p` on another process, after it has stalled"}


def published(row):
    text = (TREE / "docs/performance.md").read_text()
    cells = re.search(rf"^\| {re.escape(row)} \|(.*)\|$", text, re.M)[1].split("|")
    return dict(zip(BACKENDS, (float(cell.strip(" *")) for cell in cells[-len(BACKENDS):])))


def main():
    results = bench.run_all(argparse.Namespace(
        machine=[f"6.12/{backend}" for backend in BACKENDS], rounds=1, released=None,
        tracer=[name for name in ROWS if name != NEIGHBOUR], workload=["pingpong", "stalls"]))
    failed = 0
    for name, row in ROWS.items():
        for backend, figure in published(row).items():
            measured = results[f"6.12/{backend}"]
            ratio = (measured.minute[name]["pingpong"] if name == NEIGHBOUR
                     else statistics.median(measured.ratios(name, "pingpong")))
            failed += ratio > figure + MARGIN
            print(f"{'FAIL' if ratio > figure + MARGIN else 'ok':4} {ratio:.3f} against"
                  f" {figure:.3f} with {backend}: {row}")
    print(f"{len(ROWS) * len(BACKENDS) - failed} passed, {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
