"""What a test gets: a kernel to run on, and the back end to use there."""
from .network import Netns
from .process import TIMEOUT
from .trace import Trace, time_ns
from .workload import Log

PREEMPTIBLE = ["6.12-rt", "newest"]


class Machine:
    is_live = True

    def __init__(self, name, system):
        self.name = name
        self.kernel, self.backend = name.split("/")[:2]
        self.is_guest = self.kernel != "host"
        self.system = system
        self._namespaces = []
        self.nagleprobe = system.build / "nagleprobe"
        self.workload = system.build / "tests/workload"

    def __repr__(self):
        return self.name

    def path(self, name):
        """A new path that the test and the machine's programs can both use."""
        return self.system.path(name)

    def start(self, *argv, env=None, stdin=""):
        return self.system.start(argv, env or {}, stdin)

    def run(self, *argv, check=True, timeout=TIMEOUT, **options):
        process = self.start(*argv, **options)
        process.wait(timeout)
        return process.finish() if check else process

    def shell(self, script, **options):
        return self.run("sh", "-ec", script, **options)

    def netns(self, mtu=65536):
        self._namespaces.append(Netns(self, mtu))
        return self._namespaces[-1]

    def unprobed_ns(self):
        return [moment for netns in self._namespaces for moment in netns.unprobed_ns()]

    def went_unprobed(self, since_ns, until_ns):
        return any(since_ns <= moment <= until_ns for moment in self.unprobed_ns())

    def probed(self, stalls):
        """Leaves out a stall during which the kernel ran no probe, as that can hide its cause."""
        return [stall for stall in stalls if not self.went_unprobed(
            time_ns(stall), time_ns(stall) + stall["held_us"] * 1000)]

    def complaints(self, stderr):
        """Its lines, but for the warning that is due where the kernel ran no probe."""
        return [line for line in stderr.splitlines()
                if not ("could not be followed" in line and self.unprobed_ns())]

    def command(self, *arguments, subcommand=None):
        """The words that run nagleprobe with this machine's back end."""
        return [self.nagleprobe, *filter(None, [subcommand]), "--backend", self.backend, *arguments]

    def trace(self, *arguments, prefix=()):
        return Trace(self, arguments, prefix)

    def plan(self, *conversations, netns=None, end="all", jobs=1):
        """The words that play the conversations, `jobs` at a time, or one end of a single one."""
        path = self.path("plan")
        path.write_text("".join(conversation.line(netns) for conversation in conversations))
        return [self.workload, path, end, str(jobs)]

    def play(self, *conversations, timeout=TIMEOUT, **options):
        return Log(self.run(*self.plan(*conversations, **options), timeout=timeout).stdout)

    def trace_play(self, *conversations, options=(), timeout=TIMEOUT, by_pid=False, steady=False,
                   **how):
        """Plays them as nagleprobe's COMMAND, or under -p. Returns the ended trace and the log.

        On a preemptible kernel, `steady` keeps one end from running while the other is preempted
        inside a probe, which makes the kernel skip that probe.
        """
        priority = ["chrt", "--fifo", "1"] if steady and self.kernel in PREEMPTIBLE else []
        plan = [*priority, *self.plan(*conversations, **how)]
        if not by_pid:
            trace = self.trace(*options, "--", *plan)
            return trace, Log(trace.process.finish(timeout).stdout)
        gate = self.path("gate")
        player = self.start("sh", "-c", 'until [ -e "$0" ]; do sleep 0.2; done; exec "$@"', gate,
                            *plan)
        trace = self.trace(*options, "-p", player.pid)
        gate.touch()
        log = Log(player.finish(timeout).stdout)
        return trace.finish(), log

    def serve(self, conversation, netns=None, prefix=()):
        """Starts the server's end alone, and returns once it listens."""
        server = self.start(*prefix, *self.plan(conversation, netns=netns, end="server"))
        server.wait_for("^# listening")
        return server
