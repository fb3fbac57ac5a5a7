"""Rules under systemd, with the package installed: from the trial to the purge."""
import re
import statistics

import pytest

from harness import BUILD, TREE
from harness.bpf import BPFTOOL
from harness.guest import KERNELS, Guest
from harness.machine import Machine
from stock import CONFIGURE, URL, page_ms

pytestmark = [pytest.mark.full, pytest.mark.machines("systemd/fentry")]
UNITS = "nginx php8.2-fpm memcached ledger.socket dbus"
INSTALL = f"dpkg -i {BUILD}/nagleprobe_*_amd64.deb"
SET_UP = rf"""{CONFIGURE}
cd /etc/systemd/system
printf '[Socket]\nListenStream=7000\n' >ledger.socket
printf '[Service]\nExecStart=/usr/bin/python3 {TREE}/tests/trial/activated.py\n' >ledger.service
systemctl daemon-reload; {INSTALL}"""
# Of what the test changes, all that a disk would keep.
DISK = ("/etc/systemd/system/ledger.* /etc/nginx /var/www /var/lib/nagleprobe /var/lib/dpkg/status "
        "/var/lib/dpkg/info/nagleprobe.* $(dpkg -L nagleprobe | while read -r path; do "
        '[ -d "$path" ] || ls "$path"; done)')
NAMESAKE = """import socket; open("/proc/self/comm", "w").write("php-fpm8.2")
print(socket.create_connection(("127.0.0.1", 11211)).getsockopt(6, socket.TCP_NODELAY))"""


def jobs(machine, *count):
    return machine.workload.with_name("jobs"), "127.0.0.1", 7000, "whole", *count


def are_cured(machine, slow_page_ms):
    machine.shell(f"curl -sf --retry 9 --retry-all-errors {URL}")
    job_ms = statistics.median(map(float, machine.run(*jobs(machine, 5)).stdout.split()))
    return page_ms(machine) < slow_page_ms - 100, job_ms < 60


def programs(machine):
    return re.findall(r"^(\d+) .* np_rules_apply", machine.run(
        BPFTOOL, "cgroup", "show", "/sys/fs/cgroup").stdout, re.M)


@pytest.fixture
def reboot(machine):
    """Boots a guest with what this one has on its disk, and leaves this one as it was found."""
    guests = []

    def start():
        disk = machine.path("disk.tar")
        machine.shell(f"tar -cf {disk} {DISK}")
        guests.append(Guest(machine.path("guest"), KERNELS["systemd"], disk=disk))
        return Machine(machine.name, guests[0])

    yield start
    for guest in guests:
        guest.close()
    machine.shell("dpkg --purge nagleprobe; systemctl stop ledger.*; systemctl restart php8.2-fpm")


def test_a_cure_outlasts_a_restart_an_upgrade_and_a_reboot_but_no_purge(machine, reboot):
    machine.shell(f"{SET_UP}; systemctl start {UNITS}; curl -sf --retry 9 --retry-all-errors {URL}")
    slow = page_ms(machine)
    assert are_cured(machine, slow) == (False, False)
    pages = ["sh", "-c", f"while curl -s {' '.join([URL] * 20)}; do :; done"]
    for unit, words in ("php8.2-fpm.service", pages), ("ledger.service", jobs(machine)):
        load = machine.start(*words)
        machine.run("nagleprobe", "fix", "-p", unit, "-d", "3s")
        load.kill_group()
    assert are_cured(machine, slow) == (True, True)
    assert machine.run("systemd-run", "--quiet", "--pipe", "/usr/bin/python3", "-c",
                       NAMESAKE).stdout == "0\n"

    machine.shell("systemctl stop ledger.service; systemctl restart php8.2-fpm ledger.socket")
    assert are_cured(machine, slow) == (True, True)

    [earlier] = programs(machine)
    machine.shell(INSTALL)
    [later] = programs(machine)
    assert later != earlier and are_cured(machine, slow) == (True, True)

    machine = reboot()
    machine.shell(f"systemctl start {UNITS}")
    assert are_cured(machine, slow) == (True, True)

    machine.shell("dpkg --purge nagleprobe; systemctl restart php8.2-fpm")
    assert not programs(machine) and are_cured(machine, slow) == (False, False)
