"""A finding's setting is that of the code that owns the socket, and following it works."""
import json
import re

import pytest

from harness import TREE, two_writes
from recordings import encode, findings, replay, report, run, stall

FULL = pytest.mark.full
# The case, a part of the setting, and what `Where` says.
KNOWN_BY_A_TRACE = [
    ("nginx-upstream", "proxy_request_buffering off", ""),
    ("ssh-tunnel", "in place of -N", ""),
    ("kafka-producer", "socket.nagle.disable=true", ""),
    ("library perl", "setsockopt($socket, Socket::IPPROTO_TCP, Socket::TCP_NODELAY, 1)", ""),
    ("library php_server", "stream_socket_server", "server.php"),
    ("library puma", "low_latency=true", "hijack.ru"),
    ("library request_handler", "setup(), self.request.setsockopt", "handle at case_library.py"),
    ("library node_tls", "Node with TLS", "client.js:14"),
    ("library go", "SetNoDelay(true)", "main.main at client.go:21"),
    ("library rust", "set_nodelay(true)", "client::main"),
    ("library redigo", "SetNoDelay(true)", "main.main at pipeline.go:25, through .*redigo"),
    ("library tokio", "set_nodelay(true)", "at tasks.rs:10, .*through tokio"),
    ("library okhttp", "socketFactory", "main at Poster.java:30, through okhttp3"),
    ("library netty", "ChannelOption.TCP_NODELAY", "queued, and Netty made it later"),
    ("library node_http", "noDelay: true", "queued, and Node's http made it later"),
    ("library mqtt_js", "client.stream", "queued, and MQTT.js made it later"),
    ("library webrick", "AcceptCallback", "webrick"),
    ("library excon", "tcp_nodelay: true", "web.rb:16, .*through excon"),
    ("library http_rb", "HTTP.nodelay", "web.rb:19, .*through http"),
]
# A frame, the writer's role, and a part of the setting.
ONLY_READ = [
    ("send at org/java_websocket/client/WebSocketClient.java:9 (java)", "client", "Java-WebSocket"),
    ("write at org/apache/sshd/common/io/nio2/Nio2Session.java:9 (java)", "server", "MINA"),
    ("flush at org/postgresql/core/PGStream.java:9 (java)", "client", "tcpNoDelay=true"),
    ("send at node_modules/amqplib/lib/mux.js:40 (node)", "client", "noDelay: true"),
    ("onWrite at node_modules/ssh2/lib/client.js:330 (node)", "client", "ssh2"),
    ("send at node_modules/kafkajs/src/network/connection.js:9 (node)", "client", "socketFactory"),
    ("write at node_modules/mysql/lib/Connection.js:91 (node)", "client", "no setting"),
]


def words_of(netns, case, variant):
    name, *alternative = case.split()
    return [*netns.enter, "/usr/bin/python3", TREE / "tests/cases/run", name, variant, *alternative]


def median_ms(process):
    return json.loads(process.stdout)["median_ms"]


@pytest.mark.machines("host")
@pytest.mark.parametrize("case, part, where", [
    *KNOWN_BY_A_TRACE[:3], *(pytest.param(*each, marks=FULL) for each in KNOWN_BY_A_TRACE[3:])])
def test_the_setting_is_given_and_cures(machine, netns, case, part, where):
    options = ["--no-stack"] * (where is None)
    trace = machine.trace(*options, "--", *words_of(netns, case, "bad")).finish()
    assert not where or re.search(f"Where .*{where}", " ".join(report(trace.path).stdout.split()))
    finding = trace.of_type("finding")[0]
    assert part in finding["one_liner"]
    if case in ("nginx-upstream", "ssh-tunnel"):
        assert (finding["advice"], finding["fix"]) == ("configure", finding["one_liner"])
    fixed = machine.run(*words_of(netns, case, "fixed"))
    assert median_ms(fixed) < median_ms(trace.process) - 12


@pytest.mark.unit
@pytest.mark.parametrize("frame, role, part", ONLY_READ)
def test_a_librarys_frame_overrules_its_language(frame, role, part):
    [finding] = findings(replay("-", stdin=encode(run(stall(1, role=role, stack=[frame])))))
    assert part in finding["one_liner"]


@pytest.mark.unit
@pytest.mark.parametrize("comm, peer, part", [
    ("nginx", "php-fpm8.2", ": fastcgi_request_buffering off;"), ("dotnet", "", "NoDelay = true"),
    ("beam.smp", "", "{nodelay, true}"), ("R", "", "no-delay"), ("openvpn", "", "socket-flags"),
    ("php", "", "stream_socket_client"), ("python3", "", "sock.setsockopt")])
def test_one_setting_is_printed(comm, peer, part):
    text = report("-", stdin=encode(run(stall(1, comm=comm, peer={"comm": peer})))).stdout
    assert part in " ".join(text.split()) and "Pattern" in text
    assert not re.search("set TCP_NODELAY|uvicorn|fsockopen|Memcached", text)


@pytest.mark.machines("host")
@pytest.mark.parametrize("path", ["loopback", "link"])
def test_the_receivers_route_cures_and_can_be_undone(machine, path):
    server = client = machine.netns()
    ends = {"server_netns": server, "client_netns": client}
    if path == "link":
        client = machine.netns()
        server.link(client)
        ends.update(client_netns=client, address="10.0.0.1")
    trace, _ = machine.trace_play(two_writes(**ends))
    command = re.search(r"ip route change .*? quickack 1", trace.of_type("finding")[0]["route"])[0]
    for script, is_slow in (command, False), (command[:-1] + "0", True):
        server.shell(script)
        talk = two_writes(**ends)
        assert (machine.play(talk).median_ms(talk.port) > 30) == is_slow
