"""Debian's own units, under systemd as the first process of a guest."""
import re

import pytest

from stock import CONFIGURE, SETTING, URL, held_line, page_ms, watch

pytestmark = [pytest.mark.full, pytest.mark.machines("systemd/fentry")]
LOOKS_UP = """
import pwd, subprocess, syslog, time
for _ in range(3):
    syslog.syslog("a line")
    subprocess.run(["systemd-cat", "echo", "a line"], check=True)
    subprocess.run(["busctl", "call", "org.freedesktop.systemd1", "/", "org.freedesktop.DBus.Peer",
                    "Ping"], check=True)
    subprocess.run(["systemctl", "is-active", "nginx"], check=True)
    subprocess.run(["getent", "passwd", "61234"])
    pwd.getpwall()
    time.sleep(0.3)
"""


@pytest.fixture(scope="module")
def shop(machine):
    machine.shell(f"{CONFIGURE}\nsystemctl start dbus nginx php8.2-fpm memcached\n"
                  f"curl -sf --retry 9 --retry-all-errors {URL}")


def test_a_unit_leads_to_the_line_and_its_command_outlasts_a_reload(machine, shop):
    text = watch(machine, [], ["-p", "nginx.service"], "curl", "-s", URL, URL).stdout
    assert held_line("page.php") in text and SETTING in text
    [command] = re.findall("For now +sudo nagleprobe (.*)", text)
    assert command == "fix -p php8.2-fpm.service"
    machine.shell(f"systemctl reload php8.2-fpm; sleep 2; curl -sf --retry 9 {URL}")
    before = page_ms(machine)
    load = machine.start("sh", "-c", f"while curl -s {' '.join([URL] * 20)}; do :; done")
    machine.run(machine.nagleprobe, *command.split(), "-d", "3s")
    load.kill_group()
    assert page_ms(machine) < before - 100
    machine.run(machine.nagleprobe, "fix", "--undo", "all")


def test_logging_and_looking_users_up_reach_no_service(machine, shop):
    """A service that was reached would have a mark, as nginx does after one request."""
    def marked(script):
        trace = machine.trace("--", "sh", "-ec", f"{script}; echo done; exec sleep 1000")
        trace.process.wait_for("^done$")
        found = machine.run("/usr/bin/python3", "-c", """if True:
            import json, os, subprocess
            dump = subprocess.check_output("bpftool -j map lookup name targets key 0 0 0 0".split())
            for pid, mark in enumerate(json.loads(dump)["value"]):
                if int(mark, 16) > 1 and os.path.exists(f"/proc/{pid}"):
                    print(open(f"/proc/{pid}/comm").read())""").stdout
        trace.process.stop()
        return set(found.split())

    path = machine.path("looks_up.py")
    path.write_text(LOOKS_UP)
    assert marked(f"/usr/bin/python3 {path}; curl -s {URL}; echo") == {
        "nginx", "php-fpm8.2", "memcached"}


def test_a_container_is_found_by_the_start_of_its_id(machine):
    name = "3f2a9c81b0d4" + "e" * 52
    machine.start("systemd-run", "--scope", f"--unit=docker-{name}", "sh", "-c",
                  "echo ready; exec tail -f /dev/null").wait_for("^ready")
    assert f"-p {name[:12]} is tail" in machine.run(*machine.command(
        "-p", name[:12], "-d", "10ms")).stderr
