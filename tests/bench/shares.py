"""How much of the time the agent has its detailed hooks beside traffic that holds nothing."""
import pathlib

from serving import start_agent

SECONDS = 10
NGINX = """daemon off; pid {0}/pid; error_log /dev/null; events {{}}
    http {{ access_log off; server {{ listen 127.0.0.1:8080; root {0}; }} }}"""


def download(machine):
    root = machine.path("root")
    root.mkdir()
    (root / "file").write_bytes(bytes(3000000))
    (root / "conf").write_text("user root; " + NGINX.format(root))
    return (["nginx", "-c", root / "conf", "-e", "/dev/null"],
            ["wrk", "-t1", "-c8", f"-d{SECONDS}", "http://127.0.0.1:8080/file"])


def chat(machine):
    key = machine.path("key")
    machine.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=chat",
                "-keyout", key, "-out", key)
    words = ["/usr/bin/python3", pathlib.Path(__file__).with_name("chat.py")]
    return [*words, "server", key], [*words, "client", SECONDS]


def bulk(machine):
    return ["iperf3", "-s", "-B", "127.0.0.1"], ["iperf3", "-c", "127.0.0.1", "-t", SECONDS]


TRAFFIC = {"nginx serving 3 MB files": download, "chatty TLS with TCP_NODELAY": chat,
           "iperf3": bulk}


def measure(machine):
    shares = {}
    for name, make in TRAFFIC.items():
        netns, (server, client) = machine.netns(), make(machine)
        serving = machine.start(*netns.enter, *server)
        netns.shell('until [ -n "$(ss -Hlt)" ]; do sleep 0.1; done')
        agent = start_agent(machine, netns)
        machine.run(*netns.enter, *client)
        shares[name] = agent.page().total("nagleprobe_detail_ratio")
        agent.process.stop()
        serving.kill_group()
    return shares
