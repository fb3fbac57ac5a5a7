"""What `report` makes of recordings: joins, fleets, filters and outputs."""
import gzip
import os
import pty
import re
import subprocess

import pytest

from harness import BUILD, read_records
from recordings import (FIXTURE, SANITIZED, encode, findings, of_type, replay, report, run, save,
                        stall, suspect)

pytestmark = pytest.mark.unit
SENDER = run(*map(stall, range(4)))
RECEIVER = run(*map(suspect, range(1, 6)), host="db-1", began=-60)


def test_a_recording_of_schema_1_still_opens():
    recorded = read_records(FIXTURE.read_text())
    done = report("--json", FIXTURE)
    replayed = read_records(done.stdout)
    assert done.stderr == ""
    assert of_type(replayed, "stall") == of_type(recorded, "stall") != []
    fixed = ("pid", "comm", "cause", "stalls", "stalled_us")
    assert ([[finding[key] for key in fixed] for finding in findings(replayed)]
            == [[finding[key] for key in fixed] for finding in findings(recorded)])
    assert "TCP_NODELAY" in report("--explain", FIXTURE).stdout


@pytest.mark.parametrize("records", [SENDER + RECEIVER, RECEIVER + SENDER])
def test_two_ends_join_in_either_order(records):
    joint = replay("-", stdin=encode(records))
    stalls = of_type(joint, "stall")
    assert [each["evidence"] for each in stalls] == ["inferred"] + ["observed"] * 3
    assert stalls[1]["host"] == "web-1"
    assert stalls[1]["peer"] == {"pid": 903, "comm": "memcached", "host": "db-1",
                                 "ack_delay_us": 42000, "reason": "prompt_reply"}
    assert [each["seq"] for each in of_type(joint, "suspected_stall")] == [168, 210]
    assert (joint[-1]["stalls"], joint[-1]["suspected_stalls"]) == (4, 2)


def test_another_connection_with_the_same_addresses_does_not_join():
    other = run(suspect(1, connection="0000000b-0000000c"), host="db-1")
    joint = replay("-", stdin=encode(SENDER + other))
    assert {each["evidence"] for each in of_type(joint, "stall")} == {"inferred"}


def test_a_report_is_a_recording_too():
    first = report("--json", "-", stdin=encode(SENDER + RECEIVER)).stdout
    assert findings(replay("-", stdin=first.encode())) == findings(read_records(first))


def test_a_fleet_has_one_ranking_and_each_host_its_own_share(tmp_path):
    hosts = {"a": (1, 1), "b": (3, 100), "c": (2, 10)}
    paths = [save(tmp_path / host, run(*map(stall, range(count)), host=host, seconds=seconds))
             for host, (count, seconds) in hosts.items()]
    ranked = findings(replay(*paths))
    assert [(each["host"], each["stalls"], each["share"]) for each in ranked] == [
        ("b", 3, 0.00129), ("c", 2, 0.0086), ("a", 1, 0.043)]


def test_runs_of_one_host_add_up_and_their_overlap_counts_once():
    runs = (run(stall(0), stall(150)) + run(stall(150), stall(250), began=5)
            + run(stall(2000), began=100))
    done = report("--json", "-", stdin=encode(runs))
    records = read_records(done.stdout)
    assert [records[-1][key] for key in ("holds", "stalls", "duration_us")] == [4, 4, 25000000]
    assert [each["stalls"] for each in findings(records)] == [4] and "count once" in done.stderr


@pytest.mark.parametrize("zipped", ["100", "010", "001", "101", "110"])
def test_plain_and_gzip_files_can_be_joined_in_any_order(zipped):
    parts = [encode(run(*map(stall, range(400)), host=host)) for host in "abc"]
    done = report("--json", "-", stdin=b"".join(gzip.compress(part) if flag == "1" else part
                                                for part, flag in zip(parts, zipped)))
    assert (read_records(done.stdout)[-1]["stalls"], done.stderr) == (1200, "")


MIXED = encode(run(stall(1), stall(9, comm="a-very-long-nam", remote="[::1]:80", held_us=200000))
               + run(suspect(1), host="db-1"))


@pytest.mark.parametrize("arguments, held_us", [
    ([], 243000), (["--min", "43ms"], 243000), (["--min", "43001us"], 200000), (["--min=1s"], 0),
    (["--comm", "php"], 43000), (["--comm", "memcached"], 43000), (["--comm", "ph"], 0),
    (["--comm", "a-very-long-name"], 200000), (["--port", "80"], 200000),
    (["--port", "51514"], 243000), (["--port", "11311"], 43000),
    (["--port", "80", "--comm", "php"], 0), (["--port", "80", "--port", "1"], 200000),
    (["--port", "80,11211"], 243000), (["--comm", "php", "--comm", "none"], 43000),
    (["--comm", "ph*,a-*"], 243000), (["--peer", "10.0.0.0/24"], 43000),
    (["--peer", "::1", "--peer", "10.0.0.1"], 200000), (["--peer", "10.1.0.0/16"], 0)])
def test_filters_and_fail_on_stall(arguments, held_us):
    records = replay("--fail-on-stall", *arguments, "-", stdin=MIXED, status=3 if held_us else 0)
    assert (records[-1]["stalled_us"], records[-1]["suspected_stalls"]) == (held_us, 0)
    assert sum(each["stalled_us"] for each in findings(records)) == held_us


def test_a_report_says_that_it_was_filtered():
    text = " ".join(report("--port", "1,2", "--comm", "ph*", "-", stdin=MIXED).stdout.split())
    assert "Filtered: only ph*, port 1 or 2." in text


def test_a_min_below_the_recording_is_pointed_out():
    assert "were not recorded" in report("--min", "1ms", "-", stdin=MIXED).stderr


def test_text_lists_stalls_only_when_asked():
    assert "51514" not in report("-", stdin=MIXED).stdout
    assert report("--stalls", "-", stdin=MIXED).stdout.count("51514") == 2


@pytest.mark.parametrize("arguments", [
    ["-o", "a", "a"], ["--html", "./a", "a"], ["-o", "link", "b", "a"], ["--html", "a", "b"],
    ["-o", "new", "--html", "./new", "a"], ["--json", "--html", "-", "a"], ["-", "-"], [],
    ["--port", "0", "a"], ["--min", "soon", "a"], ["--peer", "10.0.0.1/33", "a"],
    ["--comm", "a*b", "a"], ["--port", ",".join("1" * 17), "a"]])
def test_bad_usage_touches_no_file(tmp_path, arguments):
    for name in "ab":
        save(tmp_path / name, SENDER)
    (tmp_path / "link").symlink_to("a")
    report(*arguments, cwd=tmp_path, status=2)
    assert (tmp_path / "a").read_bytes() == encode(SENDER) and not (tmp_path / "new").exists()


@pytest.mark.parametrize("data", [
    encode(SENDER).decode().encode("utf-16"), gzip.compress(encode(SENDER)),
    b"log: " + encode(SENDER)], ids=["utf-16", "gzip", "prefix"])
def test_the_page_overwrites_no_form_of_recording(tmp_path, data):
    (tmp_path / "a").write_bytes(data)
    report("--html", tmp_path / "a", FIXTURE, status=2)
    assert (tmp_path / "a").read_bytes() == data


def test_standard_input_is_not_overwritten_either(tmp_path):
    path = save(tmp_path / "a", SENDER)
    with path.open() as stdin:
        assert subprocess.run([SANITIZED, "report", "-o", path, "-"], stdin=stdin).returncode == 2
    assert path.read_bytes() == encode(SENDER)


@pytest.mark.parametrize("option", ["-o", "--html"])
def test_a_full_disk_is_an_error(option):
    assert "No space left" in report(option, "/dev/full", FIXTURE, status=1).stderr


@pytest.mark.full
def test_the_page_is_finished_when_the_text_has_no_reader(tmp_path):
    source = save(tmp_path / "a", run(*map(stall, range(10000))))
    subprocess.run(["bash", "-o", "pipefail", "-c", '"$0" report --json --html "$1" "$2" | head -1',
                    SANITIZED, tmp_path / "page", source], check=True)
    assert "10,000" in (tmp_path / "page").read_text()


def write_many(stream, count):
    """Both ends of `count` stalls, far more than fit in memory at once."""
    for make, host in ((suspect, "db-1"), (stall, "web-1")):
        start, line, _ = encode(run(make(1), host=host)).splitlines(keepends=True)
        before, after = line.split(b'"seq":42')
        stream.write(start)
        stream.writelines(b'%b"seq":%d%b' % (before, seq, after) for seq in range(count))
    stream.close()


@pytest.mark.full
def test_a_long_input_joins_exactly_in_little_memory_and_shows_progress(tmp_path):
    count = 300000
    terminal, its_end = pty.openpty()
    process = subprocess.Popen(
        ["prlimit", f"--data={64 << 20}", BUILD / "nagleprobe", "report", "--html", "-", "-"],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=its_end, env={"TMPDIR": tmp_path})
    write_many(process.stdin, count)
    page = process.stdout.read().decode()
    assert process.wait() == 0 and f"{count:,} observed" in page and "0 suspected" in page
    assert re.search(rb"Reading: \d+ records", os.read(terminal, 4096))
    assert list(tmp_path.iterdir()) == []
    os.close(terminal)
    os.close(its_end)


@pytest.mark.full
def test_only_a_long_input_needs_a_temporary_folder():
    env = {"TMPDIR": "/nonexistent"}
    report(FIXTURE, env=env)
    long = encode(run(*map(stall, range(120000))))
    assert "Set TMPDIR" in report("-", stdin=long, env=env, status=1).stderr
