"""Each way of getting nagleprobe onto a host ends in a working demo."""
import shutil
import subprocess

import pytest

from harness import BUILD, TREE
from harness.demo import assert_demo_output
from harness.guest import KERNELS, TIED, emulator, fetch

INSTALLED = ["bin/nagleprobe", "lib/systemd/system/nagleprobe-fix.service",
             "lib/systemd/system/nagleprobe.service",
             "lib/systemd/system/sysinit.target.wants/nagleprobe-fix.service",
             "share/bash-completion/completions/nagleprobe", "share/man/man8/nagleprobe.8",
             "share/zsh/site-functions/_nagleprobe"]


def output_of(*argv, **options):
    return subprocess.run(argv, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def deb():
    version = output_of(BUILD / "nagleprobe", "--version").split()[1]
    return BUILD / f"nagleprobe_{version}_{output_of('dpkg', '--print-architecture').strip()}.deb"


def test_install_and_uninstall(tmp_path):
    stage = tmp_path / "a stage"
    make = ["make", "-C", TREE, f"--old-file={BUILD}/nagleprobe", f"BUILD={BUILD}",
            f"DESTDIR={stage}", "PREFIX=/opt/np"]
    output_of(*make, "install")
    assert files_in(stage) == [f"opt/np/{name}" for name in INSTALLED]
    assert output_of(stage / "opt/np/bin/nagleprobe", "--version").startswith("nagleprobe ")
    for unit, command in zip(INSTALLED[1:], ["fix --restore", "serve"]):
        assert f"\nExecStart=/opt/np/bin/nagleprobe {command}" in (
            stage / "opt/np" / unit).read_text()
    output_of(*make, "uninstall")
    assert files_in(stage) == []


def test_the_deb_names_its_libraries_and_belongs_to_root(deb):
    depends = output_of("dpkg-deb", "--field", deb, "Depends")
    assert all(name in depends for name in ("libbpf", "libc6", "libdw", "libevent", "procps"))
    assert "@" in output_of("dpkg-deb", "--field", deb, "Maintainer")
    for line in output_of("dpkg-deb", "--contents", deb).splitlines():
        mode, owner = line.split()[:2]
        assert owner == "root/root", line
        assert mode[1:] in ("rwxr-xr-x", "rw-r--r--") or mode[0] == "l", line


@pytest.mark.full
def test_the_deb_passes_lintian(deb):
    """The maintainer is whoever built it."""
    assert output_of("lintian", "--allow-root", "--suppress-tags", "bogus-mail-host,"
                     "bogus-mail-host-in-debian-changelog", deb) == ""


@pytest.mark.parametrize("setting, says", [
    ("PKG_CONFIG_PATH={}", "libbpf 1.1 or later, not 0.5.0: build on"),
    ("PKG_CONFIG_LIBDIR=/nowhere", "install-deps build"), ("CLANG=no-clang", "install-deps build")])
def test_old_or_missing_tools_get_one_line(tmp_path, setting, says):
    (tmp_path / "libbpf.pc").write_text("Name: libbpf\nDescription: old\nVersion: 0.5.0\n")
    done = subprocess.run(["env", "-u", "MAKEFLAGS", setting.format(tmp_path), "make", "-s", "-j2",
                           "-C", TREE, f"BUILD={tmp_path}/build"], text=True, capture_output=True)
    [line] = [line for line in done.stderr.splitlines() if not line.startswith("make")]
    assert done.returncode and says in line


@pytest.mark.full
@pytest.mark.machines("6.12/fentry")
def test_the_deb_runs_the_demo_with_the_checkout_hidden(machine, deb):
    copy = shutil.copy(deb, machine.path("nagleprobe.deb"))
    run = machine.run("unshare", "--mount", "sh", "-ec", f"""
        cd /; mount -t tmpfs hidden {TREE}
        dpkg --no-triggers --install {copy} >&2
        /usr/bin/nagleprobe demo
        ! ls /etc/systemd/system/*/nagleprobe.service || exit 1
        /usr/bin/nagleprobe fix --add --port 7000 | (! grep "not installed")
        dpkg --no-triggers --remove nagleprobe >&2
        test ! -e /sys/fs/bpf/nagleprobe -a ! -e /var/lib/nagleprobe/rules.json
        dpkg --no-triggers --purge nagleprobe >&2
        test ! -e /usr/bin/nagleprobe""")
    assert_demo_output(run.stdout)


@pytest.mark.full
def test_the_static_binary_runs_the_demo_in_a_bare_guest(tmp_path):
    """The guest has busybox, /proc and /sys: no library, no /etc, and its loopback is down."""
    image = fetch("amd64", "kernel", KERNELS["6.1"].package)
    shutil.copy(BUILD / "static/nagleprobe", tmp_path)
    (tmp_path / "demo").write_text("""#!/bin/busybox sh
        /bin/busybox mkdir -p /proc /sys
        /bin/busybox mount -t proc proc /proc
        /bin/busybox mount -t sysfs sys /sys
        /nagleprobe demo
        echo "status $?"
        /bin/busybox reboot -f""")
    (tmp_path / "demo").chmod(0o755)
    extra = subprocess.run(["cpio", "--quiet", "-o", "-H", "newc"], input=b"nagleprobe\ndemo\n",
                           cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout
    (tmp_path / "initramfs").write_bytes((image / "initramfs").read_bytes() + extra)
    qemu, console = emulator("amd64")
    text = output_of(*TIED, *qemu, "-smp", "2", "-m", "512M", "-nodefaults", "-display", "none",
                     "-no-reboot", "-serial", "stdio", "-kernel", image / "vmlinuz",
                     "-initrd", tmp_path / "initramfs", "-append",
                     f"console={console} quiet panic=-1 mitigations=off rdinit=/demo",
                     stdin=subprocess.DEVNULL, timeout=180)
    assert "status 0" in text, text
    assert_demo_output(text)
