"""`try` on live programs: its verdicts against their own clocks, and the sockets afterwards."""
import itertools
import json
import re
import signal
import statistics

import pytest

from harness import TREE, Conversation, mostly_slow, read_records, time_ns
from harness.users import as_nobody, public_copy

HOST = pytest.mark.machines("host")
PORT = 7000


class Program:
    def __init__(self, machine, netns, kind, prefix=()):
        self.machine = machine
        path = machine.path("orders")
        self.fifo = f"/run/{path.name}" if machine.is_guest else path
        # Under emulation, the program's own steps take milliseconds.
        self.process = machine.start(*netns.enter, *prefix, "/usr/bin/python3", "-IS",
                                     TREE / "tests/trial/programs.py", kind, PORT, self.fifo,
                                     env={"WORK": "0.02" if machine.is_guest else "0.004"})
        self.process.wait_for("^ready$")
        self._orders = itertools.count()

    def order(self, text):
        self.machine.shell(f"echo {text} >{self.fifo}")
        if text != "exit":
            self.process.wait_for(f"^done {next(self._orders)}$")

    def said(self, word):
        return json.loads(re.findall(rf"^{word} (.*)", self.process.stdout, re.M)[-1])

    def ask(self, order):
        self.order(order)
        return self.said(order)

    def wait_for_option(self, value, pid=None):
        """From outside, since a trial does not put back what the program itself has read."""
        reader = ["/usr/bin/python3", "-IS", TREE / "tests/trial/option.py",
                  pid or self.process.pid, self.said("descriptor")]
        self.process.wait_until(lambda: int(self.machine.run(*reader).stdout) == value,
                                f"the option {value}", 20)

    def stalls_again(self):
        since = len(self.ask("clock")) + 1
        return self.process.wait_until(
            lambda: sum(seconds > 0.04 for _, seconds in self.ask("clock")[since:]) >= 3,
            "stalls", 20)

    def start_try(self, *arguments, scope=None):
        return self.machine.start(*self.machine.command(
            *(scope or ["-p", self.process.pid]), *arguments, subcommand="try"))

    def start_second_half(self, *arguments):
        run = self.start_try("--json", "-d", "2s", *arguments)
        run.wait_for("Will set")
        self.wait_for_option(1)
        return run


def trials(run):
    return [record for record in read_records(run.stdout) if record["type"] == "trial"]


def assert_clock_agrees(program, run):
    [trial] = trials(run)
    begin = time_ns(read_records(run.stdout)[0]) / 1e9
    for half in trial["before"], trial["after"]:
        end = begin + half["duration_us"] / 1e6
        times = [took for began, took in program.ask("clock") if begin <= began <= end - took]
        assert half["median_us"] / 1e6 == pytest.approx(statistics.median(times), rel=0.1)
        assert half["exchanges"] == pytest.approx(len(times), rel=0.1, abs=2)
        begin = end


@pytest.mark.machines("host", "6.12/fentry")
@pytest.mark.parametrize("kind, comm", [
    ("long", "client"), ("forked", "server"),
    pytest.param("each", "client", marks=pytest.mark.full)])
def test_a_cure_agrees_with_the_clients_clock_and_is_undone(machine, netns, kind, comm):
    program = Program(machine, netns, kind)
    run = program.start_try("--json", "-d", "2s").finish()
    [trial] = trials(run)
    [finding] = [each for each in read_records(run.stdout) if each.get("id") == trial["finding"]]
    assert (trial["verdict"], trial["restored"], trial["comm"]) == ("cured", True, comm), trial
    assert finding["impact"] == "blocking" and "TCP_NODELAY" in finding["fix"] + finding.get(
        "alternatives", "")
    assert trial["sockets"] == 1 if kind == "long" else trial["sockets"] > 3
    assert trial["after"]["segments"] == pytest.approx(2 * trial["after"]["exchanges"], rel=0.1)
    if not machine.is_guest:
        assert_clock_agrees(program, run)
    assert not any(program.ask("read"))
    assert program.stalls_again()


@pytest.mark.full
@pytest.mark.machines("6.1/kprobe", "5.10/*")
def test_each_back_end_changes_and_restores(machine, netns):
    program = Program(machine, netns, "long")
    [trial] = trials(program.start_try("--json", "-d", "2s").finish())
    assert (trial["verdict"], trial["sockets"], trial["restored"]) == ("cured", 1, True), trial
    assert program.ask("read") == [0, 0]


@pytest.mark.full
def test_a_process_in_a_container(machine, netns):
    program = Program(machine, netns, "long", ["unshare", "--pid", "--mount-proc", "--kill-child",
                                               "setpriv", "--bounding-set=-all"])
    run = program.start_try("-d", "1500ms", scope=["--netns", netns]).finish()
    assert re.search(r"Fix .*Median exchange .*Verdict +Cured", run.stdout, re.S), run
    assert run.stderr.index("Will set TCP_NODELAY for client") < run.stderr.index("as it was")
    assert program.ask("read") == [0, 0]


@HOST
@pytest.mark.parametrize("kind, why", [("slow", "no blocking stall"), ("cork", "TCP_CORK")])
def test_what_it_cannot_cure_is_not_touched(machine, netns, kind, why):
    program = Program(machine, netns, kind)
    run = program.start_try("--json", "--keep", "-d", "1s").finish()
    assert not trials(run) and why in run.stderr and "Nothing was changed" in run.stderr
    assert program.ask("read") == [0, 0]


@HOST
@pytest.mark.parametrize("pause", [0, 25])
def test_a_harmless_stream_is_not_touched(machine, netns, pause):
    """A pause, such as a busy host makes, leaves the impact of that one hold unknown."""
    stream = Conversation(f"repeat 45; repeat 200; write 50; sleep 1; end; sleep {pause}; end",
                          "set quickack 0; repeat 9000; set quickack 0; read 50; end", quiet=1)
    run = machine.run(*machine.command("--json", "-d", "1500ms", "--", subcommand="try"),
                      *machine.plan(stream, netns=netns))
    assert not trials(run) and "harmless" in run.stderr


@HOST
@pytest.mark.parametrize("number", mostly_slow([
    signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGSTOP],
    2), ids=lambda number: number.name)
def test_each_signal_in_each_half_leaves_the_socket_as_it_was(machine, netns, number):
    program = Program(machine, netns, "long")
    first = program.start_try("--keep")
    first.wait_for("Measuring")
    first.signal(number)
    assert program.ask("read") == [0, 0]
    first.kill_group()
    second = program.start_second_half("--keep")
    second._kill(-second.pid, number)
    program.wait_for_option(0)
    assert program.stalls_again()


@pytest.mark.full
@pytest.mark.machines("6.12/fentry")
def test_a_kill_by_name_spares_the_helper(machine, netns):
    program = Program(machine, netns, "long")
    program.start_second_half("-d", "4s")
    machine.shell("pkill -9 nagleprob[e]; pkill -9 -f '/nagleprob[e] try' || true")
    program.wait_for_option(0)


@HOST
def test_the_tracer_restores_if_its_helper_is_killed(machine, netns):
    program = Program(machine, netns, "long")
    run = program.start_second_half()
    machine.shell(f"kill -9 $(cat /proc/{run.pid}/task/{run.pid}/children)")
    assert trials(run.finish())[0]["restored"]
    assert program.ask("read") == [0, 0]


@HOST
def test_a_target_that_ends_in_either_half(machine, netns):
    program = Program(machine, netns, "long")
    run = program.start_try("--json", "-d", "1m")
    run.wait_for("Measuring")
    program.order("exit")
    assert not trials(run.finish(20)) and "Nothing was changed" in run.stderr
    program = Program(machine, machine.netns(), "long")
    run = program.start_second_half()
    program.order("exit")
    assert trials(run.finish())[0]["restored"] and "ended early" in run.stderr


@HOST
@pytest.mark.full
def test_a_close_reaches_the_peer_at_once_and_the_trial_is_inconclusive(machine, netns):
    program = Program(machine, netns, "long")
    run = program.start_try("--json", "-d", "3s")
    run.wait_for("Will set")
    program.wait_for_option(1)
    program.order("close")
    program.process.wait_for("^heard")
    assert run.status is None and program.said("heard") - program.said("closed") < 0.05
    [trial] = trials(run.finish())
    assert (trial["verdict"], trial["restored"]) == ("inconclusive", True)


@pytest.mark.full
@pytest.mark.machines("host", "6.12/fentry", "6.1/kprobe", "5.10/fentry")
def test_a_value_that_the_program_set_meanwhile_stays(machine, netns):
    program = Program(machine, netns, "long")
    run = program.start_second_half("-d", "3s")
    program.order("set 1")
    run.finish()
    assert program.ask("read") == [0, 1]


@HOST
@pytest.mark.full
def test_an_option_that_the_program_cleared_is_not_set_again(machine, netns):
    program = Program(machine, netns, "long")
    run = program.start_second_half()
    program.order("set 0")
    assert program.stalls_again() and run.status is None
    assert trials(run.finish())[0]["verdict"] != "cured"


@HOST
@pytest.mark.full
def test_a_socket_is_found_under_another_number_and_in_another_process(machine, netns):
    program = Program(machine, netns, "long")
    run = program.start_second_half()
    program.order("move")
    assert trials(run.finish())[0]["restored"]
    assert program.ask("read") == [0, 0, 1]
    program = Program(machine, machine.netns(), "long")
    run = program.start_second_half()
    program.order("give")
    assert trials(run.finish())[0]["restored"]
    program.wait_for_option(0, program.said("child"))


@HOST
@pytest.mark.parametrize("kind, options", [("long", [0, 1]), ("forked", [1])])
def test_keep(machine, netns, kind, options):
    program = Program(machine, netns, kind)
    run = program.start_try("--json", "--keep", "-d", "1s").finish()
    assert (trials(run)[0]["restored"], trials(run)[0]["kept"]) == (False, True)
    assert "only until the sockets close" in run.stderr
    assert program.ask("read") == options


@HOST
def test_without_ptrace_access_nothing_is_changed(machine, netns):
    program = Program(machine, netns, "long")
    for scope in ["-p", program.process.pid], ["--netns", "/proc/self/ns/net"]:
        run = machine.run(*netns.enter, *as_nobody("bpf", "perfmon"), public_copy(machine), "try",
                          "--keep", "-d", "1s", *scope, check=False)
        assert run.status == 1 and "CAP_SYS_PTRACE" in run.stderr, run
    assert program.ask("read") == [0, 0]


@HOST
def test_it_needs_a_scope_and_its_recording_replays(machine, netns):
    refused = machine.run(machine.nagleprobe, "try", check=False)
    assert refused.status == 2 and "needs a scope" in refused.stderr
    path = machine.path("trial.jsonl")
    Program(machine, netns, "long").start_try("--json", "-o", path, "-d", "1s").finish()
    report = machine.run(machine.nagleprobe, "report", path)
    assert re.search("Verdict +Cured", report.stdout) and report.stderr == ""


@pytest.mark.full
@pytest.mark.machines("host", "6.12/fentry", "6.1/kprobe", "5.10/fentry")
def test_a_socket_whose_program_read_the_option_is_named_and_left(machine, netns):
    program = Program(machine, netns, "long")
    run = program.start_second_half(*["-d", "4s"] * machine.is_guest)
    assert program.ask("read") == [0, 1]
    [trial] = trials(run.finish())
    assert (trial["restored"], trial["in_doubt"]) == (False, 1)
    assert trial["verdict"] == "cured" or machine.is_guest, trial
    assert f"> 127.0.0.1:{PORT} of client" in run.stderr and "as it was" not in run.stderr
    assert program.ask("read") == [0, 1]


@HOST
def test_a_second_trial_of_a_process_is_refused(machine, netns):
    program = Program(machine, netns, "long")
    program.start_try("-d", "1m").wait_for("Measuring")
    for scope in None, ["--netns", netns]:
        second = program.start_try("-d", "500ms", scope=scope)
        assert second.wait() == 1 and "another trial" in second.stderr


def try_crowd(machine, netns, kind, *options):
    crowd = machine.start(*netns.enter, "/usr/bin/python3", "-IS", TREE / "tests/trial/crowds.py",
                          kind)
    crowd.wait_for("^ready")
    run = machine.run(*machine.command("--json", "-d", "1s", "-p", crowd.wait_for(
        "^clients (.*)")[1], *options, subcommand="try"))
    crowd.signal(signal.SIGUSR1)
    return crowd, run, json.loads(crowd.wait_for("^noted (.*)")[1])


@HOST
def test_a_healthy_connection_does_not_hide_a_cure(machine, netns):
    [trial] = trials(try_crowd(machine, netns, "healthy")[1])
    assert trial["verdict"] == "cured" and trial["before"]["median_us"] > 45000, trial


@HOST
@pytest.mark.full
def test_it_is_no_cure_while_a_connection_goes_on_stalling(machine, netns):
    _, run, noted = try_crowd(machine, netns, "resets")
    [trial] = trials(run)
    assert trial["verdict"] == "no_gain" and 10 < trial["after"]["stalls"] < noted["slow"], trial


@HOST
@pytest.mark.full
def test_a_stream_that_reconnects_is_not_changed(machine, netns):
    _, run, noted = try_crowd(machine, netns, "streams")
    assert not noted["streams"] and "only the connections that stalled" in run.stderr
    assert [(trial["verdict"], trial["sockets"]) for trial in trials(run)] == [("cured", 1)]


@HOST
def test_a_peer_is_not_changed_and_the_command_that_names_it_is_given(machine, netns):
    crowd, run, noted = try_crowd(machine, netns, "peer", "--keep")
    assert not trials(run) and not noted["listener"] and noted["slow"] > 10
    assert f"nagleprobe try -p {crowd.wait_for('^server (.*)')[1]} --keep" in run.stderr


@HOST
def test_a_server_is_judged_by_its_clients_clock_where_that_is_seen(machine, netns):
    """Its client works on the first part of each reply for longer than the second is held."""
    crowd = machine.start(*netns.enter, "/usr/bin/python3", "-IS", TREE / "tests/trial/crowds.py",
                          "busy")
    crowd.wait_for("^ready")
    alone, both = (" ".join(machine.run(*machine.command("-d", "1s", "-p", pid, subcommand="try"))
                            .stdout.split())
                   for pid in (crowd.wait_for("^server (.*)")[1], crowd.pid))
    assert "replies left that much sooner" in alone and "faster" not in alone
    assert re.search("Fix Nothing to change.*No gain.*Nagle saves no segments", both), both
    assert "disable_nagle" not in both and "setsockopt" not in both
    assert len(set(re.search(r": (\d+) stalls.* Stalls (\d+) ", both).groups())) == 1
