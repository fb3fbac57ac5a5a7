"""A finding is read at a glance, says each thing once, and is that of most of its time."""
import re

import pytest

from packets import conversation, pcap
from recordings import FIXTURE, encode, findings, replay, report, run, save, stall, suspect

pytestmark = pytest.mark.unit
BLOCKING = {"impact": "blocking", "basis": "both_waited"}
UNKNOWN = {"impact": "unknown", "basis": "writer_went_on"}
PEER = {"pid": 903, "comm": "memcached", "ack_delay_us": 42000, "reason": "prompt_reply"}
WORDY = {"comm": "python3.11-long", "exe": "python3", "role": "server", "pod": "p" * 60,
         "local": "[2001:db8:1111:2222:3333:4444:5555:6666]:443", "peer": PEER, **UNKNOWN,
         "stack": [f"{name * 4} at {name * 3}.py:4 (python)" for name in ("save_cart", "checkout")]}


def text_of(*records, options=()):
    return report(*options, "-", stdin=encode(run(*records))).stdout


@pytest.mark.parametrize("data", [
    FIXTURE.read_bytes(), pcap(conversation(90)), encode(run(*map(suspect, range(5)))),
    encode(run(*(stall(n, **WORDY) for n in range(9)))),
    *(encode(run(stall(1, cause=cause, peer=PEER, **BLOCKING)))
      for cause in ("delayed_ack", "late_reply", "round_trip", "loss", "cork", "autocork"))],
    ids=lambda data: "")
@pytest.mark.parametrize("baseline", [False, True])
def test_eight_lines_of_100_columns_with_the_fix_among_them(tmp_path, data, baseline):
    (tmp_path / "input").write_bytes(data)
    text = report(*["--baseline", tmp_path / "input"] * baseline, tmp_path / "input").stdout
    *shown, _ = text.split("\n\n")
    assert shown and max(map(len, text.splitlines())) <= 100
    assert all(len(each.splitlines()) <= 8 and "\n  Fix " in each for each in shown), text


def test_the_rest_comes_with_explain_and_stack():
    record = stall(1, **WORDY)
    brief, full, stacks = (text_of(record, options=each)
                           for each in ([], ["--explain"], ["--stack"]))
    assert "Where" in brief and not re.search("Held|Median|quickack", brief)
    assert all(part in full for part in ("Held", "Median", "quickack", "Runs in"))
    assert "Held" in stacks and "Median" not in stacks


def test_no_line_ends_between_a_number_and_its_unit():
    records = [stall(n, comm="x" * (n % 15 + 1), peer={**PEER, "comm": "y" * (n // 15 + 1)},
                     remote=f"10.0.0.2:{n + 1}", connection=f"{n:08x}-0000000b")
               for n in range(225) for _ in "ab"]
    text = text_of(*records, *({**each, "seq": 1} for each in records), options=["--explain"])
    assert not re.search(r"\d\n +(B|us|ms|s)\b", text) and re.search(r"\n +[\d.]+ ms", text)


def test_equal_writes_are_folded():
    assert "Writes 327 B 4 times, then 9 B." in text_of(stall(
        1, previous_write_bytes=327, held_writes=4, write_bytes=[327, 327, 327, 9]))


@pytest.mark.parametrize("pid, is_offered", [(903, True), (4121, False)])
def test_the_peer_is_offered_only_if_it_is_another_process(pid, is_offered):
    [finding] = findings(replay("-", stdin=encode(run(stall(1, peer={**PEER, "pid": pid})))))
    assert ("QUICKACK" in finding["alternatives"]) == ("route" in finding) == is_offered


def test_the_page_has_its_top_finding_once(tmp_path):
    source = save(tmp_path / "a", run(stall(1, **BLOCKING)))
    [finding] = findings(replay(source))
    page = report("--html", "-", source).stdout
    assert page.count(finding["fix"]) == page.count(finding["pattern"]) == 1


def test_a_few_stalls_of_another_kind_neither_relabel_a_finding_nor_vanish():
    records = [stall(0, **BLOCKING), *(stall(n, **UNKNOWN) for n in range(1, 20))]
    [finding] = findings(replay("-", stdin=encode(run(*records))))
    assert (finding["impact"], finding["advice"]) == ("unknown", "measure_first")
    assert "The other 1 blocked" in " ".join(text_of(*records).split())


def test_it_is_time_that_counts_and_not_the_number_of_stalls():
    short = [stall(n, held_us=6000, write_bytes=[99], **UNKNOWN) for n in range(5)]
    [finding] = findings(replay("-", stdin=encode(run(*short, stall(9, **BLOCKING)))))
    assert (finding["impact"], finding["write_bytes"]) == ("blocking", [11])
