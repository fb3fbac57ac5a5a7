"""Real captures, held against the kernel's own verdicts on the same runs."""
import struct

import pytest

from harness import BUILD, TREE, Conversation, port_of, read_records, rounds
from harness.generator import QUIRKS, generate
from harness.tun import NEAR
from recordings import of_type, replay
from test_cases import DECOYS, STALLING

pytestmark = pytest.mark.machines("host")


def capture(machine, netns, device, play):
    """Returns a trace with a low --min, and the path of the capture."""
    tap = machine.start(*netns.enter, BUILD / "tests/capture", device,
                        *["leaving"] * (device == "lo"))
    tap.wait_for("listening")
    with machine.trace("--netns", netns, "--min", "1ms") as trace:
        play()
    assert tap.stop() == 0, tap
    return trace, tap.folder / "stdout"


def place(stall):
    return port_of(stall["local"]), stall["seq"]


def score(name, stalls, path):
    """Precision: the kernel held those bytes too. Recall: of Nagle's waits for a delayed ACK."""
    records = replay(path)
    found, doubted = (set(map(place, of_type(records, "stall"))),
                      {(port_of(each["remote"]), each["seq"])
                       for each in of_type(records, "suspected_stall")})
    wanted = {place(each) for each in stalls if each["cause"] == "delayed_ack"}
    wrong = found - set(map(place, stalls))
    figures = 1 - len(wrong) / len(found), len(wanted & (found | doubted)) / len(wanted)
    print(f"{name}: {len(wanted)} stalls, precision {figures[0]:.3f}, recall {figures[1]:.3f}, "
          f"{len(wanted & doubted)} of those only suspected; wrong {sorted(wrong)[:9]}, "
          f"missed {sorted(wanted - found - doubted)[:9]}")
    return figures


@pytest.mark.recorded
def test_real_programs_and_decoys(machine, netns):
    def play():
        for case in [*STALLING, *DECOYS]:
            machine.run(*netns.enter, "/usr/bin/python3", TREE / "tests/cases/run", case, "bad")
        machine.play(*(Conversation(f"set nodelay 1; repeat 30; write 50; tick {ms}; end", "drain")
                       for ms in (10, 30, 50, 70)), netns=netns, jobs=4)

    trace, path = capture(machine, netns, "lo", play)
    assert min(score("programs", trace.stalls(), path)) >= 0.98
    both = replay(path, trace.path)
    assert len(of_type(both, "stall")) <= 1.02 * len(trace.stalls())


@pytest.mark.release
def test_generated_conversations(machine):
    netns = machine.netns(1500)
    talks = [generate(seed, 1500, QUIRKS[seed % len(QUIRKS)]) for seed in range(1000)]
    trace, path = capture(machine, netns, "lo", lambda: machine.play(
        *talks, netns=netns, jobs=12, timeout=900))
    assert min(score("generated", trace.stalls(), path)) >= 0.98


def view(path, client_side):
    """The mirror shows each packet at both ends. At the client's, the server's port is FAR's."""
    data, at = path.read_bytes(), 24
    kept = [data[:at]]
    while at < len(data):
        size = 16 + struct.unpack_from("<I", data, at + 8)[0]
        source, port = data[at + 28:at + 32], struct.unpack_from("!H", data, at + 36)[0]
        if ((source == bytes(map(int, NEAR.split(".")))) == (port >= 32768)) == client_side:
            kept.append(data[at:at + size])
        at += size
    return b"".join(kept)


@pytest.mark.parametrize("round_trip", [10, 60])
@pytest.mark.recorded
def test_long_paths_at_each_end(machine, netns, round_trip):
    far = netns.far("mirror", round_trip / 2)
    talks = [generate(seed, 1500, **far) for seed in range(150)] + [
        Conversation(rounds(12, f"write {size}; write 8; read 2"),
                     rounds(12, f"read {size + 8}; write 2"), **far) for size in range(4, 1400, 99)]
    trace, path = capture(machine, netns, "tun0",
                          lambda: machine.play(*talks, jobs=12, timeout=900))
    for end in "client", "server":
        part = machine.path(end)
        part.write_bytes(view(path, end == "client"))
        assert min(score(f"{round_trip} ms, at the {end}", trace.stalls(), part)) >= 0.95


@pytest.mark.alone
def test_tcpdump_through_a_pipe_into_the_static_binary(machine, netns):
    talk = Conversation(rounds(6, "write 4; write 8; read 2"), rounds(6, "read 12; write 2"))
    pipe = machine.start(*netns.enter, "sh", "-c", "tcpdump --immediate-mode -i any -s 160 -c 24 "
                         f"-w - | {BUILD}/static/nagleprobe report --json -")
    pipe.wait_for("listening")
    machine.play(talk, netns=netns)
    assert len(of_type(read_records(pipe.finish().stdout), "stall")) >= 3
