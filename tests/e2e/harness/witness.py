"""Works out from a capture and the writers' logs alone how long each byte waited to leave.

It knows nothing of Nagle's algorithm. It is right for a conversation of one connection in which no
window, pacing or loss keeps data back, so that every wait is a hold.
"""
import bisect
import dataclasses
import itertools

from .capture import ACK, RST, SYN
from .trace import port_of, time_ns

MIN_US = 5000
# The tracer's clock reading and the capture's are a few instructions apart, but an emulated
# processor can be off the host's for a time slice or two between them.
SLACK_US = {False: 1000, True: 15000}
# A delayed-ACK timer runs for 40 ms, of which up to a tick has passed when it is set.
TIMER_US = 30000


@dataclasses.dataclass
class Wait:
    """The bytes at `seq` were written by `write`, and left or were discarded at `until_ns`."""
    port: int  # the writer's
    seq: int
    write: object
    until_ns: int
    discarded: bool

    @property
    def least_us(self):
        return (self.until_ns - self.write.ended_ns) / 1000

    @property
    def most_us(self):
        return (self.until_ns - self.write.began_ns) / 1000


def is_after(seq, other):
    return 0 < (seq - other) % 2**32 < 2**31


def waits_of_end(sends, sent, received):
    first = next(packet.seq for packet in sent if packet.flags & SYN) + 1
    totals = list(itertools.accumulate(step.value for step in sends))
    resets = sorted(packet.time_ns for packet in sent + received if packet.flags & RST)

    def wait_at(offset, until_ns, discarded=False):
        write = sends[bisect.bisect_right(totals, offset)]
        return Wait(sent[0].source, (first + offset) % 2**32, write, until_ns, discarded)

    offset = 0
    for packet in sent:
        end = (packet.seq + packet.length - first) % 2**32
        if packet.length and end > offset:
            yield wait_at(offset, packet.time_ns)
            offset = end
    if resets and totals and offset < totals[-1]:
        yield wait_at(offset, resets[0], discarded=True)


def timer_could_have_fired(data, acks, since_ns, until_ns):
    """Whether a bare ACK in that time covered data that had long been waiting for one."""
    covered = acks[0].ack if acks[0].flags & ACK else data[0].seq + 1
    for ack in (packet for packet in acks if packet.flags & ACK and is_after(packet.ack, covered)):
        owed = [packet.time_ns for packet in data if is_after(packet.seq + packet.length, covered)]
        covered = ack.ack
        if (not ack.length and since_ns <= ack.time_ns <= until_ns and owed
                and ack.time_ns - owed[0] >= TIMER_US * 1000):
            return True
    return False


class Witness:
    def __init__(self, machine, log, capture):
        self.log = log
        self.capture = capture
        self.slack_us = SLACK_US[machine.is_guest]

    def waits(self, port):
        client_port = self.log.steps(port, "client", "open")[0].client_port
        asked, answered = self.capture.flow(client_port, port), self.capture.flow(port, client_port)
        return [*waits_of_end(self.log.sends(port, "client"), asked, answered),
                *waits_of_end(self.log.sends(port, "server"), answered, asked)]

    def certain_stalls(self, port):
        """A wait so near the threshold that the clocks can't tell is left out."""
        return [wait for wait in self.waits(port) if wait.least_us >= MIN_US + self.slack_us]

    def _faults_of(self, stall, wait):
        if not wait.least_us - self.slack_us <= stall["held_us"] <= wait.most_us + self.slack_us:
            yield "wrong held_us"
        if not wait.write.began_ns - 10**6 <= time_ns(stall) <= wait.write.ended_ns + 10**6:
            yield "wrong time"
        if stall.get("pid") != wait.write.pid:
            yield "wrong process"
        if (stall.get("released_by") == "discarded") != wait.discarded:
            yield "wrong released_by"
        ends = wait.port, port_of(stall["remote"])
        if stall["cause"] == "delayed_ack" and not timer_could_have_fired(
                self.capture.flow(*ends), self.capture.flow(*reversed(ends)),
                wait.write.began_ns - self.slack_us * 1000, wait.until_ns):
            yield "no timer fired"

    def disagreements(self, port, stalls):
        """Everything in which the reported stalls differ from the waits, one to one by `seq`."""
        waits = {(wait.port, wait.seq): wait for wait in self.waits(port)}
        found = []
        for stall in stalls:
            wait = waits.pop((port_of(stall["local"]), stall["seq"]), None)
            faults = self._faults_of(stall, wait) if wait else ["false or repeated"]
            found += [f"{fault}: {stall}, {wait}" for fault in faults]
        return found + [f"missed: {wait.least_us:.0f} us, {wait}"
                        for wait in self.certain_stalls(port) if (wait.port, wait.seq) in waits]
