"""Three hosts with an agent each, under a real Prometheus that runs the files in deploy/."""
import json
import subprocess
import types

import pytest
import yaml

from harness import Conversation, rounds, two_writes
from serving import DEPLOY, Exporter, stalled_rounds, start_agent

PROMETHEUS = DEPLOY / "prometheus"
HOSTS = [f"10.0.{number}.2:9940" for number in range(3)]
on_host = pytest.mark.machines("host")


def hastened_rules():
    """The shipped rules with seconds for minutes; rules_test.yml checks the real times."""
    text = (PROMETHEUS / "rules.yml").read_text()
    for real, fast in (("5m", "3s"), ("< 300", "< 3"), ("for: 10m", "for: 1s"), ("> 3", "> 0.03")):
        assert real in text
        text = text.replace(real, fast)
    return yaml.safe_load(text)["groups"]


def start_prometheus(machine, netns):
    folder = machine.path("prometheus")
    folder.mkdir()
    records = yaml.safe_load((PROMETHEUS / "rules.yml").read_text())["groups"][0]
    groups = [dict(records, name="as shipped"), *hastened_rules()]
    (folder / "rules.yml").write_text(yaml.safe_dump({"groups": groups}))
    config = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["scrape_configs"][0]["static_configs"] = [{"targets": HOSTS}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    process = machine.start(*netns.enter, "prometheus", f"--config.file={folder}/prometheus.yml",
                            f"--storage.tsdb.path={folder}/data",
                            "--web.listen-address=127.0.0.1:9090")
    process.wait_for("Server is ready")
    return Prometheus(machine, process, "http://127.0.0.1:9090/api/v1/", netns.enter)


class Prometheus(Exporter):
    def query(self, expression):
        reply = self.curl("query", "--data-urlencode", f"query={expression}").stdout
        return [(sample["metric"], float(sample["value"][1]))
                for sample in json.loads(reply)["data"]["result"]]

    def await_data(self, expression):
        return self.process.wait_until(lambda: self.query(expression), expression, timeout=30)

    def firing(self):
        alerts = json.loads(self.curl("alerts").stdout)["data"]["alerts"]
        return [alert for alert in alerts if alert["state"] == "firing"
                and alert["labels"]["alertname"] == "NagleprobeStalls"]


def stall_for_a_while(machine, fleet, port):
    """Until the alert fires. Returns it, and how many stalls the client measured."""
    held = 0

    def play():
        nonlocal held
        log = machine.play(two_writes(12, client="name checkout", port=port), netns=fleet.hosts[1])
        held += stalled_rounds(log, port)
        return fleet.prometheus.firing()
    return fleet.prometheus.process.wait_until(play, "an alert", timeout=30), held


@pytest.fixture(scope="module")
def fleet(machine):
    monitor = machine.netns()
    fleet = types.SimpleNamespace(hosts=[machine.netns() for _ in HOSTS], monitor=monitor)
    fleet.agents = []
    for number, host in enumerate(fleet.hosts):
        monitor.link(host, f"10.0.{number}", f"eth{number}")
        fleet.agents.append(start_agent(machine, host, "--listen", HOSTS[number], "--min", "20ms"))
    fleet.prometheus = start_prometheus(machine, monitor)
    fleet.prometheus.await_data("sum(up) == 3")

    one_write = Conversation("name search; " + rounds(50, "write 12; read 2"),
                             rounds(50, "read 12; write 2"))
    machine.play(one_write, netns=fleet.hosts[0])
    machine.play(two_writes(50, client="name cart; set nodelay 1"), netns=fleet.hosts[2])
    fleet.port = two_writes().port
    fleet.alerts, fleet.held = stall_for_a_while(machine, fleet, fleet.port)
    return fleet


@on_host
def test_fleet_query_names_the_service_with_the_clients_count(fleet):
    service = {"instance": HOSTS[1], "workload": "checkout", "port": str(fleet.port)}
    least = fleet.held - fleet.hosts[1].blind_moments
    for metric in ("nagleprobe_stalls_total", "instance_workload:nagleprobe_stalls:increase5m"):
        fleet.prometheus.await_data(f"sum({metric}) >= {least}")
        [(labels, count)] = fleet.prometheus.query(f"sum by (instance, workload, port) ({metric})")
        assert labels == service and least <= count <= fleet.held


@on_host
def test_alert_says_what_to_run_and_clears_after_the_fix(machine, fleet):
    [alert] = fleet.alerts
    assert alert["labels"]["workload"] == "checkout"
    where, command = alert["annotations"]["description"].split(": sudo nagleprobe ")
    assert where.endswith(HOSTS[1])
    pipe = where.removeprefix("For the fix: ").split(" ;")[0]
    diagnosis = fleet.monitor.shell(f"PATH={machine.nagleprobe.parent}:$PATH; {pipe}").stdout
    assert diagnosis.startswith(f"checkout > port {fleet.port}") and "TCP_NODELAY" in diagnosis

    def play_fixed():
        fixed = two_writes(12, client="name checkout; set nodelay 1", port=fleet.port)
        machine.play(fixed, netns=fleet.hosts[1])
        return not fleet.prometheus.firing()
    with machine.trace(*command.split(), "--netns", fleet.hosts[1]) as trace:
        fleet.prometheus.process.wait_until(play_fixed, "the end of the alert", timeout=30)
    assert trace.summary["stalls"] == 0
    assert fleet.prometheus.query("sum(up)") == [({}, 3)]


@on_host
def test_every_dashboard_query_returns_data(machine, fleet):
    # A sender on a host with no agent makes the suspected stalls.
    machine.play(two_writes(12, address="10.0.0.2", client_netns=fleet.monitor,
                            server_netns=fleet.hosts[0]))
    dashboard = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    choices = dashboard["templating"]["list"][1]["query"]
    metric, label = choices.removeprefix("label_values(").removesuffix(")").split(", ")
    assert len(queries) > 10
    for query in [*queries, f'{metric}{{{label}="checkout"}}']:
        assert fleet.prometheus.await_data(query.replace("$workload", ".*"))


@pytest.mark.parametrize("arguments", ["check config prometheus.yml", "check rules rules.yml",
                                       "test rules rules_test.yml"])
def test_promtool_passes(arguments):
    done = subprocess.run(["promtool", *arguments.split()], cwd=PROMETHEUS, text=True,
                          capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
