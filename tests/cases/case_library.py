"""Languages and libraries that leave Nagle on. The alternative names one of the functions below.

bad:   as it comes.
fixed: with the setting that nagleprobe gives for it.
"""
import os
import pathlib
import socket
import socketserver
import ssl
import subprocess
import threading

from stage import HERE, HOST, answer_http, fetch_timed, take, tcp_option, timed

PORT = 7031
FOLDER = HERE / "libraries"
ROUNDS = 9


def answer(peer):
    take(peer, 12)
    peer.sendall(b"ok")


def ask_bytewise(link):
    return timed(ROUNDS, lambda: (link.send(b"?"), take(link, 8)))


def perl(stage, variant):
    stage.fork_server(PORT, answer)
    return stage.run_client("perl", FOLDER / "client.pl", PORT, variant)


def compiled(stage, variant, *compiler):
    subprocess.run(compiler, check=True, cwd=stage.folder, env=dict(os.environ, CGO_ENABLED="0"))
    stage.fork_server(PORT, answer)
    return stage.run_client(stage.folder / "client", PORT, variant)


def go(stage, variant):
    return compiled(stage, variant, "go", "build", FOLDER / "client.go")


def rust(stage, variant):
    return compiled(stage, variant, "/usr/bin/rustc", FOLDER / "client.rs")


def redigo(stage, variant):
    subprocess.run(["go", "build", FOLDER / "pipeline.go"], check=True, cwd=stage.folder, env=dict(
        os.environ, CGO_ENABLED="0", GO111MODULE="off", GOPATH="/usr/share/gocode"))
    stage.fork_server(PORT, lambda peer: (take(peer, 28), peer.sendall(b"+PONG\r\n" * 2)))
    return stage.run_client(stage.folder / "pipeline", PORT, variant)


def tokio(stage, variant):
    pathlib.Path(stage.folder, "Cargo.toml").write_text(f"""
        package = {{ name = "client", version = "0.0.0", edition = "2021" }}
        bin = [{{ name = "client", path = "{FOLDER}/tasks.rs" }}]
        dependencies.tokio = {{ version = "1", features = ["net", "rt", "io-util"] }}""")
    return compiled(stage, variant, "sh", "-ec", """
        PATH=/usr/bin cargo build -q --offline --config 'source.crates-io.replace-with="debian"' \
            --config 'source.debian.directory="/usr/share/cargo/registry"'
        cp target/debug/client .""")


def netty(stage, variant):
    jars = (f"/usr/share/java/netty-{part}.jar"
            for part in ("common", "buffer", "resolver", "transport"))
    stage.fork_server(PORT, answer)
    return stage.run_client("java", "-cp", ":".join(jars), FOLDER / "Channels.java", PORT, variant)


def node_http(stage, variant):
    stage.launch(PORT, "node", FOLDER / "server.js", PORT, variant)
    return fetch_timed(ROUNDS, PORT, "/", 2)


def php_server(stage, variant):
    stage.launch(PORT, "php", FOLDER / "server.php", PORT, variant)
    return ask_bytewise(stage.connect(PORT))


def request_handler(stage, variant):
    class Handler(socketserver.BaseRequestHandler):
        disable_nagle_algorithm = True  # which this class ignores

        def setup(self):
            tcp_option(self.request, socket.TCP_NODELAY, variant == "fixed")

        def handle(self):
            while self.request.recv(1):
                self.request.send(b"head")
                self.request.send(b"body")

    threading.Thread(target=socketserver.TCPServer((HOST, PORT), Handler).handle_request,
                     daemon=True).start()
    return ask_bytewise(stage.connect(PORT))


def puma(stage, variant):
    bind = f"tcp://{HOST}:{PORT}" + "?low_latency=true" * (variant == "fixed")
    stage.launch(PORT, "puma", "-b", bind, FOLDER / "hijack.ru")
    link = stage.connect(PORT)
    link.send(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
    take(link, 5)
    return ask_bytewise(link)


def webrick(stage, variant):
    stage.launch(PORT, "ruby", FOLDER / "web.rb", PORT, variant, "webrick")
    return fetch_timed(ROUNDS, PORT, "/", 2)


def excon(stage, variant, library="excon"):
    stage.fork_server(PORT, answer_http)
    return stage.run_client("ruby", FOLDER / "web.rb", PORT, variant, library)


def http_rb(stage, variant):
    return excon(stage, variant, "http")


def okhttp(stage, variant):
    stage.fork_server(PORT, answer_http)
    return stage.run_client("java", "-cp", "/usr/share/java/okhttp.jar:/usr/share/java/okio.jar",
                            FOLDER / "Poster.java", PORT, variant)


def node_tls(stage, variant):
    def answer_all(peer):
        with context.wrap_socket(peer, server_side=True) as secure:
            while True:
                answer(secure)

    subprocess.run("openssl req -x509 -newkey ed25519 -nodes -subj /CN=a -keyout key -out chain"
                   .split(), cwd=stage.folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(stage.folder / "chain", stage.folder / "key")
    stage.fork_server(PORT, answer_all, nodelay=True)
    return stage.run_client("node", FOLDER / "client.js", PORT, variant, "tls")


def mqtt_js(stage, variant):
    os.environ["NODE_PATH"] = "/usr/share/nodejs"
    stage.launch(PORT, "mosquitto", "-p", PORT)
    return stage.run_client("node", FOLDER / "client.js", PORT, variant, "mqtt")


def play(stage, bad, name):
    return globals()[name](stage, "bad" if bad else "fixed")
