"""Recorded runs. A tape has what each program of a test printed, and the kernel's raw events.

On a replay, nagleprobe alone runs again, on those events. Nothing that it printed is on the tape.
"""
import hashlib
import json
import pathlib
import re
import zipfile

import pytest

from .machine import Machine
from .process import Process
from .system import BUILD, TREE
from .workload import restart_ports

FOLDER = TREE / "tests/recorded"
REPLAYER = BUILD / "sanitized/tests/replay/replay"
# What these chose is on the tape.
CHOOSERS = ("-p", "--netns", "-d")


def digest(argv):
    """Of what a program is asked to do, wherever its files are."""
    words = [word.read_text() if str(word).endswith("-plan")
             else "" if isinstance(word, pathlib.Path) else str(word) for word in argv]
    assert str(TREE) not in repr(words), "a tape must fit any checkout; give that file as a Path"
    return hashlib.sha256(repr(words).encode()).hexdigest()[:16]


class Scenes:
    """A pytest plugin: a test, or a module's fixture, has a tape for each machine."""

    def __init__(self):
        self.open = []  # innermost last: its name, and its programs by machine

    def enter(self, module, name):
        self.open.append((f"{module.stem[5:]}/{name}", {}))

    def leave(self):
        name, by_machine = self.open.pop()
        for machine, programs in by_machine.items():
            machine.end_scene(machine.tape(name), programs)

    def current(self, machine):
        name, by_machine = self.open[-1]
        return machine.tape(name), by_machine.setdefault(machine, [])

    def pytest_collectstart(self):
        restart_ports(10000)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef, request):
        if fixturedef.scope == "module":
            restart_ports(15000)
            self.enter(request.node.path, fixturedef.argname)
        yield
        if fixturedef.scope == "module":
            self.leave()
            restart_ports(20000)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        restart_ports(20000)
        name = re.sub(r"^test_|[^[-]*/\w+/recorded", "", item.name)
        self.enter(item.path, re.sub(r"[^\w.]+", "-", name).strip("-"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self):
        self.leave()


class Taped(Machine):
    def __init__(self, name, system, scenes):
        super().__init__(name, system)
        self.scenes = scenes

    def tape(self, scene):
        return FOLDER / f"{scene}.{self.backend}.zip"


class Recorder(Taped):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.nagleprobe = BUILD / "tests/replay/record"

    def start(self, *argv, env=None, stdin=""):
        events = self.path("events")
        assert self.nagleprobe not in argv[1:], "a replay could not run nagleprobe there"
        process = super().start(*argv, env={**(env or {}), "TAPE": str(events)}, stdin=stdin)
        process.events = events
        self.scenes.current(self)[1].append((argv, digest(argv), process))
        return process

    def end_scene(self, tape, programs):
        tape.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(tape, "w", zipfile.ZIP_LZMA) as files:
            index = []
            for number, (argv, asked, process) in enumerate(programs):
                kept = {name: process.folder / name for name in ("stdout", "stderr")}
                if argv[0] == self.nagleprobe:
                    # With -o, what is left on standard output is the COMMAND's.
                    kept = {"events": process.events, "stdout": "-o" in argv and kept["stdout"]}
                for name, path in kept.items():
                    if path and path.exists() and path.stat().st_size:
                        files.write(path, f"{number}.{name}")
                index.append({"asked": asked, "pid": process.pid, "status": process.status})
            files.writestr("index.json", json.dumps(index))


class Player(Machine):
    """Really runs what it is given, beside a machine with a tape. Its nagleprobe reads $TAPE."""

    def __init__(self, beside):
        super().__init__(beside.name, beside.system)
        self.nagleprobe = REPLAYER


class Played(Process):
    """A program that ran when the tape was made."""

    def __init__(self, argv, folder, pid, status):
        super().__init__(list(map(str, argv)), folder)
        self.pid, self.status, self.events = pid, status, folder / "events"

    def _kill(self, pid, number):
        self.status = -number


class Replayer(Taped):
    is_live = False

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.nagleprobe = REPLAYER

    def start(self, *argv, env=None, stdin=""):
        tape, played = self.scenes.current(self)
        again = f"{tape.relative_to(TREE)} is not a recording of this test; run `make record`"
        assert tape.exists(), again
        folder = self.path("job")
        with zipfile.ZipFile(tape) as files:
            [entry] = json.loads(files.read("index.json"))[len(played):][:1] or [{}]
            assert entry.get("asked") == digest(argv), again
            folder.mkdir()
            for name in "stdout", "stderr", "events":
                kept = f"{len(played)}.{name}"
                (folder / name).write_bytes(files.read(kept) if kept in files.namelist() else b"")
        played.append(Played(argv, folder, entry["pid"], entry["status"]))
        if argv[0] == self.nagleprobe:
            self._replay(played[-1])
        return played[-1]

    def _replay(self, process):
        words = process.argv[:(process.argv + ["--"]).index("--")]
        words = [word for before, word in zip(["", *words], words)
                 if not {before, word} & set(CHOOSERS)]
        script = 'cd "$0"; cat events | TAPE=/dev/stdin "$@" >>stdout 2>stderr'
        process.status = super().start("sh", "-c", script, process.folder, *words).wait()
        assert "Sanitizer" not in process.stderr, process

    def end_scene(self, tape, programs):
        """The tape stays as it is."""
