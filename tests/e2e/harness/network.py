"""Network namespaces, which last as long as the process that holds them."""
import pathlib

from . import tun

MUTED = "127.0.0.2"


class Netns:
    """Stands for its path, as in `--netns`."""

    def __init__(self, machine, mtu):
        self.machine = machine
        holder = machine.start("unshare", "--net", "sh", "-ec",
                               f"ip link set lo up mtu {mtu}; echo up; exec sleep infinity")
        holder.wait_for("^up$")
        self.pid = holder.pid
        self.path = f"/proc/{self.pid}/ns/net"
        tool = machine.system.build / "tests/unprobed"
        self._watcher = machine.name == "host/tracepoint" and machine.start(
            *self.enter, tool, f"{tool}.bpf.o")
        if self._watcher:
            self._watcher.wait_for("watching")

    def __str__(self):
        return self.path

    __repr__ = __str__

    @property
    def enter(self):
        """What to put before a command to run it in here."""
        return ["nsenter", f"--net={self.path}"]

    def unprobed_ns(self):
        """When the kernel ran no tracing program for a packet, by the word of tests/unprobed."""
        return list(map(int, self._watcher.stdout.split())) if self._watcher else []

    @property
    def blind_moments(self):
        """Each can hide one stall of a connection."""
        times = [0, *self.unprobed_ns()]
        return sum(later - earlier > 10**6 for earlier, later in zip(times, times[1:]))

    def shell(self, script):
        return self.machine.run(*self.enter, "sh", "-ec", script)

    def link(self, other, subnet="10.0.0", device="eth0"):
        """Joins the two by a veth pair: this end is SUBNET.1, the other SUBNET.2 on eth0."""
        self.shell(f"ip link add {device} type veth peer name eth0 netns {other.pid}")
        for netns, name, host in ((self, device, 1), (other, "eth0", 2)):
            # One hardware address for both and no ARP, which would slow the first handshake.
            netns.shell(f"ip address add {subnet}.{host}/24 dev {name}; "
                        f"ip link set {name} address 02:00:00:00:00:01 arp off up")

    def netem(self, settings, device="eth0"):
        self.shell(f"tc qdisc replace dev {device} root netem {settings}")

    def far(self, mode, milliseconds):
        """Returns the fields of a Conversation whose client talks through tun.py."""
        self.machine.start(*self.enter, "/usr/bin/python3", "-I", pathlib.Path(tun.__file__),
                           mode, milliseconds).wait_for("^up$")
        return {"address": tun.FAR, "listen": tun.NEAR, "client_netns": self, "server_netns": self,
                "congestion": "reno"}

    def sysctl(self, name, value):
        self.shell(f"echo {value} > /proc/sys/net/{name}")

    def drop(self, match):
        """Loses the arriving packets that match an nftables expression."""
        self.shell("nft 'add table inet test; add chain inet test input "
                   "{ type filter hook input priority 0; }; "
                   f"add rule inet test input {match} drop'")

    def mute_acks(self):
        """Returns an address whose bare ACKs never arrive, and to which nothing is sent twice.

        What Nagle holds on its way there stays held until the script says otherwise, however
        slow the machine is.
        """
        self.shell(f"ip route add local {MUTED} dev lo table local src 127.0.0.1 rto_min 100s")
        self.drop(f"ip saddr {MUTED} tcp flags == ack")
        return MUTED
