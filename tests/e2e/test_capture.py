"""`report` on packet captures that the tests make up."""
import gzip
import os
import signal
import subprocess
import time

import pytest

from packets import ACK, LINKS, SECRET, conversation, pcap, pcap_header, pcap_record, pcapng, udp
from recordings import SANITIZED, findings, of_type, replay, report, run, save, stall, suspect

pytestmark = pytest.mark.unit
TALK = conversation()
FRAMES = [[first, first + 1, first + 2] for first in range(4, 24, 4)]


def stalls_in(data):
    return of_type(replay("-", stdin=data), "stall")


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("link", LINKS)
def test_each_link_and_tunnel(link, version):
    assert [each["frames"] for each in stalls_in(pcap(TALK, link, version))] == FRAMES


@pytest.mark.parametrize("data", [
    pcap(TALK, order=">"), pcap(TALK, snap=54), gzip.compress(pcap(TALK)), pcap(TALK)[:-9],
    pcapng(TALK, ["ethernet"]), pcapng(TALK, ["cooked", "ethernet", "loopback"], ">"),
    pcapng(TALK[:9], ["raw"], ">") + pcapng([], []) + pcapng(TALK[9:], ["ethernet"]),
    gzip.compress(pcapng(TALK[:9], ["raw"])) + pcapng(TALK[9:], ["raw"])],
    ids=["big-endian", "short snap", "gzip", "cut", "pcapng", "mixed links", "mixed sections",
         "gzip and plain"])
def test_each_form_of_file(data):
    assert [each["frames"] for each in stalls_in(data)] == FRAMES


@pytest.mark.parametrize("segments, count", [
    (TALK[3:], 5), (TALK[9:], 3), ([copy for each in TALK for copy in (each, each)], 5),
    (TALK + conversation(start=10**6), 10),
    (conversation(gap=9000), 0), (conversation(delay=900), 0), (conversation(delay=900000), 0),
    (conversation(body=8960), 0), (conversation(window=4), 0),
    (sorted(TALK + [each._replace(us=each.us + 20000) for each in TALK if each.size == 4]), 0)],
    ids=["no handshake", "rotated", "seen twice", "port used again", "pause", "prompt ack",
         "no timer is so slow", "full segment", "closed window", "retransmission"])
def test_stalls_and_their_lookalikes(segments, count):
    records = replay("-", stdin=pcap(segments))
    assert len(of_type(records, "stall")) == count and not of_type(records, "suspected_stall")


@pytest.mark.parametrize("talk", [conversation(head=4000, body=2000), conversation(9, gap=1200)],
                         ids=["small buffer", "program that waits"])
def test_what_a_capture_cannot_tell_is_suspected(talk):
    records = replay("--fail-on-stall", "-", stdin=pcap(talk))
    [finding] = findings(records)
    assert finding["cause"] == "suspected" and "nagleprobe --port 7000" in finding["fix"]
    assert "seen to fire" not in finding["why"] and of_type(records, "suspected_stall")[0]["frames"]


@pytest.mark.parametrize("gap, suspected", [(450, 1), (1500, 0)])
def test_lone_release_is_suspected_only_if_a_busy_kernel_could_have_made_it(gap, suspected):
    records = replay("-", stdin=pcap(conversation(1, gap=gap)))
    assert [len(of_type(records, kind)) for kind in ("stall", "suspected_stall")] == [0, suspected]


def test_releases_that_are_slow_for_a_kernel_are_suspected():
    """Those of a relay whose own sender was released by a timer on the same tick."""
    records = replay("-", stdin=pcap(conversation(9, gap=160)))
    assert [len(of_type(records, kind)) for kind in ("stall", "suspected_stall")] == [1, 8]


@pytest.mark.parametrize("reply_later, body, counts", [
    (100, 8, [10, 8]), (0, 8, [18, 0]), (100, 9, [18, 0])],
    ids=["relay", "answered in turn", "another size"])
def test_quick_relay_is_told_by_the_release_that_feeds_it(reply_later, body, counts):
    inbound = [each._replace(from_client=not each.from_client,
                             us=each.us + reply_later * (each.size == 2))
               for each in conversation(9, body=body, delay=44050, port=40001)]
    outbound = conversation(9, gap=80, start=20)
    records = replay("-", stdin=pcap(sorted(inbound + outbound)))
    assert [len(of_type(records, kind)) for kind in ("stall", "suspected_stall")] == counts


def test_a_finding_says_only_what_the_packets_show(tmp_path):
    (tmp_path / "slow").write_bytes(pcap(TALK))
    records = replay(tmp_path / "slow", "--fail-on-stall", status=3)
    first, [finding] = of_type(records, "stall")[0], findings(records)
    assert (first["evidence"], first["upper_bound"], first["held_us"]) == ("inferred", True, 44030)
    assert not {"pid", "comm", "write_bytes"} & {*first, *finding}
    shown = subprocess.run(["tshark", "-r", tmp_path / "slow", "-Y", finding["filter"], "-Tfields",
                            "-eframe.number"], check=True, text=True, capture_output=True).stdout
    assert list(map(int, shown.split())) == sum(FRAMES, [])
    text = report(tmp_path / "slow", "--explain", "--stalls", "--html", tmp_path / "page").stdout
    page = (tmp_path / "page").read_text()
    assert "the client at 10.0.0.1 > 10.0.0.2:7000" in text and "frames 4/5/6" in text
    assert all(finding["filter"] in each and SECRET[:4].decode() not in each
               for each in (text, page))
    assert findings(replay(save(tmp_path / "again", records))) == [finding]
    assert "overwrite" in report("--html", tmp_path / "slow", tmp_path / "again", status=2).stderr


@pytest.mark.parametrize("data, says", [
    (pcap([each for each in TALK if each.from_client]), "only one direction"),
    (pcap_header() + pcap_record(0, udp(53, b"name")), "no TCP"), (pcap_header(), "no TCP"),
    (pcap([each for each in TALK if each.flags != ACK]), "no ACK without data")])
def test_a_capture_that_can_show_nothing_does_not_say_no_stalls(data, says):
    for output in report("-", stdin=data), report("--html", "-", "-", stdin=data):
        assert says in output.stdout and "No stalls" not in output.stdout
    assert says in report("--fail-on-stall", "-", stdin=data, status=1).stderr
    recording = report("--json", "-", stdin=data).stdout.encode()
    report("--fail-on-stall", "-", stdin=recording, status=1)


def test_a_blind_capture_fails_the_gate_beside_a_sound_one(tmp_path):
    (tmp_path / "sound").write_bytes(pcap(conversation(delay=100)))
    report("--fail-on-stall", tmp_path / "sound")
    report("--fail-on-stall", tmp_path / "sound", "-", stdin=pcap_header(), status=1)


@pytest.mark.parametrize("form, status", [("wifi as ethernet", 0), ("netmon2", 1), ("snoop", 1),
                                          ("ngsniffer", 1)])
def test_the_editcap_command_makes_a_capture_readable(tmp_path, form, status):
    if status:
        subprocess.run(["editcap", "-F", form, "-", tmp_path / "FILE"], input=pcap(TALK),
                       check=True)
    else:
        (tmp_path / "FILE").write_bytes(pcap_header() + pcap(TALK, "wifi")[24:])
    message = report(tmp_path / "FILE", status=status).stderr
    assert "JSON object" not in message
    subprocess.run(message.split("with: ")[1].split(), cwd=tmp_path, check=True)
    assert len(of_type(replay(tmp_path / "new.pcapng"), "stall")) == 5


def test_frames_are_numbered_as_in_wireshark_among_custom_blocks(tmp_path):
    (tmp_path / "a").write_bytes(pcapng(TALK, ["ethernet"], custom=True))
    [finding] = findings(replay(tmp_path / "a"))
    shown = subprocess.run(["tshark", "-r", tmp_path / "a", "-Y", finding["filter"], "-Tfields",
                            "-etcp.len"], check=True, text=True, capture_output=True).stdout
    assert shown.split() == ["4", "0", "8"] * 5


def test_an_unknown_link_is_named_and_the_command_converts_it(tmp_path):
    ppp = pcap(TALK, "loopback").replace(b"\2\0\0\0\x45", b"\xff\3\0\x21\x45")
    (tmp_path / "FILE").write_bytes(ppp[:20] + b"\x09\0\0\0" + ppp[24:])
    message = report(tmp_path / "FILE", status=1).stderr
    assert "link type 9 (PPP)" in message
    subprocess.run(message.split("with: ")[1].split(), cwd=tmp_path, check=True,
                   capture_output=True)
    assert len(of_type(replay(tmp_path / "converted.pcapng"), "stall")) == 5
    assert "-s 160" in report("-", stdin=pcap(TALK, snap=40), status=1).stderr
    assert "copy the file again" in report("-", stdin=pcap(TALK)[:9], status=1).stderr


@pytest.mark.parametrize("first", [0, 3], ids=["handshake", "no handshake"])
@pytest.mark.parametrize("kind, counts", [("stall", (5, 0)), ("suspected_stall", (5, 0)),
                                          ("ack_wait", (4, 0))])
def test_a_recording_of_one_end_and_a_capture_count_a_stall_once(tmp_path, first, kind, counts):
    (tmp_path / "capture").write_bytes(pcap(TALK[first:]))
    (tmp_path / "other end").write_bytes(pcap(TALK[3:]))
    record = (stall(0, seq=1005, connection="000003e9-00001389", remote="10.0.0.2:7000")
              if kind == "stall" else
              suspect(0, type=kind, seq=1005, connection="00001389-000003e9",
                      local="10.9.0.2:7000"))
    records = replay(*tmp_path.iterdir(), save(tmp_path / "recording", run(record)))
    assert tuple(len(of_type(records, each)) for each in ("stall", "suspected_stall")) == counts
    if kind == "stall":
        assert [each.get("comm") for each in of_type(records, "stall")].count("php") == 1


def test_a_capture_is_a_baseline(tmp_path):
    (tmp_path / "before").write_bytes(pcap(TALK))
    [finding] = findings(replay("--baseline", tmp_path / "before", "-",
                                stdin=pcap(conversation(delay=100))))
    assert (finding["status"], finding["before"]["stalls"]) == ("gone", 5)


@pytest.mark.parametrize("port, status", [(7000, 0), (7001, 3)])
def test_a_capture_and_a_recording_are_each_others_baseline(tmp_path, port, status):
    (tmp_path / "capture").write_bytes(pcap(TALK))
    paths = tmp_path / "capture", save(tmp_path / "a", run(stall(1, remote=f"10.0.0.2:{port}")))
    for pair in paths, paths[::-1]:
        report("--fail-on-stall", "--baseline", *pair, status=status)


def test_the_ctrl_c_that_ends_tcpdump_spares_the_report():
    with subprocess.Popen([SANITIZED, "report", "-"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        # More than a pipe holds, so that it is known to be reading.
        process.stdin.write(pcap(conversation(500)))
        process.stdin.flush()
        os.kill(process.pid, signal.SIGINT)
        time.sleep(0.1)
        assert b"500 stalls" in process.communicate()[0] and process.returncode == 0
