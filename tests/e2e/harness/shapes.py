"""Seeded conversations in the shapes that real clients and servers have. Each is a pair of scripts
for one round, given the request's writes, their total, and a source of chance."""
import random

from .workload import Conversation, rounds

ROUNDS = 3


def plain(writes, size, chance):
    return f"{writes}; read 2", f"read {size}; write 2"


def looking_reader(writes, size, chance):
    return f"{writes}; read 2", f"{chance.choice(['look', 'peek'])} {size}; read {size}; write 2"


def two_channels(writes, size, chance):
    count = chance.choice([1, 1, 10])
    return (f"on 0; repeat {count}; {writes}; end; on 1; read 2",
            f"on 0; set quickack 0; read {size * count}; on 1; write 2")


def busy_event_loop(writes, size, chance):
    return (f"epoll 0; {writes}; sleep {chance.choice([10, 60, 60])}; epoll -1; read 2",
            f"read {size}; write 2")


def slow_server(writes, size, chance):
    return f"{writes}; read 2", f"read {size}; sleep {chance.choice([10, 25, 60])}; write 2"


def pipeline_to_a_serial_server(writes, size, chance):
    return (f"write {size}; write {size}; read 4",
            f"set nodelay 1; repeat 2; read {size}; sleep {chance.choice([10, 25])}; write 2; end")


def fan_out(writes, size, chance):
    return f"each 2; {writes}; end; each 2; read 2; end", f"each 2; read {size}; write 2; end"


def saturated_batching_peer(writes, size, chance):
    count = chance.choice([8, 16])
    return (f"repeat {count}; write {size}; end; read {2 * count}",
            f"set nodelay 1; sleep {chance.choice([8, 20])}; read {size}; write 2; "
            f"read {size * (count - 1)}; write {2 * (count - 1)}")


SHAPES = [plain, looking_reader, two_channels, busy_event_loop, slow_server,
          pipeline_to_a_serial_server, fan_out, saturated_batching_peer]


def shaped(shape, seed, count=ROUNDS, **options):
    chance = random.Random(seed)
    sizes = [chance.randint(1, 60) for _ in range(chance.randint(2, 3))]
    client, server = shape("; ".join(f"write {size}" for size in sizes), sum(sizes), chance)
    opening = f"each {2 if shape in (two_channels, fan_out) else 1}; open; end"
    # One prompt reply, after which the server delays its ACKs.
    greetings = ("", "") if shape is two_channels else ("write 1; read 1", "read 1; write 1")
    return Conversation(f"{opening}; {greetings[0]}; {rounds(count, client)}",
                        f"{opening}; {greetings[1]}; repeat {count}; {server}; end; drain",
                        **options)
