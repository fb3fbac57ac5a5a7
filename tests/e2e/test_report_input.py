"""Recordings as they really arrive."""
import gzip
import json

import pytest

from harness import read_records
from recordings import encode, findings, of_type, replay, report, run, stall

pytestmark = pytest.mark.unit
BOM = b"\xef\xbb\xbf"
RECORDS = run(*(stall(number, comm="caf\u00e9 \U0001f600") for number in range(3)))
CLEAN = encode(RECORDS, ensure_ascii=False)
LINES = CLEAN.splitlines(keepends=True)


def with_line(line, before=2):
    return b"".join([*LINES[:before], line, *LINES[before:]])


@pytest.fixture(scope="module")
def clean():
    records = replay("-", stdin=CLEAN)
    assert [(each["comm"], each["stalls"]) for each in findings(records)] == [
        ("caf\u00e9 \U0001f600", 3)]
    return records


SAME = {
    "byte-order mark": BOM + CLEAN,
    "byte-order mark inside": with_line(BOM),
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "blank lines": b"\n" + CLEAN.replace(b"\n", b"\n \t\n\n"),
    "no last newline": CLEAN.rstrip(),
    "no newline between records": CLEAN.replace(b"\n", b"", 2),
    "zeros from a crash": with_line(bytes(100000)),
    "utf-16": CLEAN.decode().encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN.decode()).encode("utf-16-be"),
    "gzip": gzip.compress(BOM + CLEAN),
    "gzip in parts": b"".join(map(gzip.compress, LINES)),
    "sorted, spaced and escaped": encode(RECORDS, sort_keys=True, separators=(", ", ": ")),
    "cut from a log": b"".join(b"Jan 31 12:00:00 web-1 nagleprobe[7]: " + line for line in LINES),
    "numbers as floats": CLEAN.replace(b"43000", b"4.3e4").replace(b":4121", b":4121.0"),
    "null for unknown": CLEAN.replace(b'"seq"', b'"peer":null,"seq"'),
    "another time zone": CLEAN.replace(b"T12", b"T14").replace(b'Z"', b'+02:00"'),
}


@pytest.mark.parametrize("form", SAME)
def test_reads_like_a_clean_file(clean, form):
    done = report("--json", "-", stdin=SAME[form])
    assert (read_records(done.stdout), done.stderr) == (clean, "")


SKIPPED = {
    "unknown field": (CLEAN.replace(b'"seq"', b'"cwnd":{"a":[1]},"seq"'), 2, 'field "cwnd"'),
    "unknown type": (with_line(b'{"type":"gossip"}\n' * 2), 3, 'record type "gossip"'),
    "unknown value": (CLEAN.replace(b'"client"', b'"relay"'), 2, 'role "relay"'),
    "output of a command": (with_line(b"GET / 200\n"), 3, "not a JSON object"),
    "the same with no newline": (with_line(b"working..."), 3, "not a JSON object"),
    "text before the start": (b"nohup: ignoring input\n" + CLEAN, 1, "before the first record"),
    "stump before a record": (with_line(LINES[1][:50]), 3, "skipped"),
    "bad number": (with_line(encode([stall(9, held_us=-1)])), 3, '"held_us" should be'),
    "bad endpoint": (with_line(encode([stall(9, local="[:80")])), 3, 'not "[:80"'),
    "missing field": (with_line(encode([stall(9, held_us=None)])), 3, '"held_us" is missing'),
    "cut gzip": (gzip.compress(CLEAN)[:-4], 6, "gzip data is cut off"),
}


@pytest.mark.parametrize("form", SKIPPED)
def test_warns_once_of_what_it_skips(clean, form):
    data, line, cause = SKIPPED[form]
    done = report("--json", "-", stdin=data)
    assert read_records(done.stdout) == clean
    [warning] = done.stderr.splitlines()
    assert f"warning: standard input: line {line}: " in warning and cause in warning


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_a_recording_cut_off_by_a_crash_keeps_its_whole_records(ending):
    done = report("--json", "-", stdin=(b"".join(LINES[:3]) + LINES[3][:70]).replace(b"\n", ending))
    summary = read_records(done.stdout)[-1]
    assert (summary["stalls"], summary["holds"], summary["duration_us"]) == (2, 2, 93000)
    assert "line 4: skipped: the record is cut off" in done.stderr and "no summary" in done.stderr


@pytest.mark.parametrize("cut", [1, 9, 60, LINES[2].index(b'"comm":') + 7])
def test_a_run_appended_after_a_crash_is_read(cut):
    later = encode(run(stall(400), began=20))
    records = replay("-", stdin=b"".join(LINES[:2]) + LINES[2][:cut] + later)
    assert (records[0]["host"], records[-1]["stalls"]) == ("web-1", 2)


def test_stalls_picked_out_by_grep_are_read():
    done = report("--json", "-", stdin=b"".join(LINES[1:3]))
    assert read_records(done.stdout)[-1]["stalls"] == 2 and "no start record" in done.stderr


def test_a_summary_that_counts_other_stalls_is_pointed_out():
    assert "counts 3 stalls, but the run holds 2" in report(
        "-", stdin=b"".join(LINES[:1] + LINES[2:])).stderr


def test_a_name_that_is_not_utf8_stays_text():
    records = replay("-", stdin=encode(run(stall(0))).replace(b"php", b"p\xff\\u001b"))
    assert of_type(records, "stall")[0]["comm"] == "p\\xff\x1b"


def test_many_warnings_are_only_counted():
    warnings = report("-", stdin=with_line(b"noise\n" * 500)).stderr.splitlines()
    assert len(warnings) == 11 and "490 more" in warnings[-1]


REFUSED = {
    "newer schema": (CLEAN + b'{"type":"start","schema":2,"time":7}\n', 6, "schema 2 is newer"),
    "empty": (b"", 1, "not a recording"),
    "text output": (b"\nTracing php (4121) with fentry.\nTIME PID\n", 2, "text output"),
    "other json": (b'{"level":"info"}\n' * 1000, 1, 'no "type"'),
    "other types": (b'{"type":"login"}\n', 1, '"login"'),
    "array": (json.dumps(RECORDS).encode(), 1, "jq -c '.[]'"),
    "indented": (encode(RECORDS, indent=2, separators=None), 1, "jq -c"),
    "other capture": (b"GMBU\x00\x02", 1, "editcap"),
    "damaged gzip": (gzip.compress(CLEAN)[:10] + b"\xff" * 99, 1, "gzip data is damaged"),
    "long line": (with_line(b'{"a":"' + b"x" * 2 ** 20 + b'"}\n'), 3, "limit of 1 MiB"),
    "deep": (with_line(b'{"a":' + b"[" * 32 + b"]" * 32 + b"}\n"), 3, "limit of 32 levels"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_refuses_with_the_file_the_line_and_the_cause(tmp_path, form):
    data, line, cause = REFUSED[form]
    (tmp_path / "in").write_bytes(data)
    (tmp_path / "out").write_text("kept")
    done = report("-o", tmp_path / "out", tmp_path / "in", status=1)
    [message] = done.stderr.splitlines()
    assert f"{tmp_path}/in: line {line}: " in message and cause in message
    assert (tmp_path / "out").read_text() == "kept"


def test_input_at_the_limits_is_read(clean):
    deep = b'{"type":"x","a":' + b"[" * 31 + b"]" * 31 + b"}"
    assert replay("-", stdin=with_line(deep.ljust(2 ** 20) + b"\n")) == clean


@pytest.mark.parametrize("path, cause", [("/nonexistent", "No such file"), ("/", "Is a directory"),
                                         ("/dev/zero", "limit"), ("/dev/urandom", "line")])
def test_refuses_what_is_no_file_of_records(path, cause):
    message = report(path, status=1).stderr
    assert path in message and cause in message
