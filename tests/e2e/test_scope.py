"""Each scope reports the stalls inside it, and none from outside.

Every stall here has a size of its own, so the sizes reported say who was traced.
"""
import re
import signal

import pytest

from harness import Conversation, Log, corked, two_writes


def sizes(trace):
    return sorted(stall["bytes"] for stall in trace.stalls())


def stalling(size, name="workload", **options):
    return Conversation(f"name {name}; {corked(size)}", "drain", **options)


def start_paused(machine, netns, talk, prefix=()):
    process = machine.start(*prefix, *machine.plan(talk, netns=netns, end="client"))
    process.wait_for("^# paused")
    return process


def resume(process):
    process.signal(signal.SIGUSR1)
    return Log(process.finish().stdout)


@pytest.mark.machines("x86")
def test_pid_covers_open_connections_threads_and_later_children(machine, netns):
    talk = Conversation(f"name parent; set nodelay 1; write 1; pause; {corked(11)}; "
                        f"thread; name helper; {corked(12)}; end; "
                        f"fork; name child; {corked(13)}; fork; {corked(14)}; end; end", "drain")
    machine.serve(talk, netns)
    client = start_paused(machine, netns, talk)
    trace = machine.trace("-p", client.pid)
    machine.play(stalling(99), netns=netns)
    writes = resume(client).sends(talk.port, "client")[1:]
    names = {11: "parent", 12: "parent", 13: "child", 14: "child"}
    assert sorted((stall["bytes"], stall["pid"], stall["tid"], stall["comm"])
                  for stall in trace.finish().stalls()) == sorted(
        (write.value, write.pid, write.tid, names[write.value]) for write in writes)


def test_pid_list_covers_workers_forked_before(machine, netns):
    talks = [Conversation(f"fork; fork; pause; open; {corked(size)}; end; end", "drain")
             for size in (11, 12)]
    for talk in talks:
        machine.serve(talk, netns)
    parents = [start_paused(machine, netns, talk) for talk in talks]
    workers = [int(parent.wait_for(r"^# paused (\d+)")[1]) for parent in parents]
    trace = machine.trace("-p", ",".join(str(parent.pid) for parent in parents))
    for parent, worker in zip(parents, workers):
        machine.shell(f"kill -USR1 {worker}")
        parent.finish()
    assert [(stall["bytes"], stall["pid"]) for stall in trace.finish().stalls()] == [
        (11, workers[0]), (12, workers[1])]


@pytest.mark.parametrize("start", ["pause; open", "open; pause"])
def test_pid_of_the_client_shows_the_servers_holds(machine, netns, start):
    talk = Conversation(f"{start}; repeat 5; write 12; read 100; end",
                        "open; repeat 5; read 12; write 20; write 80; end; drain; close; "
                        f"open; {corked(99)}")
    server = machine.serve(talk, netns)
    client = start_paused(machine, netns, talk)
    bystander = machine.start("sleep", "infinity")
    with machine.trace("-p", f"{client.pid},{bystander.pid}") as trace:
        resume(client)
        machine.play(Conversation("drain", "", port=talk.port), netns=netns, end="client")
    held = [step for step in Log(server.finish().stdout).held_sends(talk.port, "server")
            if step.value == 80]
    # Under emulation a hold can last --min and still be over before its write returns.
    assert 3 <= sum(stall["cause"] == "delayed_ack" for stall in trace.stalls()) <= len(held)
    assert {(stall["pid"], stall["bytes"]) for stall in trace.stalls()} == {(server.pid, 80)}


@pytest.mark.machines("host")
@pytest.mark.full
@pytest.mark.alone
def test_connection_first_used_while_segments_arrive_is_matched_with_its_peer(machine, netns):
    """The write's hook is unlocked, so a few of these read the socket in mid-segment."""
    count = 2000
    talk = Conversation(
        f"pause; repeat {count}; open; poll; write 1; quickread 100; read 11; close; end",
        f"repeat {count}; open; set nodelay 1; repeat 100; write 1; end; read 1; acked; "
        f"{corked(11)}; drain; close; end", quiet=1)
    machine.serve(talk, netns)
    client = start_paused(machine, netns, talk)
    with machine.trace("-p", client.pid) as trace:
        resume(client)
    assert sizes(trace).count(11) == count


def test_process_in_a_pid_namespace_has_the_pid_that_we_see(machine, netns):
    talk = Conversation(f"pause; {corked(11)}", "drain")
    machine.serve(talk, netns)
    wrapper = start_paused(machine, netns, talk, prefix=["unshare", "--pid", "--fork"])
    found = machine.shell(f"grep -sl '^PPid:.{wrapper.pid}$' /proc/[0-9]*/status", check=False)
    pid = int(re.search(r"\d+", found.stdout)[0])
    trace = machine.trace("-p", pid)
    machine.shell(f"kill -USR1 {pid}")
    assert Log(wrapper.finish().stdout).pid(talk.port, "client") == 1
    assert [(stall["pid"], stall["tid"]) for stall in trace.finish().stalls()] == [(pid, pid)]


def test_reused_pid_is_a_new_process(machine, netns):
    """Also shows that inside a PID namespace, the PIDs reported are that namespace's."""
    holder = machine.start("unshare", "--pid", "--fork", "--mount-proc", "--kill-child",
                           "sh", "-c", "echo up; exec sleep infinity")
    holder.wait_for("^up$")
    inside = ["nsenter", f"--net={netns}", f"--mount=/proc/{holder.pid}/ns/mnt",
              f"--pid=/proc/{holder.pid}/ns/pid_for_children"]
    lives = [f"fork 500; name life{size}; open; {corked(size)}; read 1; reset; end"
             for size in range(11, 21)]
    talk = Conversation("; ".join(lives) + "; pause", "; ".join(
        f"open; read {size}; write 1; drain; close" for size in range(11, 21)), client_port=9999)
    stranger = Conversation(f"fork 500; open; {corked(99)}; end", "drain")
    trace = machine.trace("--", *machine.plan(talk), prefix=inside)
    paused = trace.process.wait_for(r"^# paused (\d+)")[1]
    assert Log(machine.run(*inside, *machine.plan(stranger)).stdout).pid(
        stranger.port, "client") == 500
    machine.run(*inside, "sh", "-c", f"kill -USR1 {paused}")
    assert [(stall["bytes"], stall["pid"], stall["comm"], stall["local"])
            for stall in trace.finish().stalls()] == [
        (size, 500, f"life{size}", "127.0.0.1:9999") for size in range(11, 21)]


def test_command_covers_only_what_it_starts(machine, netns):
    talk = Conversation(f"{corked(11)}; pause", "drain")
    trace = machine.trace("--", *machine.plan(talk, netns=netns))
    paused = trace.process.wait_for(r"^# paused (\d+)")[1]
    machine.play(stalling(99), netns=netns)
    machine.shell(f"kill -USR1 {paused}")
    assert sizes(trace.finish()) == [11]


def test_netns(machine, netns):
    other = machine.netns()
    with machine.trace("--netns", netns) as trace:
        machine.play(stalling(11), stalling(99, client_netns=other, server_netns=other),
                     netns=netns)
    assert sizes(trace) == [11]


def test_port_matches_either_end(machine, netns):
    talk = Conversation(f"{corked(11)}; drain", f"read 11; {corked(12)}")
    with machine.trace("--netns", netns, "--port", talk.port) as trace:
        machine.play(talk, stalling(99), stalling(13, client_port=talk.port, address="::1"),
                     netns=netns)
    assert sizes(trace) == [11, 12, 13]


def test_comm_is_the_whole_name_of_the_process_or_thread(machine, netns):
    threads = [Conversation(f"name {name}; thread; name {thread}; {corked(size)}; end", "drain")
               for name, thread, size in [("wanted", "other", 12), ("other", "wanted", 13)]]
    with machine.trace("--netns", netns, "--comm", "wanted") as trace:
        machine.play(stalling(11, "wanted"), stalling(98, "wanted2"), stalling(99, "want"),
                     *threads, netns=netns)
    assert sizes(trace) == [11, 12, 13]


def test_kinds_of_scope_narrow_each_other(machine, netns):
    other = machine.netns()
    port = 9000
    trace, _ = machine.trace_play(
        stalling(11, "wanted", port=port), stalling(97, "other", port=port), stalling(98, "wanted"),
        stalling(99, "wanted", port=port, client_netns=other, server_netns=other), netns=netns,
        options=["--netns", netns, "--comm", "wanted", "--port", port])
    assert sizes(trace) == [11]


@pytest.mark.full
@pytest.mark.machines("6.12/fentry")
@pytest.mark.parametrize("mount", ["-t cgroup2", "-t cgroup -o none,name=systemd",
                                   "-t cgroup -o freezer"], ids=["v2", "v1 systemd", "v1 freezer"])
def test_cgroup_covers_those_below_it(machine, netns, mount):
    top = f"/run/{machine.path('cgroup').name}"
    group = f"{top}/{machine.path('group').name}"
    machine.shell(f"mkdir {top}; mount {mount} none {top}; mkdir -p {group}/a/b {group}/ab")
    with machine.trace("--cgroup", f"{group}/a") as trace:
        for size, name in [(11, "a"), (12, "a/b"), (98, "ab"), (99, ".")]:
            machine.run("sh", "-c", f'echo $$ > {group}/{name}/cgroup.procs && exec "$@"', "sh",
                        *machine.plan(stalling(size), netns=netns))
    machine.shell(f"rmdir {group}/a/b {group}/a {group}/ab {group}; umount {top}")
    assert sizes(trace) == [11, 12]


@pytest.mark.machines("6.12/fentry")
def test_whole_host_keeps_identical_addresses_in_two_namespaces_apart(machine, netns):
    other = machine.netns()
    same = {"port": 9000, "client_port": 9999}
    slow = two_writes(12, client="name slow", server="name delayer", **same)
    # Its holds end with a reply, while the other namespace's timer keeps firing.
    late = Conversation("name late; repeat 20; write 4; write 9; read 2; end",
                        "set nodelay 1; repeat 20; read 4; sleep 10; write 1; read 9; write 1; end",
                        client_netns=other, server_netns=other, **same)
    with machine.trace() as trace:
        machine.play(slow, late, netns=netns, jobs=2)
    seen = [(stall["comm"], stall["bytes"], stall["cause"], stall.get("peer", {}).get("comm"))
            for stall in trace.stalls()]
    assert seen.count(("slow", 8, "delayed_ack", "delayer")) >= 9
    assert [row[:3] for row in seen].count(("late", 9, "late_reply")) >= 15
    assert not [row for row in seen if row[0] == "late" and row[3] == "delayer"]


@pytest.mark.parametrize("options, expected", [
    ("--port 9001,9002 --port 9004", [11, 12, 14]), ("--comm web* --comm db", [11, 12, 13]),
    ("--peer 127.0.1.0/24 --peer ::1", [12, 13, 14])], ids=["ports", "names", "peers"])
def test_lists_and_repeats_add_up(machine, netns, options, expected):
    ends = [("web-1", "127.0.0.9"), ("web-2", "127.0.1.1"), ("db", "127.0.1.2"), ("db2", "::1")]
    with machine.trace("--netns", netns, *options.split()) as trace:
        machine.play(*(stalling(11 + i, name, address=address, port=9001 + i)
                       for i, (name, address) in enumerate(ends)), netns=netns)
    assert sizes(trace) == expected


def test_other_sockets_leave_room_for_the_target(machine, netns):
    crowd = Conversation("each 200; open; end; each 200; write 4; write 8; end; pause",
                         "each 200; open; end; drain", address=netns.mute_acks(), quiet=1)
    talk = Conversation(f"pause; open; {corked(11)}", "drain")
    machine.serve(talk, netns)
    client = start_paused(machine, netns, talk)
    trace = machine.trace("-p", client.pid, "--max-sockets", 64)
    machine.start(*machine.plan(crowd, netns=netns)).wait_for("^# paused")
    resume(client)
    assert (sizes(trace.finish()), trace.summary["lost"]) == ([11], 0)
