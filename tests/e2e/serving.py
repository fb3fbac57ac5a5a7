"""What the tests of `nagleprobe serve` share: a running agent, and the page that it serves."""
import collections
import re

from harness import TREE, Conversation

DEPLOY = TREE / "deploy"
Sample = collections.namedtuple("Sample", "name labels value")


def unescape(value):
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], value)


class Page:
    def __init__(self, text):
        self.text = text
        self.samples = []
        for line in text.split("\n")[:-1]:
            if not line.startswith("#"):
                name, labels, value = re.fullmatch(r"(\w+)(?:\{(.*)\})? (\S+)", line).groups()
                pairs = re.findall(r'(\w+)="((?:[^"\\]+|\\.)*)"', labels or "")
                labels = {key: unescape(text) for key, text in pairs}
                self.samples.append(Sample(name, labels, float(value)))

    def select(self, name, **labels):
        wanted = {key: str(value) for key, value in labels.items()}.items()
        return [sample for sample in self.samples
                if sample.name == name and wanted <= sample.labels.items()]

    def total(self, name, **labels):
        return sum(sample.value for sample in self.select(name, **labels))

    def stalls(self, **labels):
        return self.total("nagleprobe_stalls_total", **labels)


class Exporter:
    """Whatever `process` started, at `url` as seen after the command prefix `enter`."""

    def __init__(self, machine, process, url, enter=()):
        self.machine, self.process, self.url, self.enter = machine, process, url, enter

    def curl(self, path, *options, check=True):
        return self.machine.run(*self.enter, "curl", "-fsS", "--noproxy", "*", *options,
                                self.url + path, check=check)

    def page(self, *options):
        return Page(self.curl("/metrics", *options).stdout)

    def page_with(self, condition):
        """The first page that meets the condition."""
        seen = []

        def check():
            seen[:] = [self.page()]
            return condition(seen[0])
        try:
            self.process.wait_until(check, "the expected page", timeout=30)
        except TimeoutError as error:
            raise AssertionError(seen[0].text[:6000]) from error
        return seen[0]


def start_agent(machine, netns, *arguments, prefix=()):
    """Runs inside `netns`, and traces nothing else."""
    command = machine.command("--netns", netns, *arguments, subcommand="serve")
    process = machine.start(*prefix, *netns.enter, *command)
    return Exporter(machine, process, process.wait_for(r"serving (\S+)/metrics")[1], netns.enter)


def storm(sockets, rounds):
    """In each round, every socket makes two writes before any reads its reply."""
    each = f"each {sockets}; {{}}; end; ".format
    return Conversation(
        each("open") + each("read 2") + f"repeat {rounds}; " + each("write 4; write 8")
        + each("read 2") + "end",
        each("open") + each("set quickack 0; write 2") + f"repeat {rounds}; "
        + each("read 12; set quickack 0; write 2") + "end; " + each("drain"), timeout=0)


def certain_stalls(log, port):
    """A client that lost the CPU between its two writes may have been held for less than --min."""
    sends = log.sends(port, "client")
    return sum(second.unsent > 0 and second.ended_ns - first.began_ns < 30e6
               for first, second in zip(sends[::2], sends[1::2]))


def stalled_rounds(log, port):
    """Of two_writes(): the second write stayed unsent, and the client's clock showed the wait."""
    return sum(second.unsent > 0 and ms >= 30
               for second, ms in zip(log.sends(port, "client")[1::2], log.rounds_ms(port)))
