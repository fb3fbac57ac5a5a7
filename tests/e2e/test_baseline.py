"""--baseline: what is new, known and gone."""
import pytest

from harness import Conversation, two_writes
from recordings import at, findings, of_type, replay, report, run, save, stall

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
