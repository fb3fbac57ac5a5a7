"""--stack names each place that stalls, in the language that it is written in."""

import re
import shutil
import subprocess

import pytest

from harness import TREE, Conversation
from harness.conda import conda
from harness.guest import fetch
from recordings import report

pytestmark = pytest.mark.not_on("5.10/*")  # --stack needs 5.15
FOLDER = TREE / "tests/stack"
FOREVER = 3000
PYTHON, PHP = "/usr/bin/python3", "/usr/bin/php8.2"


def answerer(machine, netns):
    talk = Conversation("", "repeat 1000000; read 12; write 2; end", quiet=1, timeout=0)
    machine.serve(talk, netns)
    return talk.port


def frame(function, script, mark):
    [line] = [number for number, text in enumerate(script.read_text().splitlines(), 1)
              if text.endswith(mark)]
    language = "python" if script.suffix == ".py" else "php"
    return f"{function} at {script.name}:{line} ({language})"


def script_of(program):
    return FOLDER / ("shop.php" if "php" in str(program).rpartition("/")[2] else "shop.py")


def own_frames(stack):
    return [each for each in stack if " at shop." in each]


def assert_sites(finding, script):
    sites = {site["write_bytes"][0]: site for site in finding["sites"]}
    assert len(finding["sites"]) == 2 and sorted(sites) == [7, 8], finding["sites"]
    for field, mark in ("previous_stack", "head"), ("stack", "body"):
        assert own_frames(sites[8][field])[:3] == [
            frame("send_part", script, "the write"), frame("café", script, f"café's {mark}"),
            frame("play", script, "calls café")]
    assert (sites[8]["ahead_bytes"], sites[7]["ahead_bytes"]) == (4, 5)
    assert own_frames(sites[7]["stack"])[0].endswith(frame("", script, "audit's body"))
    assert own_frames(sites[7]["previous_stack"])[0].endswith(frame("", script, "audit's head"))
    assert own_frames(sites[7]["stack"])[2] == frame("play", script, "calls audit")
    return sites


def trace_running(machine, pid):
    def seen():
        return {stall["bytes"] for stall in trace.stalls() if "previous_stack" in stall} == {7, 8}

    with machine.trace("-p", pid) as trace:
        trace.process.wait_until(seen, "both sites")
    return trace.of_type("finding")[0]


def check_running(machine, netns, program, how="main", prefix=()):
    script = script_of(program)
    client = machine.start(*netns.enter, *prefix, program, script, answerer(machine, netns), how,
                           FOREVER)
    client.wait_until(lambda: netns.shell("ss -Ht").stdout, "connection")
    return assert_sites(trace_running(machine, client.pid), script)


@pytest.mark.machines("host", "6.12/fentry", "arm64*")
@pytest.mark.parametrize("program", [PYTHON, PHP])
def test_a_running_program(machine, netns, program):
    check_running(machine, netns, program, "threads")


@pytest.mark.machines("host")
def test_asyncio_in_a_container(machine, netns):
    sites = check_running(machine, netns, PYTHON, "asyncio",
                          ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"])
    assert frame("play_in_a_task", script_of(PYTHON), "in a task") in sites[8]["stack"]


@pytest.mark.machines("host")
def test_a_shared_libpython(machine, netns):
    program = machine.path("embedder")
    subprocess.run(["gcc", "-xc", "-", "-o", program, "-l:libpython3.11.so.1.0"], check=True,
                   input=b"int Py_BytesMain(); int main(int c, char **v) { Py_BytesMain(c, v); }")
    check_running(machine, netns, program)


@pytest.mark.machines("host")
def test_php_fpm(machine, netns):
    settings = machine.path("fpm.conf")
    settings.write_text("error_log = /dev/stderr\n[www]\nlisten = 127.0.0.1:9000\npm = static\n"
                        "pm.max_children = 2\n")
    fpm = machine.start(*netns.enter, "php-fpm8.2", "-F", "-R", "-y", settings)
    fpm.wait_for("ready to handle")
    machine.start(*netns.enter, "cgi-fcgi", "-bind", "-connect", "127.0.0.1:9000", env={
        "SCRIPT_FILENAME": str(script_of(PHP)), "REQUEST_METHOD": "GET",
        "PORT": str(answerer(machine, netns)), "ROUNDS": str(FOREVER)})
    assert_sites(trace_running(machine, fpm.pid), script_of(PHP))


@pytest.mark.full
@pytest.mark.machines("host")
@pytest.mark.parametrize("package", [
    *(f"python=3.{minor}" for minor in range(9, 16)),
    *(f"php={version}" for version in ("7.4", "8.0", "8.1", "8.5"))])
def test_every_version(machine, netns, package):
    check_running(machine, netns, conda(package) / package.split("=")[0], "threads")


@pytest.mark.full
@pytest.mark.machines("host")
def test_the_php_of_debian_13(machine, netns):
    root = fetch("amd64", "root", "php8.4-cli", suite="trixie")
    check_running(machine, netns, root / "usr/bin/php8.4", prefix=[
        "unshare", "--mount", "sh", "-ec", 'mount --bind "$0/usr/lib" /usr/lib; exec "$@"', root])


@pytest.mark.machines("host")
@pytest.mark.parametrize("program", [PYTHON, PHP])
def test_a_command_has_every_stall_placed_and_reads_like_a_traceback(machine, netns, program):
    script = script_of(program)
    trace = machine.trace("--stack", "--", program, script, answerer(machine, netns), "main", 9,
                          prefix=netns.enter).finish()
    sites = assert_sites(trace.of_type("finding")[0], script)
    for size in 7, 8:
        # A delayed ACK comes early if the clock's tick was late.
        times = [float(ms) for ms in re.findall(rf"^{size} (.*)", trace.process.stdout, re.M)]
        least, most = (sum(ms > limit for ms in times) for limit in (30, 5))
        assert 1 < least
        assert least - netns.blind_moments <= sites[size]["stalls"] <= most
    assert any("libc.so" in each for each in sites[8]["stack"])
    text = report("--stack", trace.path).stdout
    assert re.search(r"Where +send_part at shop\.p\w+:\d+, in café at", text)
    assert "libc.so" not in text and "0x" not in text


@pytest.mark.machines("host")
def test_an_unknown_version_gets_native_frames_and_says_so(machine, netns):
    program = machine.path("python3.99")
    shutil.copy(PYTHON, program)
    version = int(machine.run(PYTHON, "-c", "import sys; print(sys.hexversion)").stdout)
    program.write_bytes(program.read_bytes().replace(version.to_bytes(8, "little"),
                                                     0x036300f0.to_bytes(8, "little")))
    trace = machine.trace("--stack", "--", program, script_of(PYTHON), answerer(machine, netns),
                          "main", 4, prefix=netns.enter).finish()
    [finding] = trace.of_type("finding")
    assert finding["stack"] and not own_frames(finding["stack"])
    assert "only native frames" in " ".join(report("--stack", trace.path).stdout.split())


def test_one_stall_in_a_hundred_is_placed_among_short_holds(machine, netns):
    program = machine.path("sites")
    subprocess.run(["g++", "-o", program, FOLDER / "sites.cpp"], check=True)
    trace = machine.trace("--stack", "--min", "20ms", "--", program, answerer(machine, netns),
                          prefix=netns.enter).finish()
    [site] = trace.of_type("finding")[0]["sites"]
    assert site["stalls"] == 5
    assert "shop::Client::checkout" in site["stack"][2]
    assert "shop::Client::greet" in site["previous_stack"][2]


@pytest.mark.machines("host")
def test_notes_end_long_after_a_stall_unless_stalls_are_that_rare(machine, netns):
    healthy = "repeat 5000; write 12; read 2; end"
    talk = Conversation(f"repeat 3; {healthy}; write 4; write 8; read 2; end",
                        "repeat 15003; read 12; write 2; end; drain", quiet=1)
    trace, _ = machine.trace_play(talk, netns=netns, options=["--stack", "--min", "20ms"])
    assert ["previous_stack" in stall for stall in trace.stalls()] == [False, False, True]


LIBRARIES = {"pymemcache": "no_delay=True", "redis": "_connect", "http_client": "conn.sock",
             "socketserver": "disable_nagle_algorithm", "urllib3": "default_socket_options",
             "asyncio": "get_extra_info", "libcurl": "CURLOPT_TCP_NODELAY"}


@pytest.mark.machines("host")
@pytest.mark.parametrize("library", LIBRARIES)
def test_each_library_gets_its_own_setting_which_cures_it(machine, netns, library):
    command = [*netns.enter, PYTHON, FOLDER / "clients.py", library]
    trace = machine.trace("--stack", "--", *command, "bad").finish()
    assert LIBRARIES[library] in trace.of_type("finding")[0]["one_liner"]
    assert float(trace.process.stdout) > 30 > 2 * float(machine.run(*command, "fixed").stdout)


@pytest.mark.machines("host")
def test_a_php_stream_gets_its_own_setting_which_cures_it(machine, netns):
    source = """$link = stream_socket_client("tcp://127.0.0.1:$argv[1]", $code, $text, 9, 4,
                    stream_context_create(['socket' => ['tcp_nodelay' => (bool)$argv[2]]]));
                $began = microtime(true);
                for ($i = 0; $i < 9; $i++) {
                    fwrite($link, 'head'); fwrite($link, '8 bytes.'); fread($link, 2); }
                echo (microtime(true) - $began) * 1000 / 9;"""
    command = [*netns.enter, PHP, "-r", source]
    trace = machine.trace("--stack", "--", *command, answerer(machine, netns), 0).finish()
    assert "'tcp_nodelay' => true" in trace.of_type("finding")[0]["one_liner"]
    fixed = machine.run(*command, answerer(machine, netns), 1)
    assert float(trace.process.stdout) > 2 * float(fixed.stdout)
