"""Debian's kernels under QEMU, driven through tests/guest/agent.c."""
import dataclasses
import functools
import os
import pathlib
import shutil
import subprocess

from .process import Process, wait_until
from .system import BUILD, TREE, System

CACHE = pathlib.Path(os.environ.get("NAGLEPROBE_CACHE")
                     or pathlib.Path.home() / ".cache" / "nagleprobe")
MEMORY = "2G"
# An arm64 guest can't run the host's programs, so it gets these.
ARM64_PACKAGES = ["bpftool", "coreutils", "dash", "grep", "iproute2", "kmod", "mount", "nftables",
                  "php8.2-cli", "python3", "ruby", "util-linux"]
# Whatever ends the tests, their emulators end too.
TIED = ["setpriv", "--pdeathsig", "KILL"]


@dataclasses.dataclass(frozen=True)
class Kernel:
    package: str
    arch: str = "amd64"
    suite: str = "bookworm"
    has_systemd: bool = False


NEW_VIRTIOFSD = "/usr/libexec/virtiofsd"
KERNELS = {
    "5.10": Kernel("linux-image-cloud-amd64", suite="bullseye"),
    "newest": Kernel("linux-image-cloud-amd64", suite="sid"),
    "6.1": Kernel("linux-image-cloud-amd64"),
    "6.12": Kernel("linux-image-6.12-cloud-amd64"),
    "6.12-rt": Kernel("linux-image-6.12-rt-amd64"),
    "arm64-6.1": Kernel("linux-image-cloud-arm64", "arm64"),
    "systemd": Kernel("linux-image-6.12-cloud-amd64", has_systemd=True),
}


def fetch(*arguments, suite="bookworm"):
    done = subprocess.run([TREE / "tests/guest/fetch", CACHE, *arguments], check=True, text=True,
                          stdout=subprocess.PIPE, env={**os.environ, "SUITE": suite})
    return done.stdout.strip() if "mirror" in arguments else pathlib.Path(done.stdout.strip())


@functools.cache
def qemu_root():
    """Debian 13's QEMU. Debian 12's can go on running code that the guest has since patched, which
    crashes or hangs a kernel that attaches probes under traffic."""
    return fetch("amd64", "root", "qemu-system-arm", "qemu-system-x86", suite="trixie")


def qemu(target):
    usr = qemu_root() / "usr"
    libraries = usr / "lib/x86_64-linux-gnu"
    return [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries,
            usr / f"bin/qemu-system-{target}", "-L", usr / "share/qemu",
            "-L", usr / "share/seabios"]


def emulator(arch):
    """Returns the start of QEMU's command, and the name of the guest's console."""
    if arch == "arm64":
        return [*qemu("aarch64"), "-M", "virt", "-cpu", "cortex-a72"], "ttyAMA0"
    if os.environ.get("NAGLEPROBE_KVM") == "1":
        return [*qemu("x86_64"), "-accel", "kvm", "-cpu", "host"], "ttyS0"
    # Programs start three times as fast without the vector instructions of `max` to emulate.
    return [*qemu("x86_64"), "-accel", "tcg", "-cpu", "qemu64"], "ttyS0"


class BootFailure(Exception):
    """The guest hung or died before it could run anything."""


class GuestProcess(Process):
    def __init__(self, guest, argv, env, folder):
        super().__init__(argv, folder)
        self._guest = guest
        (folder / "argv").write_bytes(b"".join(os.fsencode(word) + b"\0" for word in argv))
        (folder / "env").write_text("".join(f"{key}={value}\0" for key, value in env.items()))
        guest.request(f"run {folder.name}")
        self.pid = wait_until(lambda: self._number("pid"), f"the start of {argv[0]}")

    def _number(self, name):
        text = self._read(name) if (self.folder / name).exists() else ""
        if text.endswith("\n"):
            return int(text)
        self._guest.check_alive()
        return None

    @property
    def status(self):
        return self._number("status")

    def _kill(self, pid, number):
        self._guest.request(f"kill {pid} {int(number)}")


class Guest(System):
    def __init__(self, folder, kernel, qemu_options=(), disk=None):
        """`disk` is a tar file of what an earlier boot with systemd left."""
        foreign = kernel.arch == "arm64"
        super().__init__(folder, BUILD / "arm64" if foreign else BUILD)
        if disk:
            shutil.copy(disk, folder / "disk.tar")
        self._console = self.path("console")
        self._daemons = []
        self.image = fetch(kernel.arch, "kernel", kernel.package, suite=kernel.suite)
        root = fetch(kernel.arch, "root", *ARM64_PACKAGES) if foreign else "/"
        command, console = emulator(kernel.arch)
        # A guest that locks up panics, so that its test fails with the kernel's own account.
        # The benchmark's instruction counts leave out the accounting of kernel memory.
        settings = (f"console={console} quiet panic=-1 mitigations=off cryptomgr.notests "
                    "cgroup.memory=nokmem softlockup_panic=1 watchdog_thresh=30 "
                    "sysctl.kernel.panic_on_rcu_stall=1 rcupdate.rcu_cpu_stall_timeout=60 "
                    f"np_root={root} np_tree={TREE} np_kernel={self.image} np_shared={folder} "
                    f"np_agent={self.build}/tests/agent np_systemd={kernel.has_systemd:d}")
        self._qemu = self._launch([
            *command, "-smp", "2", "-m", MEMORY, "-nodefaults", "-display", "none", "-no-reboot",
            "-serial", "stdio", "-kernel", self.image / "vmlinuz", "-append", settings,
            "-initrd", self.image / "initramfs", "-numa", "node,memdev=memory",
            "-object", f"memory-backend-memfd,id=memory,size={MEMORY},share=on",
            *self._share("host", "/", "always"), *self._share("shared", folder, "none"),
            *qemu_options])
        try:
            wait_until(lambda: self.check_alive() or "agent ready" in self.console, self._describe)
        except (ConnectionError, TimeoutError) as error:
            self.close()
            raise BootFailure(error) from error

    @property
    def console(self):
        return self._console.read_text(errors="replace")

    def _describe(self):
        return f"the guest, whose console says:\n{self.console[-4000:]}"

    def _launch(self, argv):
        with open(self._console, "a") as log:
            self._daemons.append(subprocess.Popen([*TIED, *argv], stdin=subprocess.PIPE, stdout=log,
                                                  stderr=log, bufsize=0, start_new_session=True))
        return self._daemons[-1]

    def _share(self, tag, source, cache):
        """Serves a folder, and returns QEMU's options for it."""
        socket = self.folder.with_name(f"{self.folder.name}.{tag}")
        # The newer daemon would announce the host's mounts, which an overlay can't cross.
        daemon = ([NEW_VIRTIOFSD, "--no-announce-submounts"] if os.path.exists(NEW_VIRTIOFSD)
                  else ["/usr/lib/qemu/virtiofsd"])
        self._launch([*daemon, f"--socket-path={socket}", "-o", f"source={source}",
                      "-o", f"cache={cache}", "-o", "sandbox=chroot"])
        wait_until(socket.exists, self._describe, timeout=20)
        return ["-chardev", f"socket,id={tag},path={socket}",
                "-device", f"vhost-user-fs-pci,chardev={tag},tag={tag}"]

    @property
    def is_alive(self):
        return self._qemu.poll() is None

    def check_alive(self):
        if not self.is_alive:
            raise ConnectionError(f"lost {self._describe()}")

    def watch_skips(self):
        self.skips_file = self.start([self.build / "tests/skips"], {}, "").folder / "stdout"
        self.processes.pop()

    def request(self, line):
        self.check_alive()
        self._qemu.stdin.write(line.encode() + b"\n")

    def _spawn(self, argv, env, folder):
        return GuestProcess(self, argv, env, folder)

    def kill_since(self, count):
        if self.is_alive:
            super().kill_since(count)

    def close(self):
        for daemon in reversed(self._daemons):
            daemon.kill()
            daemon.communicate()
