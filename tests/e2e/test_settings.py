"""A finding's setting is that of the code that owns the socket, and following it works."""
import json
import re

import pytest

from harness import TREE, two_writes
from recordings import encode, findings, replay, run, stall

FULL = pytest.mark.full
# The case, whether it takes --stack to tell, and a part of the setting.
KNOWN_BY_A_TRACE = [
    ("nginx-upstream", False, "proxy_request_buffering off"),
    ("ssh-tunnel", False, "in place of -N"),
    ("kafka-producer", False, "socket.nagle.disable=true"),
    ("library perl", False, "setsockopt($socket, Socket::IPPROTO_TCP, Socket::TCP_NODELAY, 1)"),
    ("library php_server", False, "stream_socket_server"),
    ("library request_handler", False, "In an http.server handler only"),
    ("library puma", False, "low_latency=true"),
    ("library request_handler", True, "setup(), self.request.setsockopt"),
    ("library node_tls", True, "Node with TLS"),
    ("library go", True, "SetNoDelay(true)"),
    ("library rust", True, "set_nodelay(true)"),
]
# A frame as a runtime's perf map names it, the writer's role, and a part of the setting.
KNOWN_BY_A_FRAME = {
    "okhttp": ("void okhttp3.internal.http1.Http1Codec.finishRequest()", "client", "socketFactory"),
    "mqtt_js": ("sendPacket /app/node_modules/mqtt/lib/client.js:90", "client", "client.stream"),
    "webrick": ("send_body@/gems/lib/webrick/httpresponse.rb:390", "server", "AcceptCallback"),
    "excon": ("write@/gems/lib/excon/socket.rb:70", "client", "tcp_nodelay: true"),
    "http_rb": ("write@/gems/lib/http/request/writer.rb:120", "client", "HTTP.nodelay"),
}
ONLY_READ = [
    ("void org.java_websocket.client.WebSocketClient.send()", "client", "Java-WebSocket"),
    ("void org.apache.sshd.common.io.nio2.Nio2Session.write()", "server", "MINA"),
    ("void org.postgresql.core.PGStream.flush()", "client", "tcpNoDelay=true"),
    ("send /app/node_modules/amqplib/lib/mux.js:40", "client", "noDelay: true"),
    ("onWrite /app/node_modules/ssh2/lib/client.js:330", "client", "ssh2"),
    ("send /app/node_modules/kafkajs/src/network/connection.js:390", "client", "socketFactory"),
    ("write /app/node_modules/mysql/lib/Connection.js:91", "client", "no setting"),
]


def words_of(netns, case, variant):
    name, *alternative = case.split()
    return [*netns.enter, "/usr/bin/python3", TREE / "tests/cases/run", name, variant, *alternative]


def median_ms(process):
    return json.loads(process.stdout)["median_ms"]


@pytest.mark.machines("host")
@pytest.mark.parametrize("case, needs_stack, part", [
    *KNOWN_BY_A_TRACE[:3], *(pytest.param(*each, marks=FULL) for each in KNOWN_BY_A_TRACE[3:])])
def test_the_setting_is_given_and_cures(machine, netns, case, needs_stack, part):
    trace = machine.trace(*["--stack"] * needs_stack, "--", *words_of(netns, case, "bad")).finish()
    finding = trace.of_type("finding")[0]
    assert part in finding["one_liner"]
    if case in ("nginx-upstream", "ssh-tunnel"):
        assert (finding["advice"], finding["fix"]) == ("configure", finding["one_liner"])
    fixed = machine.run(*words_of(netns, case, "fixed"))
    assert median_ms(fixed) < median_ms(trace.process) - 12


@pytest.mark.unit
@pytest.mark.parametrize("frame, role, part", [*KNOWN_BY_A_FRAME.values(), *ONLY_READ])
def test_a_librarys_frame_overrules_its_language(frame, role, part):
    [finding] = findings(replay("-", stdin=encode(run(stall(1, role=role, stack=[frame])))))
    assert part in finding["one_liner"]


@FULL
@pytest.mark.machines("host")
@pytest.mark.parametrize("library", KNOWN_BY_A_FRAME)
def test_that_librarys_setting_cures(machine, netns, library):
    bad, fixed = (median_ms(machine.run(*words_of(netns, f"library {library}", variant)))
                  for variant in ("bad", "fixed"))
    assert fixed < 20 < 35 < bad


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
