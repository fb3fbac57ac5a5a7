"""The image of deploy/Containerfile, under a real kubelet and containerd in a guest.

There is an API server but no controller, so the pods are static ones, and the kubelet adds its
node's name to theirs.
"""
import json
import pathlib
import re
import shutil
import subprocess
import tempfile

import pytest
import yaml

from harness import BUILD, TREE, Conversation, read_records, rounds, wait_until
from harness.conda import conda
from harness.roots import minimal_root
from recordings import findings
from serving import DEPLOY, Exporter

pytestmark = [pytest.mark.release, pytest.mark.machines("6.12/fentry")]
_, DAEMONSET = yaml.safe_load_all((DEPLOY / "kubernetes/daemonset.yaml").read_text())
AGENT = DAEMONSET["spec"]["template"]
IMAGE = AGENT["spec"]["containers"][0]["image"]
APP = {"name": "app", "image": "shop:1", "command": ["/workload", "/plan", "all"]}
CONTAINERD = """version = 2
root = "/run/containerd-root"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/shop:1"
cni = {bin_dir = "/usr/lib/cni", conf_dir = "/run/cni"}
"""
NETWORK = {"cniVersion": "0.4.0", "name": "pods", "type": "ptp",
           "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}
KUBELET = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
           "staticPodPath": "/run/pods", "fileCheckFrequency": "2s",
           "makeIPTablesUtilChains": False, "failSwapOn": False, "evictionHard": {},
           "localStorageCapacityIsolation": False, "imageGCHighThresholdPercent": 100,
           "authentication": {"webhook": {"enabled": False}, "anonymous": {"enabled": True}},
           "authorization": {"mode": "AlwaysAllow"},
           "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock"}
KUBECONFIG = {"apiVersion": "v1", "kind": "Config", "current-context": "test",
              "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
              "users": [{"name": "test", "user": {"token": "test"}}],
              "clusters": [{"name": "test", "cluster": {"server": "https://127.0.0.1:6443",
                                                        "insecure-skip-tls-verify": True}}]}
KUBE = {"KUBECONFIG": "/run/kubelet/config", "PATH": f"/run/kubelet:{BUILD}:/usr/bin"}


def images_build(archives):
    """The agent's, from a base that needs no registry; and one that stalls, or else only sleeps."""
    talk = Conversation(rounds(10**6, "write 4; write 8; read 2; sleep 100"),
                        rounds(10**6, "read 12; write 2"), port=7000, quiet=1, timeout=0)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = pathlib.Path(name)
        for source in BUILD / "tests/workload", "/bin/busybox":
            shutil.copy(source, folder)
        (folder / "plan").write_text(talk.line(None))
        subprocess.run(["sh", "-ec", f"""
            buildah() {{ command buildah --root store --runroot run --storage-driver vfs "$@"; }}
            buildah add -q "$(buildah from --name base scratch)" {minimal_root("bookworm")} /
            buildah commit -q --rm base base
            buildah build -q --isolation chroot --network host --pull-never --build-arg BASE=base \\
                -f {DEPLOY}/Containerfile -t agent {TREE}
            buildah add -q "$(buildah from --name shop scratch)" workload busybox plan /
            buildah config --entrypoint '["/busybox", "sleep", "1d"]' shop
            buildah commit -q --rm shop shop
            buildah push -q agent docker-archive:{archives}/agent:{IMAGE}
            buildah push -q shop docker-archive:{archives}/shop:shop:1
            """], cwd=folder, check=True, stdout=subprocess.DEVNULL)


class Node:
    def __init__(self, machine):
        self.machine = machine
        files = machine.path("node")
        programs = conda("kubernetes-node=1.34", "kubernetes-server=1.34", "kubernetes-client=1.34",
                         "etcd")
        files.mkdir()
        images_build(files)
        (files / "containerd.toml").write_text(CONTAINERD)
        (files / "kubelet.json").write_text(json.dumps(KUBELET))
        (files / "config").write_text(json.dumps(KUBECONFIG))
        for name in "kubelet", "kube-apiserver", "kubectl", "etcd":
            shutil.copy(programs / name, files)
        subprocess.run(["openssl", "genrsa", "-out", files / "key"], check=True)
        machine.shell(f"mkdir -p /run/cni /run/pods /run/kubelet; cat >/run/cni/pods.conf; "
                      f"cd {files}; cp kube* etcd config key /run/kubelet; ip link set lo up; "
                      "ip address add 10.87.0.1/32 dev lo; "
                      "echo test,test,test,system:masters >/run/kubelet/tokens",
                      stdin=json.dumps(NETWORK))
        machine.start("/run/kubelet/etcd", "--data-dir", "/run/kubelet/data")
        machine.start("/run/kubelet/kube-apiserver", *(f"--{option}" for option in (
            "etcd-servers=http://127.0.0.1:2379", "cert-dir=/run/kubelet/certs",
            "advertise-address=10.87.0.1", "token-auth-file=/run/kubelet/tokens",
            "service-account-issuer=test", "service-account-key-file=/run/kubelet/key",
            "service-account-signing-key-file=/run/kubelet/key",
            "kubelet-preferred-address-types=InternalIP")))
        machine.start("containerd", "-c", files / "containerd.toml").wait_for("successfully booted")
        for image in "agent", "shop":
            machine.run("ctr", "-n", "k8s.io", "images", "import", files / image)
        for name in DAEMONSET["metadata"]["namespace"], "shop":
            self.until(f"kubectl create namespace {name}")
        self.kubelet = machine.start(
            "/run/kubelet/kubelet", "--config", files / "kubelet.json", "--node-ip", "10.87.0.1",
            "--root-dir", "/run/kubelet/root", "--kubeconfig", KUBE["KUBECONFIG"])

    def until(self, command):
        """Returns its output, once it succeeds."""
        def attempt():
            self.last = self.machine.shell(f"sleep 2; {command}", env=KUBE, check=False)
            return self.last.status == 0

        wait_until(attempt, lambda: self.last, 400)
        return self.last.stdout

    def run(self, namespace, name, spec):
        pod = {"apiVersion": "v1", "kind": "Pod", "spec": spec,
               "metadata": {"name": name, "namespace": namespace}}
        self.machine.shell(f"cat >/run/pod; mv /run/pod /run/pods/{name}", stdin=json.dumps(pod))

    def log(self, pod, container, pattern):
        """What the container has printed, once that matches."""
        def read():
            lines = self.machine.shell(f"sleep 3; cat /var/log/pods/*_{pod}-*/{container}/*.log",
                                       check=False).stdout
            self.said = re.sub(r"^\S+ std\w+ [FP] ", "", lines, flags=re.M)
            return re.search(pattern, self.said) and self.said

        return wait_until(read, lambda: f"{pattern} in {self.said} from {self.kubelet}", 400)


@pytest.fixture(scope="module")
def node(machine):
    yield Node(machine)
    # Nothing else is to share a guest with what the kubelet leaves running.
    machine.system.close()


def test_the_daemonsets_pod_names_a_stalling_pod(machine, node):
    node.run(DAEMONSET["metadata"]["namespace"], "agent", AGENT["spec"])
    node.log("agent", "nagleprobe", "serving")
    node.run("shop", "web", {"containers": [APP]})
    agent = Exporter(machine, node.kubelet, "http://10.88.0.2:9940")
    names = {"namespace": "shop", "pod": "web-guest", "container": "app"}
    wait_until(lambda: agent.page().stalls(**names, port=7000) > 5, "the pod's stalls", 400)
    assert any(names.items() <= finding.items() and "TCP_NODELAY" in json.dumps(finding)
               for finding in findings(read_records(agent.curl("/findings").stdout)))
    tests = yaml.safe_load((DEPLOY / "prometheus/rules_test.yml").read_text())["tests"]
    [alert] = [test["alert_rule_test"][0]["exp_alerts"][0] for test in tests
               if "Kubernetes" in test["name"]]
    description = alert["exp_annotations"]["description"].replace("nagleprobe-x", "agent-guest")
    for command in re.findall(r"kubectl [^;]*", description.replace("30s", "3s")):
        assert re.search("7000: .* stall.*Fix +In workload", node.until(command), re.S)
    machine.shell("rm /run/pods/*")


def test_a_debug_container_traces_and_tries_its_pod(node):
    """With what `kubectl debug --profile=sysadmin --target` gives: privilege, and the PIDs."""
    [words] = re.findall(r"-- (nagleprobe try .*)", (TREE / "docs/fleet.md").read_text())
    debug = {"image": IMAGE, "securityContext": {"privileged": True}}
    node.run("shop", "debugged", {
        "shareProcessNamespace": True, "restartPolicy": "Never", "containers": [
            APP, {**debug, "name": "try", "command": words.split()},
            {**debug, "name": "top", "tty": True, "stdin": True,
             "command": ["nagleprobe", "top", "--netns", "/proc/self/ns/net", "-d", "5s"]}]})
    assert re.search("Verdict +Cured", node.log("debugged", "try", "events lost|nagleprobe: |Lost"))
    assert "Fix" in node.log("debugged", "top", "Fix|No stalls|terminal")
