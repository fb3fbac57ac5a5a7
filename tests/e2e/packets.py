"""Captures made up for the tests: conversations as packets, in any link layer and file format."""
import collections
import struct

CLIENT, SERVER = bytes([10, 0, 0, 1]), bytes([10, 0, 0, 2])
FIN, SYN, PSH, ACK = 1, 2, 8, 16
SECRET = b"hunter2!"
EPOCH_US = 1_769_860_800_000_000
Segment = collections.namedtuple("Segment", "us from_client flags seq ack size window port",
                                 defaults=[60000, 40000])


def conversation(rounds=5, head=4, body=8, delay=44000, gap=30, window=60000, start=0, **fields):
    """Seen at the client. Each round is B, A, N and a reply; times are in microseconds."""
    sent, heard, now = 1001 + start % 9973 * 4096, 5001, start
    segments = [(now, True, SYN, sent - 1, 0, 0), (now + 100, False, SYN | ACK, heard - 1, sent, 0),
                (now + 120, True, ACK, sent, heard, 0)]
    for _ in range(rounds):
        now += 1000
        segments += [(now, True, PSH | ACK, sent, heard, head),
                     (now + delay, False, ACK, heard, sent + head, 0),
                     (now + delay + gap, True, PSH | ACK, sent + head, heard, body),
                     (now + delay + gap + 200, False, PSH | ACK, heard, sent + head + body, 2)]
        sent, heard, now = sent + head + body, heard + 2, now + delay + gap
    segments += [(now + 500, True, FIN | ACK, sent, heard, 0),
                 (now + 600, False, FIN | ACK, heard, sent + 1, 0)]
    return [Segment(*each, window=window, **fields) for each in segments]


def ip(protocol, payload, ends=CLIENT + SERVER, version=4, number=0):
    if version == 6:
        wide = b"".join(b"\xfd" + bytes(11) + ends[at:at + 4] for at in (0, 4))
        return struct.pack("!IHBB", 6 << 28, len(payload), protocol, 64) + wide + payload
    return struct.pack("!BBHHHBBH", 0x45, 0, 20 + len(payload), number % 65536, 0x4000, 64,
                       protocol, 0) + ends + payload


def tcp(segment, version=4, client=CLIENT):
    ports = (segment.port, 7000) if segment.from_client else (7000, segment.port)
    options = struct.pack("!BBH", 2, 4, 8960) if segment.flags & SYN else b""
    header = struct.pack("!HHIIBBHI", *ports, segment.seq, segment.ack, (20 + len(options)) * 4,
                         segment.flags, segment.window, 0)
    return ip(6, header + options + (SECRET * segment.size)[:segment.size],
              client + SERVER if segment.from_client else SERVER + client, version, segment.us)


def ethernet(packet, *tags):
    return bytes(12) + b"".join(tags) + (b"\x86\xdd" if packet[0] >> 4 == 6 else b"\x08\0") + packet


def udp(port, payload):
    return ethernet(ip(17, struct.pack("!HHHH", 50000, port, 8 + len(payload), 0) + payload))


# The link type, and what goes around an IP packet.
LINKS = {
    "ethernet": (1, ethernet),
    "vlans": (1, lambda packet: ethernet(packet, b"\x88\xa8\0\1", b"\x81\0\0\2")),
    "cooked": (113, lambda packet: bytes(2) + ethernet(packet)),
    "cooked2": (276, lambda packet: ethernet(packet)[12:14] + bytes(18) + packet),
    "wifi": (105, lambda packet: b"\x88\1" + bytes(24) + b"\xaa\xaa\3\0\0\0"
             + ethernet(packet)[12:]),
    "raw": (101, bytes),
    "loopback": (0, lambda packet: b"\2\0\0\0" + packet),
    "vxlan": (1, lambda packet: udp(4789, b"\x08" + bytes(7) + ethernet(packet))),
    "geneve": (1, lambda packet: udp(6081, b"\1\0\x65\x58" + bytes(8) + ethernet(packet))),
    "gre": (1, lambda packet: ethernet(ip(47, b"\x20\0" + ethernet(packet)[12:14] + bytes(4)
                                          + packet))),
}


def pcap_header(link="ethernet", order="<"):
    return struct.pack(order + "IHHIIII", 0xa1b2c3d4, 2, 4, 0, 0, 262144, LINKS[link][0])


def pcap_record(us, data, order="<", snap=None):
    return struct.pack(order + "IIII", *divmod(EPOCH_US + us, 10**6), len(data[:snap]),
                       len(data)) + data[:snap]


def pcap(segments, link="ethernet", version=4, order="<", snap=None):
    return pcap_header(link, order) + b"".join(
        pcap_record(each.us, LINKS[link][1](tcp(each, version)), order, snap) for each in segments)


def pcapng(segments, links, order="<", custom=False):
    """The packets take turns among interfaces of these link types. `custom` puts a vendor's block
    before each."""
    def block(kind, body):
        body += bytes(-len(body) % 4)
        size = struct.pack(order + "I", len(body) + 12)
        return struct.pack(order + "I", kind) + size + body + size

    blocks = [block(0x0a0d0d0a, struct.pack(order + "IHHq", 0x1a2b3c4d, 1, 0, -1))]
    blocks += [block(1, struct.pack(order + "HHI", LINKS[link][0], 0, 500 + number))
               for number, link in enumerate(links)]
    for number, each in enumerate(segments):
        data = LINKS[links[number % len(links)]][1](tcp(each))
        blocks += [block(0xbad, struct.pack(order + "II", 32473, 0))] * custom
        blocks.append(block(6, struct.pack(order + "5I", number % len(links), *divmod(
            EPOCH_US + each.us, 2**32), len(data), len(data)) + data))
    return b"".join(blocks)
