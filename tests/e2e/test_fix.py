"""`fix` in guests, where it may attach to a cgroup and pin. The witness is the client's clock."""
import fnmatch
import json
import re
import shlex
import statistics
import subprocess
import types

import pytest

from harness import TREE, read_records
from harness.bpf import bpftool
from harness.users import as_nobody, public_copy

pytestmark = pytest.mark.machines("6.12/fentry")
PORT = 7000
LAYOUT_AT = 1060  # in a struct np_rule
FILE, PINS = "/var/lib/nagleprobe/rules.json", "/sys/fs/bpf/nagleprobe"
HOST = types.SimpleNamespace(enter=[])


def unit(name, netns):
    """Like a namespace, it has the words that start a program there."""
    return types.SimpleNamespace(enter=[
        "sh", "-ec", 'mkdir -p $0; echo 0 >$0/cgroup.procs; exec "$@"',
        f"/sys/fs/cgroup/system.slice/{name}", *netns.enter])


@pytest.fixture(autouse=True)
def no_rules_are_left(machine):
    yield
    machine.shell(f"rm -rf {PINS} /var/lib/nagleprobe")


def program(machine, name):
    folder = machine.path("bin")
    folder.mkdir()
    strip = "aarch64-linux-gnu-strip" if "arm64" in machine.kernel else "strip"
    subprocess.run([strip, "-o", folder / name, machine.workload.with_name("jobs")], check=True)
    return folder / name


def serve(machine, netns, how="whole", name="db", *child):
    server = machine.start(*netns.enter, program(machine, name), "serve", PORT, how, *child)
    server.wait_for("^ready")
    return server


def start_jobs(machine, netns, how="split", name="vendor", host="127.0.0.1"):
    client = machine.start(*netns.enter, program(machine, name), host, PORT, how)
    client.wait_for(r"^\d")
    return client


def are_slow(times):
    """A job has two stalls, or none."""
    return statistics.median(map(float, times)) > 60


def stalls(machine, netns, how="split", name="vendor", host="127.0.0.1", prefix=()):
    return are_slow(machine.run(*prefix, *netns.enter, program(machine, name), host, PORT, how,
                                3).stdout.split())


def goes_on_stalling(client):
    since = len(client.stdout.split()) + 1
    client.wait_until(lambda: len(client.stdout.split()) > since + 3, "jobs")
    return are_slow(client.stdout.split()[since:])


def fix(machine, *arguments, **options):
    return machine.run(machine.nagleprobe, "fix", *arguments, **options)


def fix_live(machine, process, *arguments, duration="1500ms", **options):
    return fix(machine, "--backend", machine.backend, "-p", process.pid, "-d", duration,
               *arguments, **options)


def listed(machine):
    return read_records(fix(machine, "--list", "--json").stdout)


def reboot(machine):
    machine.shell(f"rm -r {PINS}; while bpftool prog | grep -q np_rules; do sleep 0.1; done")


@pytest.mark.machines("6.12/fentry", "6.1/fentry", "6.12-rt/*", "newest/*", "arm64*")
def test_a_client_stays_cured_until_the_rule_is_undone(machine):
    netns, elsewhere = HOST, machine.netns()
    serve(machine, elsewhere)
    serve(machine, netns)
    client, other = start_jobs(machine, netns), start_jobs(machine, netns, "kept", "other")
    said = fix_live(machine, client, duration="3s").stdout
    [rule] = listed(machine)
    assert f"--undo {rule['id']}" in said and rule["in_force"] and rule["comm"] == "vendor"
    assert not goes_on_stalling(client) and goes_on_stalling(other)
    client.stop()
    assert not stalls(machine, netns) and not stalls(machine, netns, host="::1")
    assert stalls(machine, netns, name="other") and stalls(machine, netns, host="127.0.0.2")
    assert rule["in"] == "host" and stalls(machine, elsewhere)
    assert listed(machine)[0]["sockets"] >= rule["sockets"] + 6

    reboot(machine)
    assert not listed(machine)[0]["in_force"] and stalls(machine, netns)
    fix(machine, "--restore")
    assert not stalls(machine, netns)

    fix(machine, "--undo", rule["id"])
    assert stalls(machine, netns) and not listed(machine)
    fix(machine, *shlex.split(re.search(r"nagleprobe fix (--add .*)", said)[1]))
    assert listed(machine)[0]["id"] == rule["id"] and not stalls(machine, netns)


@pytest.mark.machines("6.12/kprobe", "6.1/fentry")
def test_a_server_stays_cured_and_another_on_its_port_is_left_alone(machine, netns):
    elsewhere = machine.netns()
    server = serve(machine, unit("db.service", netns), "split")
    serve(machine, unit("db2.service", elsewhere), "split")
    client = start_jobs(machine, netns, "whole")
    fix_live(machine, server, duration="3s")
    assert not goes_on_stalling(client) and stalls(machine, elsewhere, "whole")
    client.stop()
    server.kill_group()
    serve(machine, unit("db.service", netns), "split", "master", "handler")
    assert not stalls(machine, netns, "whole", host="::1")
    reboot(machine)
    assert stalls(machine, netns, "whole")
    fix(machine, "--restore")
    assert not stalls(machine, netns, "whole") and stalls(machine, netns, "split")
    fix(machine, "--undo", "all")
    assert stalls(machine, netns, "whole")


@pytest.mark.full
def test_open_sockets_get_it_and_are_named_at_the_undo(machine, netns):
    serve(machine, netns)
    client = start_jobs(machine, netns, "kept")
    assert "Would add" in fix(machine, "--add", "--port", PORT, "--comm", "vend*",
                              "--dry-run").stdout
    assert goes_on_stalling(client) and not listed(machine)
    fix(machine, "--add", "--port", PORT, "--comm", "vend*")
    assert not goes_on_stalling(client) and listed(machine)[0]["sockets"] == 1
    traced = machine.run(*machine.command("-p", client.pid, "-d", "300ms")).stdout
    assert f"Rule {listed(machine)[0]['id']} is in force" in traced
    assert re.search(rf"keep TCP_NODELAY.*\n.* > 127.0.0.1:{PORT} of vendor \({client.pid}\)",
                     fix(machine, "--undo", "all").stdout)


@pytest.mark.full
def test_a_port_alone_is_the_servers_side_and_a_new_cgroup_is_covered(machine, netns):
    serve(machine, netns, "split")
    fix(machine, "--add", "--port", PORT)
    assert not stalls(machine, netns, "whole") and stalls(machine, netns, "split")
    fix(machine, "--add", "--port", PORT, "--comm", "vendor")
    for _ in range(2):
        assert not stalls(machine, netns, prefix=[
            "sh", "-ec", 'mkdir $0; echo 0 >$0/cgroup.procs; exec "$@"', "/sys/fs/cgroup/job",
            "unshare", "--pid", "--fork", "--cgroup"])
        machine.shell("rmdir /sys/fs/cgroup/job")
    doctor = machine.run(*machine.command(subcommand="doctor")).stdout
    assert all(rule["id"] in doctor for rule in listed(machine))


@pytest.mark.full
@pytest.mark.parametrize("how, options, status, says", [
    ("clears", [], 1, "clears TCP_NODELAY itself"), ("whole", [], 0, "nothing stalled"),
    ("split", [], 1, "in every namespace: sudo nagleprobe fix --add --port 7000 --comm vendor"),
    ("split", ["--dry-run"], 0, "Would add rule")])
def test_no_rule_is_made_but_of_a_cure_that_can_last(machine, netns, how, options, status, says):
    serve(machine, netns)
    client = start_jobs(machine, unit("job.service", netns) if options else netns, how)
    run = fix_live(machine, client, *options, check=False)
    assert run.status == status and says in run.stdout + run.stderr, run
    assert not listed(machine) and are_slow(client.stdout.split()[1:]) == (how != "whole")


def should_have_option(end):
    return any(rule["in_force"] and rule["port"] == end["port"]
               and rule.get("role", end["role"]) == end["role"]
               and fnmatch.fnmatch(end["comm"], rule.get("comm", "*"))
               and ("in" not in rule or rule["in"] in end["places"]) for rule in end["rules"])


@pytest.mark.full
@pytest.mark.machines("6.12/fentry", "6.1/fentry")
def test_just_the_sockets_that_the_list_names_have_the_option(machine):
    ends = [json.loads(line) for line in machine.run(
        "/usr/bin/python3", TREE / "tests/trial/mix.py", machine.nagleprobe, machine.kernel,
        timeout=300).stdout.splitlines()]
    assert [end for end in ends if end["has_option"] != should_have_option(end)] == []
    for role in "client", "server":
        assert 20 < sum(end["has_option"] for end in ends if end["role"] == role) < 220


@pytest.mark.full
def test_the_kernel_is_asked_from_any_namespace_but_a_containers(machine, netns):
    serve(machine, netns, "split")
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t sysfs none /sys; exec "$@"', "sh",
              machine.nagleprobe, "fix"]
    fix(machine, "--add", "--port", 1)
    machine.run(*hidden, "--add", "--port", PORT)
    assert machine.run(*hidden, "--list").stdout == fix(machine, "--list").stdout
    for words in ["--add", "--port", 2], ["--list"], ["--undo", "all"], ["--restore"]:
        run = machine.run("unshare", "--pid", "--fork", "--mount-proc", machine.nagleprobe, "fix",
                          *words, check=False)
        assert run.status == 1 and "run it on the host" in run.stderr, run
    assert not stalls(machine, netns, "whole")
    machine.run(*hidden, "--undo", "all")
    assert stalls(machine, netns, "whole") and not listed(machine)


@pytest.mark.full
def test_a_trace_says_why_a_rule_missed_a_stall(machine, netns):
    serve(machine, netns)
    added = fix(machine, "--add", "--port", PORT, "--comm", "vendr")
    assert "no process is named 'vendr'" in added.stderr and "No new one" in added.stdout
    client = start_jobs(machine, netns)
    assert "the process has another name" in " ".join(machine.run(*machine.command(
        "-p", client.pid, "-d", "1s")).stdout.split())


@pytest.mark.full
@pytest.mark.parametrize("change, says", [
    (f"mv {FILE} {FILE}.1; ln -s {FILE}.1 {FILE}", "symbolic link"),
    (f"sed -i '1a /* ticket 7 */' {FILE}", "comment"),
    (f"""sed -i '1a "owner": "ops",' {FILE}""", "key")])
def test_saving_never_drops_what_else_the_file_has(machine, change, says):
    fix(machine, "--add", "--port", 1)
    show = f"ls -li {FILE}; cat {FILE}"
    before = machine.shell(f"{change}; {show}").stdout
    run = fix(machine, "--add", "--port", 2, check=False)
    assert run.status == 1 and says in run.stderr and machine.shell(show).stdout == before
    assert [rule["port"] for rule in listed(machine)] == [1]


@pytest.mark.machines("5.10/fentry")
def test_an_old_kernel_is_refused(machine, netns):
    for arguments in ["--add", "--port", PORT], ["--netns", netns]:
        run = fix(machine, *arguments, check=False)
        assert run.status == 1 and "Linux 6.1" in run.stderr and "try --keep" in run.stderr
    machine.shell(f"test ! -e {FILE}")


@pytest.mark.full
def test_other_sockops_programs_and_no_cgroup_v2(machine, netns):
    other = machine.path("other.o")
    subprocess.run(["clang", "-target", "bpf", "-O2", "-c", "-xc", "-", "-o", other], check=True,
                   input=b'__attribute__((section("sockops"))) int other(void) { return 1; }')
    where = "/sys/fs/cgroup sock_ops pinned /sys/fs/bpf/other"
    serve(machine, netns)
    machine.shell(f"bpftool prog load {other} /sys/fs/bpf/other; bpftool cgroup attach {where}")
    run = fix(machine, "--add", "--port", PORT, "--comm", "vendor", check=False)
    machine.shell(f"bpftool cgroup detach {where}; bpftool cgroup attach {where} multi")
    assert run.status == 1 and "exclusively" in run.stderr and not listed(machine)
    fix(machine, "--add", "--port", PORT, "--comm", "vendor")
    assert not stalls(machine, netns)
    machine.shell(f"bpftool cgroup detach {where}; rm /sys/fs/bpf/other")
    machine.shell("umount -l /sys/fs/cgroup")
    run = fix(machine, "--add", "--port", 1, check=False)
    machine.shell("mount -t cgroup2 none /sys/fs/cgroup")
    assert run.status == 1 and "cgroup v2" in run.stderr and len(listed(machine)) == 1


@pytest.mark.full
def test_rules_that_were_pinned_in_another_layout_are_not_dropped(machine):
    for port in 1, 2:
        fix(machine, "--add", "--port", port)
    first = listed(machine)[0]["id"]
    table = max(item["id"] for item in bpftool(machine, "map", "show")
                if item.get("name") == "np_rules")
    key = ["id", table, "key", 0, 0, 0, 0]
    value = bpftool(machine, "map", "lookup", *key)["value"]
    for layout, status in (2, 1), (0, 0):
        value[LAYOUT_AT] = layout
        machine.shell(shlex.join(map(str, ["bpftool", "map", "update", *key, "value", *value])))
        run = fix(machine, "--undo", first, check=False)
        assert run.status == status and ("newer" in run.stderr) == bool(layout), run
    assert [(rule["port"], rule["in_force"]) for rule in listed(machine)] == [(2, True)]


def test_the_first_format_is_read_however_it_was_saved(machine):
    machine.shell(rf"mkdir -m 755 /var/lib/nagleprobe; (printf '\357\273\277'; "
                  rf"sed 's/$/\r/' {TREE}/tests/fixtures/rules-1.json) >{FILE}")
    assert [(rule["id"], rule["port"], rule.get("comm"), rule.get("peers"), rule["role"])
            for rule in listed(machine)] == [
        ("cac99a01", 7000, "vendor", "127.0.0.1,::1", "client"),
        ("88ce380e", 7001, None, None, "server")]


@pytest.mark.full
@pytest.mark.parametrize("text, says", [
    ("", "JSON"), ('{"version": 1, "rules": [{"port": 7', "JSON"),
    ('{"version": 3}', "newer"), ('{"version": 1, "rules": []} x', "JSON"),
    ('{"version": 1, "rules": [{"port": 7, "com": "a"}]}', "other than")])
def test_a_damaged_file_is_left_as_it_is_and_a_rule_can_still_be_stopped(machine, text, says):
    fix(machine, "--add", "--port", PORT)
    machine.shell(f"printf %s '{text}' >{FILE}")
    for arguments in ["--add", "--port", 1], ["--restore"], ["--list"], ["--undo", "all"]:
        run = fix(machine, *arguments, check=False)
        assert run.status == 1 and FILE in run.stderr and says in run.stderr, run
    assert machine.shell(f"test ! -e {PINS}; cat {FILE}").stdout == text


@pytest.mark.full
def test_no_rule_is_lost_to_runs_at_once_or_to_a_full_disk(machine):
    machine.shell("mkdir /var/lib/nagleprobe; "
                  "mount -t tmpfs -o size=16k,mode=755 small /var/lib/nagleprobe")
    try:
        for run in [machine.start(machine.nagleprobe, "fix", "--add", "--port", port)
                    for port in range(1, 7)]:
            run.finish()
        machine.shell("cat /dev/zero >/var/lib/nagleprobe/filler || true")
        run = fix(machine, "--add", "--port", 7, check=False)
        assert run.status == 1 and "No space" in run.stderr
        assert sorted((rule["port"], rule["in_force"], rule["saved"]) for rule in listed(machine)
                      ) == [(port, True, True) for port in range(1, 7)]
        fix(machine, "--undo", "all")
        assert not listed(machine)
    finally:
        machine.shell("umount /var/lib/nagleprobe")


@pytest.mark.full
def test_only_root_writes_rules_and_a_name_stays_text(machine):
    name = "a'$(id) `b`;"
    said = fix(machine, "--add", "--port", PORT, "--comm", name).stdout
    assert name in shlex.split(re.search(r"fix (--add .*)", said)[1])
    for arguments in ["--add", "--port", 1], ["--undo", "all"], ["--list"]:
        run = machine.run(*as_nobody(), public_copy(machine), "fix", *arguments, check=False)
        assert run.status == 1 and "sudo" in run.stderr, run
    machine.shell(f"chmod o+w {FILE}")
    assert "other than root" in fix(machine, "--restore", check=False).stderr
    for arguments in ([], ["--add"], ["--list", "--restore"], ["--add", "--port", "1,2"],
                      ["--add", "--port", 1, "--role", "client"],
                      ["--add", "--port", 1, "--comm", "/usr/bin/a"],
                      ["--add", "--port", 1, "--in", "session-4.scope"],
                      ["--add", "--port", 1, "--comm", "\x1b[2J"]):
        assert fix(machine, *arguments, check=False).status == 2


@pytest.mark.full
def test_under_cgroup_v1_a_trial_leaves_a_sockets_class_as_it_was(machine, netns):
    serve(machine, netns)
    client = start_jobs(machine, netns, "kept")
    machine.shell(f"""mkdir -p /run/classes; mount -t cgroup -o net_cls,net_prio none /run/classes
        cd /run/classes; mkdir job; echo 0x10002 >job/net_cls.classid
        echo {client.pid} >job/cgroup.procs""")
    trial = machine.command("-p", client.pid, "-d", "1500ms", subcommand="try")
    assert re.search("Verdict +Cured", machine.run(*trial).stdout)
    refused = machine.run("unshare", "--mount", "sh", "-c", 'umount /run/classes; exec "$@"', "sh",
                          *trial, check=False)
    assert refused.status == 1 and "net_cls" in refused.stderr
    assert "class_id:0x10002" in netns.shell(f"ss -Ht --tos dport = {PORT}").stdout
    client.stop()
    machine.shell("rmdir /run/classes/job; umount /run/classes")
