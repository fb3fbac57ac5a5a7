"""With no flag on either side, a running program's stalls get their function, file and line.

The witnesses are the source, whose lines are marked, and the program's own count of slow rounds.
"""
import functools
import os
import re
import shutil
import subprocess

import pytest

from harness import TREE
from harness.conda import conda
from harness.guest import CACHE, fetch
from recordings import report

pytestmark = pytest.mark.machines("host")
FULL = pytest.mark.full
FOLDER = TREE / "tests/stack/till"
SOURCES = {"go": "till.go", "rust": "till.rs", "java": "Till.java", "ruby": "till.rb",
           "node": "till.js"}
PORT = 7000
# Links, rounds on each, rounds to warm up, and whether it makes garbage meanwhile.
COLD, WARM, LOADED = (1, 12, 0, 0), (2, 10, 30000, 0), (8, 126, 30000, 1)
CONTAINER = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
# The bytes held: each frame's function and mark, with `{}` for which of the two writes.
SITES = {5: [("sendPart", "the write"), ("checkout", "checkout's {}"), ("round", "calls checkout")],
         6: [("audit", "audit's {}"), ("round", "calls audit")]}


def tool(language, name, version):
    package = {"java": "openjdk", "node": "nodejs"}.get(language, language)
    return conda(f"{package}={version}") / name if version else name


def stripped(machine, programs, name, library):
    """A copy of conda-forge's build, whose library has lost its symbols."""
    root = machine.path(name)
    (root / "bin").mkdir(parents=True)
    (root / "lib").mkdir()
    (root / "lib" / name).symlink_to(programs.parent / "lib" / name)
    shutil.copy(programs / name, root / "bin")
    for path in programs.parent.glob(f"lib/{library}"):
        subprocess.run(["strip", "-o", root / "lib" / path.name, path], check=True)
    return ["env", f"LD_LIBRARY_PATH={root}/lib:{programs.parent}/lib", root / "bin" / name]


def command(machine, language, version=None, *flags):
    source, out = FOLDER / SOURCES[language], machine.path("till")
    build = functools.partial(subprocess.run, check=True)
    if language == "go":
        arch = "arm64" if "arm64" in machine.kernel else "amd64"
        build([tool("go", "go", version), "build", "-o", out, *flags, source], env={
            "GOCACHE": str(CACHE / "go"), "GOARCH": arch, "CC": "gcc", "PATH": os.environ["PATH"],
            "GOPATH": str(out.parent)})
        return [out]
    if language == "rust":
        build(["/usr/bin/rustc", "-g", *flags, "-o", out, source])
        return [out]
    if language == "java":
        build(["javac", "--release", "11", "-d", out, source])
        return [tool("java", "java", version), "-Xmn16m", *flags, "-cp", out, "Till"]
    if language == "ruby" and version:
        return [*stripped(machine, conda(f"ruby={version}"), "ruby", "libruby.so*"), *flags, source]
    return [tool(language, language, version), *flags, source]


def watch(machine, netns, words, load):
    """Returns the trace, and the program's own counts by the size of the held write."""
    machine.start(*netns.enter, machine.workload.with_name("jobs"), "serve", PORT,
                  "whole").wait_for("^ready")
    gate = machine.path("gate")
    program = machine.start(*netns.enter, *words, PORT, gate, *load)
    program.wait_for("^ready", 300)
    with machine.trace("-p", program.pid) as trace:
        machine.run("sleep", 5 if machine.is_guest else 0.3)
        gate.touch()
        slow = program.wait_for(r"^slow (\d+) (\d+)").groups()
    return trace, dict(zip(SITES, map(int, slow)))


def own_frames(stack, source):
    found = (re.fullmatch(rf"(?:.*[.:#])?(\w+) at {source.name}:?(\d*) \(.*\)", frame)
             for frame in stack)
    return [(match[1], match[2]) for match in found if match]


def expected(source, size, which):
    lines = source.read_text().splitlines()
    return [(function, str(next(number for number, line in enumerate(lines, 1)
                                if line.endswith(mark.format(which)))))
            for function, mark in SITES[size]]


def check(machine, netns, language, words, load, share=1.0):
    source = FOLDER / SOURCES[language]
    trace, slow = watch(machine, netns, words, load)
    for size in SITES:
        stalls = [stall for stall in trace.stalls() if stall["bytes"] == size]
        assert slow[size] >= len(stalls) >= 0.8 * load[0] * load[1] / 2
        for field, which in ("stack", "body"), ("previous_stack", "head"):
            right = expected(source, size, which)
            found = [own_frames(stall.get(field, []), source)[:len(right)] for stall in stalls]
            # A stack ends at a frame whose code the collector has moved. That is a miss.
            assert [frames for frames in found if frames != right[:len(frames)]] == [], right
            missed = [stall for stall, frames in zip(stalls, found) if frames != right]
            assert len(stalls) - len(missed) >= share * len(stalls), missed[0]
    [finding] = trace.of_type("finding")
    assert sorted(site["write_bytes"] for site in finding["sites"]) == [[5], [6]], finding["sites"]
    for site in finding["sites"]:
        assert site["stalls"] == sum([stall["bytes"]] == site["write_bytes"] and "stack" in stall
                                     for stall in trace.stalls())
    assert re.search(rf"Where +\S*(sendPart|audit) at {source.name}:\d+, in \S+ at {source.name}",
                     report(trace.path).stdout)
    return trace


@pytest.mark.parametrize("build, load", [
    (["go", None, "-ldflags=-s -w"], COLD), (["rust"], COLD), (["java"], WARM),
    pytest.param(["java"], COLD, marks=FULL), (["ruby"], COLD), (["node"], COLD),
    pytest.param(["node"], WARM, marks=FULL)], ids=str)
def test_the_usual_version(machine, netns, build, load):
    check(machine, netns, build[0], [*CONTAINER, *command(machine, *build)], load)


VERSIONS = [("go", "1.26", "-ldflags=-s -w"), *(("java", version) for version in (11, 21, 25)),
            *(("ruby", version) for version in ("3.2", "3.3", "3.4", "4.0")),
            *(("node", version) for version in (18, 22, 24, 26))]


@FULL
@pytest.mark.parametrize("build", VERSIONS, ids=str)
def test_every_version_cold(machine, netns, build):
    check(machine, netns, build[0], command(machine, *build), (2, 12, 0, 1))


@FULL
@pytest.mark.parametrize("build", [*VERSIONS, *zip(SOURCES)], ids=str)
@pytest.mark.alone
def test_a_thousand_stalls_when_warm_and_under_load(machine, netns, build):
    check(machine, netns, build[0], [*CONTAINER, *command(machine, *build)], LOADED, 0.95)


@FULL
@pytest.mark.parametrize("build", [
    ("go", None, "-buildmode=pie", "-trimpath"), ("go", "1.26", "-gcflags=-N -l"),
    ("go", "1.26", "-buildmode=pie", "-ldflags=-s -w -linkmode=external"), ("rust", None, "-O"),
    ("java", None, "-XX:TieredStopAtLevel=1"), ("java", None, "-XX:+UseZGC"),
    ("java", 21, "-Dvirtual"), ("java", 25, "-Dvirtual"), ("java", 23), ("java", 22),
    ("ruby", "3.3", "--yjit"), ("ruby", "3.4", "--yjit"), ("ruby", "4.0", "--yjit"),
    *(("node", version, "--no-opt", "--sparkplug", *["--no-maglev"] * (version > 22))
      for version in (18, 20, 22, 24, 26)),
    ("node", 24, "--max-opt=2"), ("node", 26, "--max-opt=2"), ("node", 24, "--no-maglev")], ids=str)
def test_each_tier_and_way_to_build(machine, netns, build):
    check(machine, netns, build[0], command(machine, *build), WARM)


@FULL
def test_a_jvm_that_is_met_while_it_loads(machine, netns):
    words, gate = command(machine, "java"), machine.path("gate")
    gate.touch()
    machine.start(*netns.enter, machine.workload.with_name("jobs"), "serve", PORT,
                  "whole").wait_for("^ready")
    # From the disk, its library takes long enough to be found half started.
    machine.shell("dd if=/usr/lib/jvm/default-java/lib/server/libjvm.so iflag=nocache count=0")
    with machine.trace("--", *netns.enter, *words, PORT, gate, *COLD) as trace:
        trace.process.wait_for("^slow")
    stall = trace.stalls()[-1]
    right = expected(FOLDER / "Till.java", stall["bytes"], "body")
    assert own_frames(stall["stack"], FOLDER / "Till.java")[:len(right)] == right


@FULL
def test_debians_stripped_node(machine, netns):
    root = fetch("amd64", "root", "nodejs")
    words = ["unshare", "--mount", "sh", "-ec", 'mount --bind "$0/usr/share" /usr/share; exec "$@"',
             root, "env", f"LD_LIBRARY_PATH={root}/usr/lib/x86_64-linux-gnu", root / "usr/bin/node"]
    check(machine, netns, "node", [*words, FOLDER / "till.js"], WARM)


@FULL
def test_a_line_that_cannot_be_known_is_left_out_with_the_reason(machine, netns):
    words = stripped(machine, conda("nodejs=24"), "node", "libnode.so*")
    trace, _ = watch(machine, netns, [*words, "--max-opt=1", FOLDER / "till.js"], WARM)
    assert re.search(r"Where \w+ at till.js, in .* stripped",
                     " ".join(report(trace.path).stdout.split()))


@pytest.mark.full
@pytest.mark.machines("6.12/fentry", "arm64*")
@pytest.mark.parametrize("language", ["go", "ruby"])
def test_other_kernels_and_arm64(machine, netns, language):
    check(machine, netns, language, command(machine, language), (1, 20, 0, 0), 0.5)


@pytest.mark.full
@pytest.mark.parametrize("language", ["go", "rust"])
def test_a_new_function_is_new_against_a_baseline(machine, netns, language):
    words = command(machine, language)
    old, _ = watch(machine, netns, words, (4, 1, 0, 0))
    new, _ = watch(machine, machine.netns(), words, COLD)
    for run, status in (old, 0), (new, 3):
        assert machine.run(machine.nagleprobe, "report", "--baseline", old.path, "--fail-on-stall",
                           run.path, check=False).status == status


@pytest.mark.full
def test_no_stack_turns_it_off(machine, netns):
    words = [*netns.enter, "node", TREE / "tests/stack/writer.js"]
    assert "Where" in machine.run(*machine.command("--", *words)).stdout
    assert "Where" not in machine.run(*machine.command("--no-stack", "--", *words)).stdout
