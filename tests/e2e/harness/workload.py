"""Conversations for tests/workload to play, and the log that it keeps."""
import collections
import dataclasses
import itertools
import re
import statistics

SENDS = {"write", "writev", "sendmsg", "sendfile", "splice", "uring"}
_ports = itertools.count(10000)

Step = collections.namedtuple(
    "Step", "port side client_port pid tid name value unsent began_ns ended_ns")


def restart_ports(first):
    """Below the ephemeral ones, so that a port names one conversation, and the same in each run."""
    global _ports
    _ports = itertools.cycle(range(first, 32000))


@dataclasses.dataclass
class Conversation:
    client: str
    server: str
    port: int = dataclasses.field(default_factory=lambda: next(_ports))
    address: str = "127.0.0.1"
    listen: str = ""  # the same as `address` unless given
    protocol: str = "tcp"  # or mptcp, udp, unix
    client_netns: object = ""
    server_netns: object = ""
    client_port: int = 0
    buffer: int = 0  # SO_RCVBUF of both ends
    congestion: str = ""
    fast_open: int = 0  # 1: the first write goes in the SYN, if the namespace allows it
    timeout: int = 120
    quiet: int = 0  # 1: log nothing

    def cured(self):
        """The same on another port, with the usual fix: TCP_NODELAY, no cork and no MSG_MORE."""
        def cure(script):
            script = re.sub(r"set (cork 1|nodelay 0)", "set nodelay 1", script.replace(" more", ""))
            return re.sub(r"\bopen\b", "open; set nodelay 1",
                          script if "open" in script else "open; " + script)
        return dataclasses.replace(self, client=cure(self.client), server=cure(self.server),
                                   port=next(_ports))

    def line(self, netns):
        fields = dict(vars(self), listen=self.listen or self.address)
        for side in ("client", "server"):
            fields[f"{side}_netns"] = fields[f"{side}_netns"] or netns or ""
            if not re.search(r"(^|;) *open *(;|$)", fields[side]):
                fields[side] = "open; " + fields[side]
        return "\t".join(f"{key}={value}" for key, value in fields.items()) + "\n"


def rounds(count, steps):
    """A script that repeats `steps`, with the marks that Log.rounds_ms() reads."""
    return f"repeat {count}; mark 0; {steps}; mark 1; end"


def two_writes(count=5, client="", server="", **options):
    """Stalls in every round but the first. `client` and `server` are steps to run beforehand."""
    return Conversation(f"{client}; " + rounds(count, "write 4; write 8; read 2"),
                        f"{server}; " + rounds(count, "read 12; write 2") + "; drain", **options)


def corked(size):
    """Steps that make exactly one stall of `size` bytes, whatever the peer and the load do."""
    return f"set cork 1; write {size}; sleep 8; set cork 0"


class Log:
    def __init__(self, text):
        self._ends = collections.defaultdict(list)
        for line in text.splitlines():
            if not line.startswith("#"):
                step = Step(*(word if word.isalpha() else int(word) for word in line.split()))
                self._ends[step.port, step.side].append(step)

    def steps(self, port, side, *names):
        return [step for step in self._ends[port, side] if not names or step.name in names]

    def sends(self, port, side):
        return self.steps(port, side, *SENDS)

    def held_sends(self, port, side):
        """The sends after which the kernel said that bytes were still waiting."""
        return [step for step in self.sends(port, side) if step.unsent]

    def pid(self, port, side):
        return self.steps(port, side)[-1].pid

    def rounds_ms(self, port, side="client"):
        marks = self.steps(port, side, "mark")
        return [(end.ended_ns - start.ended_ns) / 1e6
                for start, end in zip(marks[::2], marks[1::2])]

    def median_ms(self, port, side="client"):
        return statistics.median(self.rounds_ms(port, side))

    def slow_rounds(self, port, side="client"):
        return sum(ms >= 30 for ms in self.rounds_ms(port, side))
