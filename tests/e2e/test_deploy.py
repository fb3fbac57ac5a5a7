"""The unit under a real systemd, and containers under runc. Whole-host agents run in a guest."""
import json
import re
import shutil
import signal
import subprocess

import pytest
import yaml

from harness import BUILD, Log, read_records, two_writes
from serving import DEPLOY, Exporter, stalled_rounds, start_agent

UNIT = (DEPLOY / "systemd/nagleprobe.service").read_text()
_, DAEMONSET = yaml.safe_load_all((DEPLOY / "kubernetes/daemonset.yaml").read_text())
POD_UID = "1b2c3d4e-0000-4111-8222-a1b2c3d4e5f6"
POD_SLICE = f"/kubepods.slice/kubepods-pod{POD_UID.replace('-', '_')}.slice"
APP, SIDECAR, DOCKER = ("a1" * 32, "b2" * 32, "c3" * 32)
CAP_SYS_ADMIN, CAP_PERFMON, CAP_BPF = (1 << bit for bit in (21, 38, 39))
KPROBE_DROP_IN = "AmbientCapabilities=CAP_SYS_ADMIN\nCapabilityBoundingSet=CAP_SYS_ADMIN"

# systemd as the first process of its own namespaces, with no unit but ours.
BOOT = r"""
mount -t tmpfs run /run
mount -t cgroup2 cgroup2 /mnt; mount --move /mnt /sys/fs/cgroup
mkdir -p /run/units /run/bin /var/log/private/nagleprobe
cp "$1" /run/bin/nagleprobe; cp "$2" /run/units/nagleprobe.service
    mount -t tmpfs tmp /var/tmp
printf '[Unit]\nDefaultDependencies=no\n' | tee /run/units/sysinit.target >/run/units/basic.target
export container=test SYSTEMD_UNIT_PATH=/run/units SYSTEMD_GENERATOR_PATH=/run/none
exec /lib/systemd/systemd --unit=nagleprobe.service --log-target=null
"""


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "nagleprobe.service"
    unit.write_text(UNIT.replace("/usr/bin/nagleprobe", str(BUILD / "nagleprobe")))
    done = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], text=True,
                          capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_daemonset_matches_the_unit_the_version_and_the_scrape_job():
    [container] = DAEMONSET["spec"]["template"]["spec"]["containers"]
    added = {"CAP_" + name for name in container["securityContext"]["capabilities"]["add"]}
    assert added == set(re.search("CapabilityBoundingSet=(.*)", UNIT)[1].split())
    version = subprocess.check_output([BUILD / "nagleprobe", "--version"], text=True)
    assert container["image"].split(":")[1] in version.split()
    [job] = yaml.safe_load((DEPLOY / "prometheus/kubernetes.yml").read_text())["scrape_configs"]
    assert job["kubernetes_sd_configs"][0]["namespaces"]["names"] == [
        DAEMONSET["metadata"]["namespace"]]
    assert job["relabel_configs"][0]["regex"] == container["ports"][0]["name"]


def start_unit(machine, records):
    unit, said = machine.path("nagleprobe.service"), machine.path("stderr")
    said.touch()
    unit.write_text(UNIT.replace("/usr/bin/nagleprobe", "/run/bin/nagleprobe") + f"""
[Service]
Environment="NAGLEPROBE_OPTIONS=--backend {machine.backend} --min 20ms -o {records}"
StandardOutput=null
StandardError=append:{said}
{KPROBE_DROP_IN if machine.backend == "kprobe" else ""}
""")
    systemd = machine.start("sh", "-ec", """
        mkdir -p /sys/fs/cgroup/$$; echo $$ >/sys/fs/cgroup/$$/cgroup.procs
        exec unshare --pid --kill-child --mount-proc --cgroup --uts sh -ec "$@"
        """, "-", BOOT, "-", machine.nagleprobe, unit)
    # A warning of the deadlock before 6.9 can come first.
    systemd.wait_until(lambda: re.search("^nagleprobe: (?!warning).*\n", said.read_text(), re.M),
                       "the agent's first line")
    assert "serving" in said.read_text()
    return Exporter(machine, systemd, "http://127.0.0.1:9940")


def runc(machine, files, process, linux, mounts=()):
    """The words that run a container whose read-only root has these files and no other."""
    bundle = machine.path("bundle")
    (bundle / "root").mkdir(parents=True)
    for name, source in files.items():
        shutil.copy(source, bundle / "root" / name)
    (bundle / "config.json").write_text(json.dumps({
        "ociVersion": "1.0.2",
        "root": {"path": "root", "readonly": True},
        "process": {"cwd": "/", **process},
        "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                   {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                   {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]},
                   *mounts],
        "linux": {"namespaces": [{"type": name} for name in ("pid", "network", "mount", "cgroup")],
                  **linux},
    }))
    return ["runc", "run", "--bundle", bundle, bundle.name]


def run_container(machine, cgroup, talk):
    """Both ends of the conversation, in a container that is gone when this returns."""
    files = {"workload": machine.workload, "plan": machine.plan(talk)[1]}
    words = runc(machine, files, {"args": ["/workload", "/plan", "all"]}, {"cgroupsPath": cgroup})
    return stalled_rounds(Log(machine.run(*words).stdout), talk.port)


def start_daemon(machine, netns):
    """The image's one file, with the DaemonSet's arguments, capabilities and volumes."""
    [container] = DAEMONSET["spec"]["template"]["spec"]["containers"]
    granted = ["CAP_" + name for name in container["securityContext"]["capabilities"]["add"]]
    granted += ["CAP_SYS_RESOURCE"] * (machine.kernel == "5.10")  # as its comment says
    process = {"args": ["/nagleprobe", *container["args"], "--min", "20ms"],
               "noNewPrivileges": True,
               "capabilities": dict.fromkeys(("bounding", "permitted", "effective"), granted)}
    mounts = [{"destination": mount["mountPath"], "source": mount["mountPath"],
               "options": ["bind", "ro"]} for mount in container["volumeMounts"]]
    namespaces = [{"type": "network", "path": str(netns)},
                  *({"type": name} for name in ("pid", "mount", "cgroup"))]
    daemon = machine.start(*runc(machine, {"nagleprobe": BUILD / "static/nagleprobe"}, process,
                                 {"namespaces": namespaces}, mounts))
    daemon.wait_for("serving")
    return Exporter(machine, daemon, "http://127.0.0.1:9940", netns.enter)


@pytest.fixture
def pod(machine):
    """The name of a pod with two containers, for which there are the kubelet's log files."""
    name = "web-5d8f7c9b6d-x2x7q"
    machine.shell(f"mkdir -p /var/log/pods/shop_{name}_{POD_UID} /var/log/containers; "
                  f"cd /var/log/containers; touch {name}_shop_app-{APP}.log "
                  f"{name}_shop_sidecar-{SIDECAR}.log")
    return name


@pytest.mark.full
@pytest.mark.machines("6.12/fentry", "5.10/fentry")
def test_daemonsets_container_sees_other_pods(machine, netns, pod):
    agent = start_daemon(machine, netns)
    try:
        stalls = run_container(machine, f"/kubepods/pod{POD_UID}/crio-{SIDECAR}", two_writes(4))
        page = agent.page_with(lambda page: page.stalls() >= stalls)
    finally:
        status = agent.process.stop(signal.SIGTERM)
    assert page.stalls(pod=pod, container="sidecar", comm="workload") == stalls > 0
    assert status == 0


@pytest.fixture
def unit(machine):
    """The agent, its PID and its records. Before 6.9, it must end before its systemd is killed."""
    records = f"/var/log/nagleprobe/{machine.backend}.jsonl"
    agent = start_unit(machine, records)
    pid = int(machine.run("cat", f"/sys/fs/cgroup/{agent.process.pid}/system.slice/"
                          "nagleprobe.service/cgroup.procs").stdout)
    yield agent, pid, records
    machine.shell(f"kill {pid}; while [ -e /proc/{pid} ]; do sleep 0.1; done")


@pytest.mark.full
@pytest.mark.machines("6.12/fentry", "6.1/kprobe", "5.10/fentry")
def test_unit_charges_a_stall_to_the_right_container(machine, pod, unit):
    agent, pid, records = unit
    status = machine.run("cat", f"/proc/{pid}/status").stdout
    status = dict(line.split(":", 1) for line in status.splitlines())
    assert int(status["CapBnd"], 16) == CAP_BPF | CAP_PERFMON | (
        CAP_SYS_ADMIN if machine.backend == "kprobe" else 0)
    # Debian's 5.10 refuses every bpf() call without it.
    assert int(status["CapPrm"], 16) == CAP_BPF * (machine.kernel == "5.10")
    assert "0" not in status["Uid"].split() and int(status["Seccomp"]) == 2

    run_container(machine, f"{POD_SLICE}/cri-containerd-{SIDECAR}.scope",
                  two_writes(5, client="set nodelay 1"))
    in_pod = run_container(machine, f"{POD_SLICE}/cri-containerd-{APP}.scope", two_writes(6))
    in_docker = run_container(machine, f"/docker/{DOCKER}", two_writes(4))
    page = agent.page_with(lambda page: page.stalls() >= in_pod + in_docker)

    assert page.stalls() == in_pod + in_docker
    assert page.stalls(container_id=DOCKER) == in_docker > 0
    assert page.stalls(namespace="shop", pod=pod, container="app", container_id=APP,
                       workload="web", revision="5d8f7c9b6d") == in_pod > 0
    stall = next(record for record in read_records(machine.run("cat", records).stdout)
                 if record["type"] == "stall")
    assert (stall["pod"], stall["container"], stall["container_id"]) == (pod, "app", APP)


@pytest.mark.full
@pytest.mark.machines("6.12/fentry")
def test_cgroup_v1_names_a_process_that_has_exited(machine, netns):
    talk = two_writes(4)
    agent = start_agent(machine, netns, "--min", "20ms")
    # A controller can be mounted as v1 only once v2 has let go of it.
    machine.shell("""for group in $(find /sys/fs/cgroup -depth -type d); do
        echo -pids >"$group/cgroup.subtree_control"; done""")
    agent.process.signal(signal.SIGSTOP)
    log = Log(machine.run("unshare", "--mount", "sh", "-ec", f"""
        until mount -t cgroup -o pids pids /mnt; do sleep 0.1; done
        mkdir -p /mnt/libpod_parent/libpod-{DOCKER}
        sh -ec 'echo $$ >/mnt/libpod_parent/libpod-{DOCKER}/tasks; exec "$@"' - "$@"
        rmdir /mnt/libpod_parent/libpod-{DOCKER} /mnt/libpod_parent
        """, "-", *machine.plan(talk, netns=netns)).stdout)
    agent.process.signal(signal.SIGCONT)
    page = agent.page_with(lambda page: page.stalls() >= stalled_rounds(log, talk.port) > 0)
    assert page.stalls(container_id=DOCKER) == page.stalls()
