"""The tree keeps to the table of folders in docs/dev/design.md."""
import graphlib
import re

import pytest

from harness import TREE

pytestmark = pytest.mark.unit
SOURCE = TREE / "src"


def includes(path):
    return re.findall(r'^#include "(\S+/\S+)"', path.read_text(), re.M)


def test_each_folder_includes_only_what_the_page_allows():
    rows = re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", (TREE / "docs/dev/design.md").read_text(), re.M)
    allowed = {folder: set(re.findall(r"\w+", names)) for folder, names in rows}
    assert set(allowed) == {path.name for path in SOURCE.iterdir() if path.is_dir()}
    for folder, names in allowed.items():
        used = {name.split("/")[0] for path in (SOURCE / folder).rglob("*.[ch]")
                for name in includes(path)}
        assert names == {"any"} or used <= names | {folder, "util"}, folder


def test_no_files_include_one_another_in_a_circle():
    needs = {}
    for path in SOURCE.rglob("*.[ch]"):
        name = str(path.relative_to(SOURCE))[:-2]
        needs.setdefault(name, set()).update({header[:-2] for header in includes(path)} - {name})
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(needs)


def test_each_program_with_a_hook_has_a_row_in_the_table():
    text = "".join(path.read_text() for path in (TREE / "bpf").rglob("*.[ch]"))
    hooked = r'(?:SEC\("\w+/\w+"\)|TRACEPOINT\(\w+\))\s+int (?:BPF_PROG\()?(\w+)'
    programs = re.findall(hooked, text)
    assert set(programs) == set(
        re.findall(r'^\t{ "(np_\w+)"', (SOURCE / "live/probe/programs.c").read_text(), re.M))
