"""--baseline: what is new, known and gone."""
import re

import pytest

from harness import Conversation, two_writes
from recordings import at, encode, findings, of_type, replay, report, run, save, stall

pytestmark = pytest.mark.unit
ACTIVITY = {"type": "activity", "time": at(9), "pid": 77, "comm": "php", "role": "client",
            "service": "10.0.0.2:11211", "exchanges": 400}
OTHER = {"comm": "ruby", "connection": "0000000c-0000000d"}


def stack(function, line):
    return {"stack": ["send (libc.so.6)", f"{function} at cart.py:{line} (python)",
                      f"main at shop.py:{line + 9} (python)"]}


def compare(tmp_path, before, after, *options, status=0):
    paths = [save(tmp_path / f"{name}.jsonl", run(*records))
             for name, records in (("before", before), ("after", after))]
    return replay("--baseline", *paths, *options, status=status)


def statuses(records):
    return {each["comm"]: each["status"] for each in findings(records)}


def test_only_a_new_finding_fails(tmp_path):
    moved = stall(2, pid=9, local="10.0.0.1:40000", held_us=41000)
    [known] = findings(compare(tmp_path, [stall(1)], [moved], "--fail-on-stall"))
    assert (known["status"], known["stalled_us"], known["before"]["stalled_us"]) == (
        "known", 41000, 43000)
    records = compare(tmp_path, [stall(1)], [moved, stall(3, **OTHER)], "--fail-on-stall", status=3)
    assert statuses(records) == {"php": "known", "ruby": "new"}
    harmless = stall(3, **OTHER, impact="harmless")
    assert statuses(compare(tmp_path, [], [harmless], "--fail-on-stall")) == {"ruby": "new"}


@pytest.mark.parametrize("after, gone", [
    ([ACTIVITY], True), ([], False), ([{**ACTIVITY, "comm": "ruby"}], False),
    ([{**ACTIVITY, "service": "10.0.0.2:80"}], False)])
def test_gone_needs_traffic_of_that_program_to_that_service(tmp_path, after, gone):
    records = compare(tmp_path, [stall(1)], after, "--fail-on-stall")
    assert statuses(records) == ({"php": "gone"} if gone else {})
    assert of_type(records, "summary")[0]["gone_findings" if gone else "idle_findings"] == 1


@pytest.mark.parametrize("after, status", [
    (stack("save", 90), "known"), (stack("audit", 41), "new"), ({}, "known"),
    ({"stack": ["0x1234 (shop)"]}, "known")])
def test_a_new_call_site_is_new_and_a_moved_line_is_not(tmp_path, after, status):
    before = [stall(1, **stack("save", 41))]
    assert statuses(compare(tmp_path, before, [*before, stall(2, **after)])) == {"php": status}


def test_text_and_page_show_before_and_after(tmp_path):
    name = "<b>\x1b"
    before = save(tmp_path / "before", run(stall(1, comm=name), stall(2, comm=name)))
    after = save(tmp_path / "after", run({**ACTIVITY, "comm": name}))
    text = report("--baseline", before, after, "--html", tmp_path / "page").stdout
    assert ["Stalls", "2", "0"] in map(str.split, text.splitlines())
    assert text.startswith("Gone: <b>\\x1b") and "0 new, 0 known, 1 gone" in " ".join(text.split())
    page = (tmp_path / "page").read_text()
    assert "Before and after" in page and "&lt;b&gt;" in page and "86.0 ms" in page


def test_a_bad_baseline_is_refused_and_nothing_is_overwritten(tmp_path):
    good = save(tmp_path / "good", run(stall(1)))
    kept = save(tmp_path / "kept", run(stall(1)))
    assert "can't read" in report("--baseline", tmp_path / "no", good, "-o", kept, status=1).stderr
    assert "overwrite" in report("--baseline", kept, good, "-o", kept, status=2).stderr
    assert kept.read_bytes() == good.read_bytes()


def test_a_saved_baseline_has_only_what_tells_bugs_apart(tmp_path):
    def saved(*records, **where):
        report("--save-baseline", tmp_path / "saved", "-", stdin=encode(run(*records, **where)))
        return (tmp_path / "saved").read_text()

    bugs = [stall(1, **stack("save", 41)), stall(2, **stack("audit", 7)), stall(3, **OTHER)]
    text = saved(*bugs, stall(4, comm="logger", impact="harmless"))
    assert len(text.splitlines()) == 5 and not re.search('time"|pid|host|10\\.0|41', text)
    assert text == saved(stall(1, **OTHER, remote="10.9.9.9:11211", impact="blocking"),
                         stall(2, pid=5, **stack("audit", 9)), stall(3, **stack("save", 1)),
                         stall(4, **stack("save", 2)), host="web-2")
    for more, status in ([], 0), ([stall(4, **stack("pay", 3))], 3):
        done = report("--baseline", tmp_path / "saved", "--min", "10ms", "--fail-on-stall", "-",
                      stdin=encode(run(*bugs, *more)), status=status)
        assert len(done.stderr.splitlines()) == 1 and "Before" not in done.stdout
    assert re.match("nagleprobe: failed: 1 new stall in php .* at pay at cart.py:3", done.stderr)


VIA = {"via": [{"pid": 1, "comm": "nginx"}, {"pid": 4121, "comm": "php"}]}


@pytest.mark.parametrize("records, gate, status, says", [
    ([], "", 0, "passed: no stalls, but no TCP write was seen"),
    ([stall(1, impact="harmless")], "=all", 0, "passed: the only stalls were harmless"),
    ([stall(1, **VIA)], "", 0, "passed: the only stalls were down the chain, in php; --fail"),
    ([stall(1, **VIA)], "=all", 3, "failed: 1 stall in php"),
    ([stall(1), stall(2, **OTHER)], "", 3, "; and 1 more finding"), ([], "=some", 2, "use all")])
def test_a_gate_gives_its_reason_whatever_the_output(tmp_path, records, gate, status, says):
    done = report("--json", "-o", tmp_path / "out", f"--fail-on-stall{gate}", "-",
                  stdin=encode(run(*records)), status=status)
    [line] = done.stderr.splitlines()
    assert says in line


@pytest.mark.parametrize("scope", ["command", "netns"])
@pytest.mark.recorded
def test_traces(machine, netns, scope):
    def trace(talks, *options):
        if scope == "command":
            return machine.trace_play(*talks, netns=netns, options=["--min", "20ms", *options])[0]
        with machine.trace("--netns", netns, "--min", "20ms", *options) as live:
            machine.play(*talks, netns=netns)
        return live

    fixed, kept, idle = (two_writes(5, client=f"name {name}") for name in ("fixed", "kept", "idle"))
    before = trace([fixed, kept, idle])
    cured = Conversation(**{**vars(fixed.cured()), "port": fixed.port})
    after = trace([cured, kept], "--baseline", before.path, "--fail-on-stall")
    assert statuses(after.records) == {"fixed": "gone", "kept": "known"}
