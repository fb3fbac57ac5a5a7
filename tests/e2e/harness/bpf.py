"""What a process has loaded into the kernel, as bpftool sees it."""
import glob
import json
import re

# Ubuntu's command of that name only works with tools that match the running kernel.
BPFTOOL = max(glob.glob("/usr/lib/linux-tools/*/bpftool"), default="bpftool")


def bpftool(machine, *arguments):
    program = "bpftool" if machine.kernel.startswith("arm64") else BPFTOOL
    return json.loads(machine.run(program, "--json", *arguments).stdout)


def held_ids(machine, pid, kind):
    """The ids of the objects of a kind (prog, map or link) that the process has open."""
    info = machine.run("grep", "-rsh", "_id:", f"/proc/{pid}/fdinfo", check=False).stdout
    return {int(number) for number in re.findall(rf"^{kind}_id:\s*(\d+)", info, re.M)}


def loaded_ids(machine, kind):
    return {item["id"] for item in bpftool(machine, kind, "show")}


def map_entries(machine, pid, name):
    ids = held_ids(machine, pid, "map")
    [found] = [item["id"] for item in bpftool(machine, "map", "show")
               if item["id"] in ids and item.get("name") == name]
    return bpftool(machine, "map", "dump", "id", found)


def skipped_runs(machine, pid):
    info = machine.run("grep", "-rsh", "recursion_misses:", f"/proc/{pid}/fdinfo").stdout
    return sum(map(int, re.findall(r"\d+", info)))
