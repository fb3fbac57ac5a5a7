"""Recordings made up for the tests of `report`, and a way to run it on them."""
import datetime
import json
import subprocess

from harness import BUILD, TREE, read_records

FIXTURE = TREE / "tests/fixtures/schema-1.jsonl"
SANITIZED = BUILD / "sanitized/nagleprobe"
NOON = datetime.datetime(2026, 1, 31, 12)


def at(seconds):
    return (NOON + datetime.timedelta(seconds=seconds)).isoformat(timespec="microseconds") + "Z"


def stall(number, **changes):
    """As a sender records it, with its peer out of sight."""
    return {"type": "stall", "time": at(number / 20), "pid": 4121, "tid": 4121, "comm": "php",
            "local": "10.0.0.1:51514", "remote": "10.0.0.2:11211", "role": "client",
            "connection": "0000000a-0000000b", "seq": 42 * number, "bytes": 11, "held_us": 43000,
            "held_by": "nagle", "released_by": "ack", "cause": "delayed_ack",
            "evidence": "inferred", "ahead_bytes": 31, "held_writes": 1, "write_bytes": [11],
            **changes}


def suspect(number, **changes):
    """The other end of stall(number), behind NAT."""
    return {"type": "suspected_stall", "time": at(number / 20), "pid": 903, "comm": "memcached",
            "ack_delay_us": 42000, "reason": "prompt_reply", "local": "10.9.0.2:11311",
            "remote": "10.9.0.1:40000", "role": "server", "connection": "0000000b-0000000a",
            "seq": 42 * number, **changes}


def run(*records, host="web-1", began=0, seconds=10):
    held = [record["held_us"] for record in records if record["type"] == "stall"]
    return [{"type": "start", "time": at(began), "schema": 1, "version": "0.1.0",
             "backend": "fentry", "host": host, "kernel": "6.12", "min_us": 5000},
            *records,
            {"type": "summary", "time": at(began + seconds), "holds": len(held),
             "stalls": len(held), "stalled_us": sum(held), "lost": 0,
             "duration_us": seconds * 1000000}]


def encode(records, **options):
    options.setdefault("separators", (",", ":"))
    return "".join(json.dumps(record, **options) + "\n" for record in records).encode()


def save(path, records):
    path.write_bytes(encode(records))
    return path


def of_type(records, kind):
    return [record for record in records if record["type"] == kind]


def findings(records):
    return [dict(record, time=None) for record in of_type(records, "finding")]


def report(*arguments, stdin=b"", status=0, **options):
    done = subprocess.run([SANITIZED, "report", *arguments], input=stdin, capture_output=True,
                          timeout=120, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode(errors="replace")
    assert done.returncode == status and "Sanitizer" not in done.stderr, done.stderr
    return done


def replay(*arguments, **options):
    return read_records(report("--json", *arguments, **options).stdout)
