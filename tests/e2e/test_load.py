"""Many connections, tables and buffers that are too small, and a second tracer."""
import re
import signal
import time

import pytest

from harness import Conversation, Log, corked, port_of, time_ns, two_writes, wait_until
from harness.bpf import map_entries


def all_at_once(netns, count):
    """`count` connections, each with one Nagle stall, and none released before all are held."""
    netns.sysctl("core/somaxconn", count)
    each = f"each {count}"
    return Conversation(
        f"{each}; open; end; {each}; write 4; write 8; end; write 1; {each}; read 1; close; end",
        f"{each}; open; end; {each}; read 4; end; sleep 100; {each}; write 1; end; "
        f"{each}; drain; close; end", address=netns.mute_acks(), timeout=600)


def wait_for_empty_tables(machine, trace):
    for name in ("sockets", "claims"):
        wait_until(lambda: not map_entries(machine, trace.process.pid, name),
                   f"the map `{name}` to empty", timeout=20)


def memory_kb(machine, trace):
    status = machine.run("cat", f"/proc/{trace.process.pid}/status").stdout
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1])


@pytest.mark.full
@pytest.mark.alone
def test_ten_thousand_connections_stall_at_once(machine, netns):
    talk = all_at_once(netns, 10000)
    with machine.trace("--netns", netns) as trace:
        log = machine.play(talk, netns=netns, timeout=600)
        wait_for_empty_tables(machine, trace)
    writes = {step.client_port: step for step in log.sends(talk.port, "client") if step.value == 8}
    stalls = trace.stalls()
    assert sorted(port_of(stall["local"]) for stall in stalls) == sorted(writes)
    assert max(map(time_ns, stalls)) < min(time_ns(s) + s["held_us"] * 1000 for s in stalls)
    for stall in stalls:
        write = writes[port_of(stall["local"])]
        assert (stall["pid"], stall["held_by"]) == (write.pid, "nagle")
        assert write.began_ns - 10**6 <= time_ns(stall) <= write.ended_ns + 10**6


@pytest.mark.full
@pytest.mark.alone
def test_a_hundred_thousand_short_connections_leave_nothing_behind(machine, netns):
    """Each holds for a moment, so that it enters the tables, and one in 250 stalls."""
    def batches(count):
        return Conversation(
            f"repeat {count}; repeat 249; open; sendmsg 2 more; write 3; read 1; close; end; "
            f"open; {corked(77)}; read 1; close; end",
            f"repeat {count * 250}; open; read 5; write 1; drain; close; end",
            port=9000, quiet=1, timeout=1800)

    # Under emulation, all of them would take ten minutes.
    scale = 20 if machine.is_guest else 1
    netns.sysctl("ipv4/tcp_max_tw_buckets", 0)
    used, clients = [], []
    with machine.trace("--netns", netns) as trace:
        for count in (100 // scale, 300 // scale):
            server = machine.serve(batches(count), netns)
            client = machine.run(*machine.plan(batches(count), netns=netns, end="client"),
                                 timeout=1800)
            server.finish()
            clients += [client.pid] * count
            wait_for_empty_tables(machine, trace)
            used.append(memory_kb(machine, trace))
    print(f"{machine}: {used} kB after a quarter and after all; {trace.summary}")
    assert [stall["pid"] for stall in trace.stalls() if stall["bytes"] == 77] == clients
    assert {stall["pid"] for stall in trace.stalls()} == set(clients)
    assert trace.summary["holds"] >= 0.999 * 100000 / scale
    assert used[1] - used[0] < 512


@pytest.mark.parametrize("options, stop_s", [
    (["--buffer", "4k"], 0), (["--max-sockets", "16"], 0), ([], 2)],
    ids=["tiny buffer", "tiny table", "stopped for 2 s"])
def test_every_stall_is_reported_or_counted_as_lost(machine, netns, options, stop_s):
    count = 300
    talk = all_at_once(netns, count)
    with machine.trace("--netns", netns, *options) as trace:
        trace.process.signal(signal.SIGSTOP)
        machine.play(talk, netns=netns)
        time.sleep(stop_s)
        trace.process.signal(signal.SIGCONT)
    ports = [stall["local"] for stall in trace.stalls()]
    assert len(ports) == len(set(ports)) == trace.summary["stalls"]
    assert len(ports) + trace.summary["lost"] >= count
    if options:
        assert 0 < len(ports) < count
        assert options[0] in trace.process.stderr
    else:
        assert len(ports) == count


def test_one_place_serves_connection_after_connection(machine, netns):
    talk = Conversation(f"repeat 5; open; {corked(77)}; read 1; reset; end",
                        "repeat 5; open; read 77; write 1; drain; close; end")
    with machine.trace("--netns", netns, "--max-sockets", 1) as trace:
        log = machine.play(talk, netns=netns)
    assert [port_of(stall["local"]) for stall in trace.stalls()] == [
        step.client_port for step in log.steps(talk.port, "client", "open")]


def test_healthy_socket_leaves_the_table_and_comes_back_to_stall(machine, netns):
    talk = Conversation(
        f"{corked(77)}; read 1; repeat 20; write 77; read 1; end; pause; {corked(77)}; read 1",
        "repeat 22; read 77; write 1; end; drain")
    with machine.trace("--netns", netns) as trace:
        player = machine.start(*machine.plan(talk, netns=netns))
        client = player.wait_for(r"^# paused (\d+)")[1]
        wait_for_empty_tables(machine, trace)
        machine.run("kill", "-USR1", client)
        player.finish()
    assert [stall["held_by"] for stall in trace.stalls()] == ["cork", "cork"]


def test_two_instances_agree(machine, netns):
    talk = two_writes(6)
    with machine.trace("--netns", netns) as first:
        second = machine.trace("--", *machine.plan(talk, netns=netns)).finish()
    log = Log(second.process.stdout)
    seen = [[(stall["seq"], stall["pid"], stall["cause"], stall["evidence"])
             for stall in trace.stalls() if stall["held_us"] >= 20000] for trace in (first, second)]
    assert seen[0] == seen[1]
    assert len(seen[0]) >= 4
    assert {row[1:] for row in seen[0]} == {
        (log.pid(talk.port, "client"), "delayed_ack", "observed")}
