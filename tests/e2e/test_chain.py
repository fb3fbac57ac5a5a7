"""-p follows the calls, and prices their stalls in the requests that waited for them.

The witnesses are nginx's access log and the customers' own clocks.
"""
import os
import re
import statistics
import subprocess

import pytest

from harness import TREE, Conversation, read_records, rounds
from harness.guest import CACHE
from recordings import report
from stock import FOLDER, held_line

pytestmark = pytest.mark.machines("host")
SHOP = ["/usr/bin/python3", FOLDER / "shop.py"]


def start(machine, netns, *words, port):
    process = machine.start(*netns.enter, *words)
    process.wait_until(lambda: netns.shell(f"ss -Hlt sport = {port}").stdout, "listener")
    return process


def start_shop(machine, netns, *words):
    start(machine, netns, *SHOP, "cache", port=7000)
    return start(machine, netns, *words, port=8000)


def visit(machine, netns, *arguments):
    """Returns how many calls each request asked for, and how many milliseconds it took."""
    said = machine.run(*netns.enter, *SHOP, "customers", *arguments).stdout
    return [tuple(map(float, line.split())) for line in said.splitlines()]


def start_nginx(machine, netns, location):
    folder = machine.path("nginx")
    folder.mkdir()
    temporary = "".join(f"{kind}_temp_path {folder}/{kind}; "
                        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; user root; pid {folder}/pid; events {{}}
        http {{ {temporary} log_format times $request_time; access_log {folder}/log times;
                server {{ listen 127.0.0.1:80; location / {{ {location} }} }} }}""")
    return start(machine, netns, "nginx", "-e", "stderr", "-c", folder / "nginx.conf",
                 port=80), folder / "log"


def browse(machine, netns, nginx, log):
    trace = machine.trace("--fail-on-stall", "-p", nginx.pid)
    calls = [0, 4] * 5
    machine.run(*netns.enter, "curl", "-sf", *(f"http://127.0.0.1/?{each}" for each in calls))
    trace.stop()
    return trace, list(zip(calls, (float(line) * 1000 for line in log.read_text().split())))


def assert_counted(trace, requests, port):
    [finding] = [each for each in trace.of_type("finding") if "delayed" in each]
    delayed = finding["delayed"]
    assert (delayed["port"], delayed["requests"], delayed.get("of", len(requests))) == (
        port, sum(calls > 0 for calls, _ in requests), len(requests))
    return finding


def assert_priced(trace, requests, port, error=0.1):
    finding = assert_counted(trace, requests, port)
    delayed, slow = finding["delayed"], [ms for calls, ms in requests if calls]
    usual = statistics.median(ms for calls, ms in requests if not calls)
    assert delayed["median_us"] / 1000 == pytest.approx(
        statistics.median_low(slow) - usual, rel=error)
    assert sum(request["delayed_us"] for request in trace.of_type("request")) / 1000 == (
        pytest.approx(sum(slow) - usual * len(slow), rel=error))
    return finding


def test_nginx_leads_to_the_line_of_php_and_its_price(machine, netns):
    settings = machine.path("fpm.conf")
    settings.write_text("error_log = /dev/stderr\n[www]\nlisten = 127.0.0.1:9000\npm = static\n"
                        "pm.max_children = 2\n")
    start(machine, netns, "memcached", "-u", "root", "-l", "127.0.0.1", port=11211)
    start(machine, netns, "php-fpm8.2", "-F", "-R", "-y", settings, port=9000)
    nginx, log = start_nginx(machine, netns, "fastcgi_pass 127.0.0.1:9000; include /etc/nginx/"
                             f"fastcgi_params; fastcgi_param SCRIPT_FILENAME {FOLDER}/page.php;")
    other = machine.start(*netns.enter, "php", TREE / "tests/cases/memcached_client.php", "bad",
                          11211, 1000)
    other.wait_for(r"^4\d\.")
    trace, times = browse(machine, netns, nginx, log)
    finding = assert_priced(trace, times, 9000)
    assert [hop["comm"] for hop in finding["via"]] == ["nginx", "php-fpm8.2"]
    assert finding["delayed"]["max_stalls"] == 4
    assert {stall["comm"] for stall in trace.stalls()} == {"php-fpm8.2"}
    text = report("--fail-on-stall", trace.path).stdout
    assert re.search(r"Via +nginx.*\n +Cost +5 of 10 requests to :9000", text)
    assert re.search(f"Where .*{held_line('page.php')}", text)
    assert len(text.split("\n\n")[0].splitlines()) <= 8
    page = report("--html", "-", trace.path).stdout
    assert re.search('<figure class="request">.*?</figure>', page, re.S)[0].count('"hold"') == 4


def browse_puma(machine, netns, *options):
    start_shop(machine, netns, "puma", *options, "-b", "tcp://127.0.0.1:8000", "-t", "1:1",
               FOLDER / "shop.ru")
    netns.shell("curl -s 127.0.0.1:8000/?1")
    nginx, log = start_nginx(machine, netns, "proxy_pass http://127.0.0.1:8000;")
    return browse(machine, netns, nginx, log)


@pytest.mark.full
def test_nginx_leads_to_a_line_under_puma(machine, netns):
    """Another thread reads a request that comes late, so the price may be only a lower bound."""
    trace, times = browse_puma(machine, netns)
    [finding] = [each for each in trace.of_type("finding") if "delayed" in each]
    slow, delayed = sum(calls > 0 for calls, _ in times), finding["delayed"]
    assert held_line("shop.ru") in str(finding["stack"])
    assert (delayed["requests"], delayed.get("of")) in [
        (slow, len(times)), *((least, None) for least in range(1, slow))]


@pytest.mark.full
def test_puma_is_priced_exactly_where_its_workers_read_every_request(machine, netns):
    settings = machine.path("puma.rb")
    settings.write_text("queue_requests false\n")
    assert_priced(*browse_puma(machine, netns, "-C", settings), 8000)


@pytest.mark.machines("host", "6.12/fentry")
def test_threads_are_priced_beside_a_job_that_stalls(machine, netns):
    app = start_shop(machine, netns, *SHOP, "threads", "job")
    with machine.trace("-p", app.pid) as trace:
        times = visit(machine, netns, *([1, 4, 0, 12] if machine.is_guest else [4, 1, 0, 5]))
    assert "via" not in (assert_counted if machine.is_guest else assert_priced)(trace, times, 8000)


@pytest.mark.full
def test_javas_threads_are_priced(machine, netns):
    app = start_shop(machine, netns, "java", FOLDER / "Shop.java")
    with machine.trace("-p", app.pid) as trace:
        times = visit(machine, netns, 2, 2, 0, 5)
    assert held_line("Shop.java") in str(assert_priced(trace, times, 8000)["stack"])


@pytest.mark.full
@pytest.mark.parametrize("kind", ["asyncio", "pool", "node", "go"])
def test_no_request_is_charged_where_a_thread_does_several_things(machine, netns, kind):
    words = ["node", FOLDER / "shop.js"] if kind == "node" else [*SHOP, kind, "job"]
    if kind == "go":
        words = [machine.path("shop")]
        subprocess.run(["go", "build", "-o", *words, FOLDER / "shop.go"], check=True,
                       env={**os.environ, "GOCACHE": str(CACHE / "go")})
    app = start_shop(machine, netns, *words)
    with machine.trace("-p", app.pid) as trace:
        visit(machine, netns, 1, 0.5, 0)
        visit(machine, netns, 4, 0.5, 0, 2)
    assert len(trace.stalls()) > 20 and not trace.of_type("request")


CALL = "call 1"
SHAPES = {  # the client's request, the server's answer, and how many stalls the client waits for
    "streamed": ("write 1; read 2", f"read 1; write 1; {rounds(3, CALL)}; write 1", 3),
    "afterwards": ("write 1; read 2; sleep 150", f"read 1; {CALL}; write 2; {CALL}", 1),
    "upload": (rounds(2, "write 1; sleep 100") + "; write 1; read 2",
               rounds(3, f"read 1; {CALL}") + "; write 2", 1),
    "unanswered": (rounds(2, "write 1; sleep 100") + "; write 1; read 2",
                   rounds(2, f"read 1; {CALL}") + "; read 1; write 2", 0),
    "handshake": ("write 1; read 2; write 1; read 2",
                  f"read 1; write 2; read 1; {CALL}; write 2", 1)}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_request_is_charged_only_what_its_client_waited_for(machine, netns, shape):
    ask, answer, stalls = SHAPES[shape]
    app = start_shop(machine, netns, *SHOP, "script", answer)
    with machine.trace("-p", app.pid) as trace:
        machine.run(*netns.enter, *SHOP, "asker", rounds(4, ask))
    delayed = trace.of_type("finding")[0].get("delayed", {})
    assert (delayed.get("requests", 0), delayed.get("max_stalls", 0)) == (4 * bool(stalls), stalls)
    assert delayed.get("of", 4) == 4
    assert ("At least 4 requests" in report(trace.path).stdout) == (shape not in (
        "streamed", "unanswered"))


def trial_records(machine, pid):
    run = machine.run(*machine.command("--json", "-d", "1s", "-p", pid, subcommand="try"))
    return run, read_records(run.stdout)


@pytest.mark.full
def test_try_leaves_the_chain_alone_and_its_command_shows_the_requests(machine, netns):
    app = start_shop(machine, netns, *SHOP, "threads")
    customers = machine.start(*netns.enter, *SHOP, "customers", 2, 60, 0, 2)
    run, records = trial_records(machine, customers.pid)
    assert "Nothing was changed" in run.stderr and f"nagleprobe try -p {app.pid}" in run.stderr
    assert any(record.get("via") for record in records)
    run, records = trial_records(machine, app.pid)
    [trial] = [record for record in records if record["type"] == "trial"]
    before, after = trial["before"]["delayed"], trial["after"]["delayed"]
    assert before["requests"] == pytest.approx(before["of"] / 2, abs=3)
    assert before["median_us"] == pytest.approx(86000, rel=0.15)
    assert after["requests"] <= 2 and after["of"] > 2 * before["of"]
    assert re.search(rf"Requests delayed +{before['requests']} +{after['requests']}\n",
                     report("-", stdin=run.stdout.encode()).stdout)


def test_a_tunnel_is_followed(machine, netns):
    key, settings = machine.path("key"), machine.path("sshd_config")
    machine.shell(f"ssh-keygen -q -t ed25519 -N '' -f {key}; mkdir -p /run/sshd")
    settings.write_text(f"ListenAddress 127.0.0.1\nHostKey {key}\nAuthorizedKeysFile {key}.pub\n"
                        "StrictModes no\nPidFile none\n")
    talk = Conversation(rounds(12, "write 1; read 8"),
                        "set nodelay 1; repeat 12; read 1; write 4; sleep 2; write 4; end; drain")
    machine.serve(talk, netns)
    start(machine, netns, "/usr/sbin/sshd", "-D", "-f", settings, port=22)
    start(machine, netns, "ssh", "-qnN", "-Fnone", "-i", key, "-oStrictHostKeyChecking=no",
          "-oUserKnownHostsFile=/dev/null", f"-L127.0.0.1:7000:127.0.0.1:{talk.port}", "127.0.0.1",
          port=7000)
    talk.port = 7000
    trace = machine.trace("--fail-on-stall", "--", *machine.plan(talk, netns=netns, end="client"))
    [finding] = trace.finish().of_type("finding")
    assert [hop["comm"] for hop in finding["via"]] == ["workload", "ssh", "sshd"]
    assert "in place of -N" in finding["fix"]


@pytest.mark.parametrize("relays", [4, pytest.param(7, marks=pytest.mark.full)])
def test_a_chain_is_followed_for_a_few_hops(machine, netns, relays):
    start_shop(machine, netns, *SHOP, "threads")
    for port in range(8001, 8001 + relays):
        start(machine, netns, "socat", f"TCP-LISTEN:{port},fork", f"TCP:127.0.0.1:{port - 1}",
              port=port)
    script = rf"exec 3<>/dev/tcp/127.0.0.1/{port}; printf '\3' >&3; read -n1 <&3"
    trace = machine.trace("--", *netns.enter, "bash", "-c", script).finish()
    if relays == 7:
        assert not trace.stalls()
    else:
        assert [hop["comm"] for hop in trace.of_type("finding")[0]["via"]] == [
            "bash", *["socat"] * relays, "python3"]


@pytest.mark.parametrize("is_here", [True, False])
def test_where_the_chain_leaves_the_host_is_said(machine, netns, is_here):
    if is_here:
        other = machine.netns()
        netns.link(other)
        talk = Conversation(rounds(4, "write 9; read 2"), rounds(4, "read 9; write 2") + "; drain",
                            address="10.0.0.2", client_netns=netns, server_netns=other)
        machine.serve(talk)
        words = machine.plan(talk, end="client")
    else:
        netns.far("after", 40)
        words = [*netns.enter, "bash", "-c",
                 "exec 3<>/dev/tcp/10.99.0.2/5432; printf 12345678 >&3; read -n2 <&3"]
    text = report(machine.trace("--", *words).finish().path).stdout
    assert ("another host" in text) != is_here
    assert ("workload at 10.0.0.2:" if is_here else "bash > 10.99.0.2:5432") in text


@pytest.mark.full
@pytest.mark.parametrize("strangers", [0, 1])
def test_a_hop_that_has_other_clients_is_said_to(machine, netns, strangers):
    start_shop(machine, netns, *SHOP, "threads")
    if strangers:
        machine.start(*netns.enter, *SHOP, "customers", 1, 60, 1).wait_until(
            lambda: netns.shell("ss -Ht dport = 7000").stdout, "call")
    trace = machine.trace("--", *netns.enter, *SHOP, "customers", 1, 0.6, 1 - strangers).finish()
    [finding] = trace.of_type("finding")
    assert finding["via"][1].get("other_clients", False) == strangers
    assert ("may be theirs" in " ".join(report(trace.path).stdout.split())) == strangers


@pytest.mark.machines("host", "6.12/fentry", "6.12/kprobe", "5.10/fentry", "arm64-6.1/kprobe")
def test_a_unix_socket_is_followed_from_its_client_only(machine, netns):
    start(machine, netns, *SHOP, "cache", port=7000)
    apps = [machine.start(*netns.enter, *SHOP, "local", name) for name in ("shop", "other")]
    for app in apps:
        app.wait_for("^ready")
    # One that is bound has an address too, as an accepted socket does.
    bound = machine.start(*netns.enter, *SHOP, "visitor", "other", 10000)
    bound.wait_for("^1$")
    trace = machine.trace("--", *netns.enter, *SHOP, "visitor", "shop", 6).finish()
    assert {stall["pid"] for stall in trace.stalls()} == {apps[0].pid}
    assert [(hop["comm"], hop.get("over")) for hop in trace.of_type("finding")[0]["via"]] == [
        ("python3", None), ("python3", "@shop")]
    with machine.trace("-p", apps[1].pid) as trace:
        trace.process.wait_until(lambda: len(trace.stalls()) > 8, "stalls")
    assert {stall["pid"] for stall in trace.stalls()} == {apps[1].pid}
