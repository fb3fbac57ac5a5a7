"""`top` under tmux. What it shows is tested on recorded events."""
import contextlib
import os
import re
import shlex
import signal

import pytest

from harness import Conversation, rounds, two_writes, wait_until
from harness.tapes import Player

HOST = pytest.mark.machines("host")
COLOUR = re.compile(r"\x1b\[(\d+;)*[349][0-8][;m]")


class Pane:
    """Runs top from a shell that notes the terminal's modes before and after."""

    def __init__(self, machine, *arguments, env=""):
        self.machine = machine
        self.socket = machine.path("tmux")
        server = machine.start("tmux", "-f", "/dev/null", "-S", self.socket, "-D")
        server.wait_until(self.socket.exists, "socket")
        top = shlex.join(map(str, machine.command(*arguments, subcommand="top")))
        pid_path = machine.path("pid")
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, "sh", "-c", f"""
            ulimit -c 0; trap : INT; echo before; modes=$(stty -g)
            {env} sh -c 'echo $$ > {pid_path}; exec "$@"' - {top}
            status=$?; [ "$modes" = "$(stty -g)" ] && echo "restored, status $status"; read _""")
        self.pid = int(wait_until(lambda: pid_path.exists() and pid_path.read_text(), "top's pid"))

    def tmux(self, *words):
        return self.machine.run("tmux", "-u", "-S", self.socket, *words).stdout

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def shows(self, pattern):
        return wait_until(lambda: re.search(pattern, self.screen(), re.M | re.S),
                          lambda: f"{pattern!r} in:\n{self.screen()}", 30)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def assert_restored(self, status):
        self.shows(f"restored, status {status}$")
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}"
                         ).split() == ["0", "1", "0"]
        assert self.screen("-S", "-").startswith("before\n")


def watching(machine, netns, **options):
    pane = Pane(machine, "--netns", netns, **options)
    pane.shows("with tracepoint.*No stalls so far")
    return pane


class Replay:
    """Runs top on the events of recorded traces, as they are fed to it."""

    def __init__(self, machine):
        self.machine = Player(machine)
        self.pipe = self.machine.path("tape")
        os.mkfifo(self.pipe)
        self.tape = open(self.pipe, "r+b", buffering=0)
        self.tops = []

    def feed(self, trace):
        self.tape.write(trace.process.events.read_bytes())

    def show(self, trace, env=""):
        self.feed(trace)
        pane = Pane(self.machine, env=f"{env} TAPE={self.pipe}")
        self.tops.append(os.pidfd_open(pane.pid))
        return pane

    def close(self):
        """The sanitizer's leak check can spin for ever if the terminal hangs up during it."""
        for top in self.tops:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(top, signal.SIGKILL)
            os.close(top)
        self.tape.close()


@pytest.fixture
def replay(machine):
    made = Replay(machine)
    yield made
    made.close()


def corked():
    return Conversation("set cork 1; " + rounds(3, "write 12; read 2"),
                        rounds(3, "read 12; write 2") + "; drain")


@pytest.mark.full
@HOST
def test_a_frozen_terminal_does_not_keep_it_alive(machine, netns):
    pane = watching(machine, netns)
    machine.run("/usr/bin/python3", "-c", "import sys, termios; "
                "termios.tcflow(open(sys.argv[1]), termios.TCOOFF)",
                pane.tmux("display", "-p", "#{pane_tty}").strip())
    machine.run("sleep", 1.5)
    machine.run("kill", "-TERM", pane.pid)
    wait_until(lambda: machine.run("kill", "-0", pane.pid, check=False).status, "its end", 20)


@pytest.mark.recorded
def test_findings_appear_and_every_key_works(machine, netns, replay):
    nagle, cork = two_writes(7), corked()
    trace, log = machine.trace_play(nagle, cork, netns=netns, jobs=2)
    later, _ = machine.trace_play(corked(), netns=netns)
    pane = replay.show(trace)
    held = len(log.held_sends(nagle.port, "client"))
    rows = (rf"^> +{log.pid(cork.port, 'client')} workload +127.0.0.1:{cork.port} +3 +[\d.]+/s "
            rf"+[\d.]+ ms +[\d.]+ ms cork\n[^\n]*:{nagle.port}")
    pane.shows(rf"{rows} +{held} [^\n]* delayed_ack$")
    assert COLOUR.search(pane.screen("-e"))

    pane.press("s")
    pane.shows(rf"by stalls\n.*^>[^\n]*:{nagle.port} ")
    pane.press("r")
    pane.shows(rf"reversed\n.*^>[^\n]*:{cork.port} ")
    pane.press("Down", "Enter")
    pane.shows("TCP_NODELAY.*ACK.*Esc back")
    pane.press("Escape")
    pane.shows("STALLS")
    pane.press("/", "c", "o", "r", "k", "Enter")
    pane.shows('1 with "cork"')
    assert "delayed_ack" not in pane.screen()

    pane.press("p")
    frozen = pane.shows(r"PAUSED.*").group()
    replay.feed(later)
    assert pane.shows(r"PAUSED.*").group() == frozen
    pane.press("p")
    pane.shows('2 with "cork"')

    pane.press("q")
    pane.assert_restored(0)
    assert "TCP_CORK" in pane.screen("-S", "-")


@pytest.mark.recorded
def test_survives_resizing_and_honours_no_color(machine, netns, replay):
    pane = replay.show(machine.trace_play(two_writes(3), netns=netns)[0], env="NO_COLOR=1")
    for columns, lines, pattern in [
            (140, 40, r"WORKLOAD.*Nagle \+ delayed ACK"), (2, 2, r"\A.{,6}\Z"),
            (40, 8, "^>workload.* delayed_ack"), (80, 24, "SERVICE.*Fix")]:
        pane.tmux("resize-window", "-x", columns, "-y", lines)
        pane.shows(pattern)
    assert "q quit" in pane.screen().splitlines()[23] and not COLOUR.search(pane.screen("-e"))


@HOST
def test_a_resize_while_curses_starts_is_not_lost(machine, netns):
    """strace stretches the time from curses' last look at the size to its signal handler."""
    log = machine.path("strace")
    log.touch()
    pane = Pane(machine, "--netns", netns,
                env=f"strace -o {log} -e trace=ioctl -e inject=ioctl:delay_exit=60000")
    wait_until(lambda: log.read_text().count("TIOCGWINSZ") >= 3, "curses to start")
    pane.tmux("resize-window", "-x", 140, "-y", 40)
    pane.shows(r"\A([^\n]*\n){39}[^\n]*q quit")


@pytest.mark.recorded
def test_a_process_name_stays_text(machine, netns, replay):
    trace, _ = machine.trace_play(two_writes(3, client="name \x1b[2J\u754c"), netns=netns)
    pane = replay.show(trace)
    pane.shows(r"^> +\d+ \\x1b\[2J\u754c   127.0.0.1")


@pytest.mark.parametrize("number, status", [(signal.SIGINT, 0), (signal.SIGTERM, 0),
                                            (signal.SIGHUP, 0), (signal.SIGSEGV, 139),
                                            (signal.SIGABRT, 134)])
@HOST
def test_a_signal_leaves_the_terminal_as_it_was(machine, netns, number, status):
    pane = watching(machine, netns)
    machine.run("kill", f"-{int(number)}", pane.pid)
    pane.assert_restored(status)


@HOST
def test_ends_with_its_terminal(machine, netns):
    pane = watching(machine, netns, env="trap '' HUP;")
    machine.play(two_writes(3), netns=netns)
    pane.shows("delayed_ack")
    pane.tmux("kill-server")
    wait_until(lambda: machine.run("test", "-e", f"/proc/{pane.pid}/exe", check=False).status,
               "the end of top", 30)


@HOST
def test_a_command_keeps_off_the_screen_and_passes_on_its_status(machine):
    gate = machine.path("gate")
    pane = Pane(machine, "--", "sh", "-c",
                f"echo sa''id; cat; touch {gate}; while [ -e {gate} ]; do sleep 0.1; done; exit 7")
    wait_until(gate.exists, "the command")
    pane.shows("0:00:01")
    assert "said" not in pane.screen()
    gate.unlink()
    pane.assert_restored(7)
    assert "\nsaid\n" in pane.screen()


@HOST
def test_an_error_at_the_start_stays_on_the_screen(machine):
    pane = Pane(machine, "--netns", "/nonexistent")
    pane.shows("nagleprobe: .*/nonexistent.*restored, status [12]")


@HOST
def test_without_a_terminal_it_says_to_use_the_plain_trace(machine, netns):
    done = machine.run(*machine.command("--netns", netns, subcommand="top"), check=False)
    assert (done.status, done.stdout) == (1, "") and "plain trace" in done.stderr
    Pane(machine, "--netns", netns, env="TERM=dumb").shows("dumb.*restored, status 1")
