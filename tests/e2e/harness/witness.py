"""Works out from a capture and the writers' logs alone how long each byte waited to leave.

It knows nothing of Nagle's algorithm. It is right for a conversation of one connection in which no
congestion window, pacing or loss keeps data back, so that every wait inside the peer's window is a
hold.
"""
import bisect
import collections
import dataclasses
import itertools

from .capture import ACK, RST, SYN
from .trace import port_of, time_ns
from .workload import SENDS

MIN_US = 5000
# The tracer's clock reading and the capture's are a few instructions apart, but an emulated
# processor can be off the host's for a time slice or two between them.
SLACK_US = {False: 1000, True: 15000}
# A delayed-ACK timer runs for 40 ms, of which up to a tick has passed when it is set. It is set
# by the tick count, which lags as well while an emulated processor waits.
TIMER_US = 30000

# An emulated processor can stop for any time between the tracer's clock reading and the capture's.
OF_TIME = {"starts early", "starts late", "too short", "too long"}

Fault = collections.namedtuple("Fault", "kind stall wait")


@dataclasses.dataclass
class Wait:
    """The bytes at `seq`, from `write`, could have left at `free_ns` and did at `until_ns`."""
    port: int  # the writer's
    seq: int
    write: object
    free_ns: int
    until_ns: int
    discarded: bool

    @property
    def least_us(self):
        return (self.until_ns - self.free_ns) / 1000

    @property
    def most_us(self):
        return (self.until_ns - self.write.began_ns) / 1000


def is_after(seq, other):
    return 0 < (seq - other) % 2**32 < 2**31


def window_opened_ns(received, first, end_seq, otherwise):
    """When the peer first offered room for the bytes up to `end_seq`."""
    scale = received[0].scale
    return next((packet.time_ns for packet in received if packet.flags & (ACK | SYN)
                 and not is_after(end_seq, first + packet.window if packet.flags & SYN
                                  else packet.ack + (packet.window << scale))), otherwise)


def waits_of_end(sends, sent, received):
    first = sent[0].seq + 1
    totals = list(itertools.accumulate(step.value for step in sends))
    resets = sorted(packet.time_ns for packet in sent + received if packet.flags & RST)
    offset = previous_ns = 0

    def wait(end, until_ns, discarded=False):
        write = sends[bisect.bisect_right(totals, offset)]
        free_ns = max(write.ended_ns, previous_ns,
                      window_opened_ns(received, first, first + end, until_ns))
        return Wait(sent[0].source, (first + offset) % 2**32, write, free_ns, until_ns, discarded)

    for packet in sent:
        end = (packet.seq + bool(packet.flags & SYN) + packet.length - first) % 2**32
        if packet.length and end > offset:
            yield wait(end, packet.time_ns)
            offset, previous_ns = end, packet.time_ns
    if resets and totals and offset < totals[-1]:
        yield wait(totals[-1], resets[0], discarded=True)


def timer_could_have_fired(data, acks, since_ns, until_ns, slack_us):
    """Whether a bare ACK in that time covered data that had long been waiting for one."""
    covered = acks[0].ack if acks[0].flags & ACK else data[0].seq + 1
    for ack in (packet for packet in acks if packet.flags & ACK and is_after(packet.ack, covered)):
        owed = [packet.time_ns for packet in data if is_after(packet.seq + packet.length, covered)]
        covered = ack.ack
        if (not ack.length and since_ns <= ack.time_ns <= until_ns and owed
                and ack.time_ns - owed[0] >= (TIMER_US - slack_us) * 1000):
            return True
    return False


def join_relays(stalls):
    """When an ACK ends Nagle's hold on bytes that were corked meanwhile, a second stall follows.

    The capture shows one wait for the two.
    """
    joined = {}
    for stall in stalls:
        key = stall["local"], stall["seq"]
        first = joined.get(key)
        if first and first["held_by"] == "nagle" and stall["held_by"] == "cork":
            joined[key] = {**first, "held_by": "cork", "released_by": stall.get("released_by"),
                           "held_us": first["held_us"] + stall["held_us"]}
        else:
            joined[object() if first else key] = stall
    return joined.values()


class Witness:
    def __init__(self, machine, log, capture, one_way_ms=0):
        """The capture has each packet as it left; it arrived `one_way_ms` later, or so."""
        self.log = log
        self.unprobed_ns = machine.unprobed_ns()
        self.capture = capture
        self.slack_us = SLACK_US[machine.is_guest] + one_way_ms * 300
        self.one_way_ns = one_way_ms * 10**6
        self.judges_times = not (machine.is_guest and machine.is_live)

    def _arrivals(self, source, destination):
        return [packet._replace(time_ns=packet.time_ns + self.one_way_ns)
                for packet in self.capture.flow(source, destination)]

    def waits(self, port):
        client_port = self.log.steps(port, "client", "open")[0].client_port
        return [wait for side, ends in (("client", (client_port, port)),
                                        ("server", (port, client_port)))
                for wait in waits_of_end(self.log.sends(port, side), self.capture.flow(*ends),
                                         self._arrivals(*reversed(ends)))]

    def certain_stalls(self, port):
        """Leaves out a wait so near the threshold that the clocks can't tell, and one at whose end
        the kernel was seen to run no probe."""
        return [wait for wait in self.waits(port)
                if wait.least_us >= MIN_US + self.slack_us + self._unreported_us(wait)
                and all(abs(wait.until_ns - time_ns) > 10**6 for time_ns in self.unprobed_ns)]

    def ended_by_timer(self, port):
        """The certain stalls that ended as a delayed-ACK timer would end them."""
        client_port = self.log.steps(port, "client", "open")[0].client_port
        return [wait for wait in self.certain_stalls(port)
                for ends in [(wait.port, port + client_port - wait.port)]
                if timer_could_have_fired(self.capture.flow(*ends), self._arrivals(*ends[::-1]),
                                          wait.free_ns, wait.until_ns, -5000)]

    def _unreported_us(self, wait):
        """An option set during a wait can split it in two holds, one too short to be a stall."""
        return MIN_US * any(wait.write.ended_ns < step.ended_ns < wait.until_ns
                            for step in self.log.steps(wait.write.port, wait.write.side, "set"))

    def writer_acted(self, wait):
        """Whether it wrote or set an option meanwhile, which may end a hold or hide its age."""
        return any(wait.write.ended_ns < step.began_ns < wait.until_ns for step in self.log.steps(
            wait.write.port, wait.write.side, "set", *SENDS))

    def _faults_of(self, stall, wait):
        slack_ns = self.slack_us * 1000
        is_bound = stall.get("upper_bound")
        if wait.most_us < MIN_US - self.slack_us:
            yield "no stall"
        if stall["held_us"] < wait.least_us - self.slack_us - self._unreported_us(wait):
            yield "too short"
        if stall["held_us"] > wait.most_us + self.slack_us and not is_bound:
            yield "too long"
        if time_ns(stall) < wait.write.began_ns - slack_ns and not is_bound:
            yield "starts early"
        if time_ns(stall) > wait.free_ns + slack_ns + self._unreported_us(wait) * 1000:
            yield "starts late"
        if stall.get("pid", wait.write.pid if is_bound else None) != wait.write.pid:
            yield "wrong process"
        may_end_unreported = wait.discarded and self._unreported_us(wait)
        if (stall.get("released_by") == "discarded") != wait.discarded and not may_end_unreported:
            yield "wrong released_by"
        ends = wait.port, port_of(stall["remote"])
        if stall["cause"] == "delayed_ack" and not timer_could_have_fired(
                self.capture.flow(*ends), self._arrivals(*reversed(ends)),
                wait.write.began_ns - slack_ns, wait.until_ns, self.slack_us):
            yield "no timer fired"

    def disagreements(self, port, stalls):
        """Everything in which the reported stalls differ from the waits, one to one by `seq`."""
        waits = {(wait.port, wait.seq): wait for wait in self.waits(port)}
        found = []
        for stall in join_relays(stalls):
            wait = waits.pop((port_of(stall["local"]), stall["seq"]), None)
            kinds = self._faults_of(stall, wait) if wait else ["false or repeated"]
            found += [Fault(kind, stall, wait) for kind in kinds
                      if self.judges_times or kind not in OF_TIME]
        return found + [Fault("missed", None, wait)
                        for wait in self.certain_stalls(port) if (wait.port, wait.seq) in waits]
