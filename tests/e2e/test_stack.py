"""--stack names the code that made the held write, and the write before it."""
import re
import subprocess

import pytest

from harness import TREE, read_records
from harness.users import as_nobody, public_copy

pytestmark = pytest.mark.not_on("5.10/*")  # --stack needs 5.15
SOURCE = TREE / "tests/stack/writer.c"
SECRET = "hunter2-on-the-stack"
FOREVER = 3000
CONTAINER = ["unshare", "--mount", "--pid", "--net", "--fork", "--kill-child", "--mount-proc"]


def build(machine, *flags, compiler="gcc"):
    folder = machine.path("program")
    folder.mkdir()
    if machine.kernel.startswith("arm64"):
        compiler = "aarch64-linux-gnu-gcc"
    subprocess.run([compiler, "-O2", "-fomit-frame-pointer", *flags, "-o", folder / "writer",
                    SOURCE], check=True)
    return folder / "writer"


def place(code):
    """FILE:LINE of the only line of the source that has this code."""
    [number] = [number for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
                if code in line]
    return f"writer.c:{number}"


MAIN = f"main at {place('ask(fd, secret')} (writer)"
HELD = [f"write_body at {place('write(fd, body')} (writer, inlined)",
        f"send_body at {place('write_body(fd, request')} (writer)",
        f"ask at {place('send_body(fd, request')} (writer)", MAIN]
PREVIOUS = [f"send_header at {place('write(fd, request')} (writer)",
            f"ask at {place('send_header(fd, request')} (writer)", MAIN]


def stacks(trace, field="stack"):
    return [stall[field] for stall in trace.stalls() if field in stall]


def assert_end_with(found, frames):
    assert found
    for stack in found:
        assert stack[-len(frames):] == frames
        assert re.match(r"\w*(write|syscall)", stack[0]), stack


def functions(stack):
    return [frame.split()[0].split(".")[0] for frame in stack]


def trace_command(machine, *command):
    return machine.trace("--stack", "--", *command, prefix=machine.netns().enter).finish()


def trace_running(machine, process, prefix=()):
    process.wait_for("^connected")
    with machine.trace("--stack", "-p", process.pid, prefix=prefix) as trace:
        trace.process.wait_until(lambda: stacks(trace), "stall with a stack")
    return trace


@pytest.mark.machines("host", "6.12/fentry", "arm64*")
def test_both_writes_reach_main_without_frame_pointers(machine):
    trace = trace_command(machine, "env", f"SECRET={SECRET}", build(machine, "-g"), 30)
    assert_end_with(stacks(trace), HELD)
    assert_end_with(stacks(trace, "previous_stack"), PREVIOUS)
    assert trace.of_type("finding")[0]["stack"][-len(HELD):] == HELD
    output = trace.path.read_text() + trace.process.stdout + trace.process.stderr
    word = SECRET.encode()[:6]
    for spelling in (word.decode(), word.hex(), word[::-1].hex()):
        assert spelling not in output


@pytest.mark.machines("host")
def test_text_shows_the_stack_of_a_command_that_stalled_once_and_exited(machine, netns):
    run = machine.run(*netns.enter, *machine.command("--stack", "--", build(machine, "-g"), 2))
    for frame in HELD:
        assert frame in run.stdout


@pytest.mark.full
@pytest.mark.machines("host")
@pytest.mark.parametrize("compiler, flags", [
    ("clang", "-g"), ("gcc", "-gdwarf-4 -gz -no-pie"), ("gcc", "-g -static"),
    ("gcc", "-g -fno-asynchronous-unwind-tables")])
def test_other_ways_to_build(machine, compiler, flags):
    program = build(machine, *flags.split(), compiler=compiler)
    assert_end_with(stacks(trace_command(machine, program, 4)), HELD)


@pytest.mark.machines("host")
def test_without_debug_information_symbols_name_the_frames(machine):
    stack = stacks(trace_command(machine, build(machine), 4))[0]
    assert functions(stack)[-3:] == ["send_body", "ask", "main"]


@pytest.mark.machines("host")
def test_a_stripped_program_gives_addresses_for_addr2line(machine):
    program = build(machine, "-g")
    stripped = program.with_name("stripped")
    subprocess.run(["strip", "-o", stripped, program], check=True)
    stack = stacks(trace_command(machine, stripped, 4))[0]
    addresses = [frame.split()[0] for frame in stack if frame.endswith(" (stripped)")]
    names = machine.run("addr2line", "-f", "-e", program, *addresses).stdout.splitlines()[::2]
    assert names[:3] == ["write_body", "ask", "main"]


@pytest.mark.machines("host")
def test_a_program_deleted_since_it_started(machine, netns):
    program = build(machine, "-g")
    process = machine.start(*netns.enter, program, FOREVER)
    process.wait_for("^connected")
    program.unlink()
    assert_end_with(stacks(trace_running(machine, process)), HELD)


@pytest.mark.machines("host")
@pytest.mark.parametrize("capabilities", ["+all", "-checkpoint_restore"],
                         ids=["through map_files", "through its root"])
def test_a_container_with_its_own_program_and_debug_file(machine, capabilities):
    program = build(machine, "-g", "-static", "-Wl,--build-id=0x1234abcd")
    container = machine.start(*CONTAINER, "sh", "-ec", f"""
        ip link set lo up
        mkdir root; mount -t tmpfs root root; cd root
        mkdir -p old app usr/lib/debug/.build-id/12
        objcopy --only-keep-debug {program} usr/lib/debug/.build-id/12/34abcd.debug
        strip -o app/writer {program}
        pivot_root . old
        exec /app/writer {FOREVER}""")
    trace = trace_running(machine, container, ["setpriv", f"--bounding-set={capabilities}"])
    assert_end_with(stacks(trace), HELD)


@pytest.mark.machines("host")
@pytest.mark.parametrize("is_stale", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_debug_link_is_followed_if_its_checksum_agrees(machine, is_stale):
    program = build(machine, "-g", "-Wl,--build-id=none")
    machine.shell(f"""cd {program.parent}; objcopy --only-keep-debug writer writer.debug
        strip writer; objcopy --add-gnu-debuglink=writer.debug writer
        head -c {int(is_stale)} /dev/zero >>writer.debug""")
    stack = stacks(trace_command(machine, program, 4))[0]
    assert [frame for frame in stack if "writer.c" in frame] == ([] if is_stale else HELD)


@pytest.mark.full
@pytest.mark.machines("host")
def test_a_perf_map_in_a_container_names_generated_code(machine):
    program = machine.path("generated")
    subprocess.run(["gcc", "-o", program, TREE / "tests/stack/generated.c"], check=True)
    trace = trace_command(machine, *CONTAINER, "sh", "-ec",
                          "ip link set lo up; exec 3<$0; mount -t tmpfs tmp /tmp; "
                          "exec /proc/self/fd/3", program)
    assert "Shop.send_part (perf map)" in stacks(trace)[-1], stacks(trace)[-1]


@pytest.mark.machines("host")
def test_php_shows_libmemcached(machine):
    trace = trace_command(machine, TREE / "tests/cases/run", "php-memcached-noreply", "bad")
    stack = trace.of_type("finding")[0]["stack"]
    assert any(re.match(r"memcached_\w+ .*\(libmemcached\.so", frame) for frame in stack), stack
    assert any(frame.startswith("Memcached::") for frame in stack), stack


@pytest.mark.machines("host")
def test_unreadable_mappings_cost_the_stacks_and_say_so_once(machine, netns):
    process = machine.start(*netns.enter, build(machine, "-g"), FOREVER)
    process.wait_for("^connected")
    run = machine.run(*as_nobody("bpf", "perfmon"), public_copy(machine), "--json",
                      "-d", "1s", "-p", process.pid)
    stalls = [record for record in read_records(run.stdout) if record["type"] == "stall"]
    assert stalls and not any("stack" in stall for stall in stalls)
    assert run.stderr.count("CAP_SYS_PTRACE") == 1


@pytest.mark.machines("host")
def test_another_users_process_gets_its_line_by_default(machine, netns):
    program = public_copy(machine).rpartition("/")[0] + "/writer"
    machine.run("cp", build(machine, "-g"), program)
    process = machine.start(*netns.enter, *as_nobody(), program, FOREVER)
    process.wait_for("^connected")
    text = machine.run(*machine.command("-d", "500ms", "-p", process.pid)).stdout
    assert re.search(r"Where +write_body at writer.c:\d+, in send_body at", text)
    assert "Held" not in text
