"""A kernel to run programs on: what the host and the guests have in common, and the host."""
import contextlib
import itertools
import os
import pathlib
import subprocess

from .process import Process

TREE = pathlib.Path(__file__).resolve().parents[3]
BUILD = TREE / os.environ.get("BUILD", "build")
ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
               "LANG": "C.UTF-8", "HOME": "/root", "PYTHONDONTWRITEBYTECODE": "1"}


class System:
    """Subclasses give _spawn(). `folder` has the same path here and on the host."""
    is_alive = True
    skips_file = None

    def __init__(self, folder, build):
        self.folder = folder
        self.build = build
        self.processes = []
        self._numbers = itertools.count()
        folder.mkdir(mode=0o755)

    def path(self, name):
        return self.folder / f"{next(self._numbers)}-{name}"

    def start(self, argv, env, stdin):
        folder = self.path("job")
        folder.mkdir()
        (folder / "stdin").write_text(stdin)
        (folder / "stdout").touch()
        (folder / "stderr").touch()
        process = self._spawn([str(word) for word in argv], {**ENVIRONMENT, **env}, folder)
        self.processes.append(process)
        return process

    @property
    def skips(self):
        """How many runs of nagleprobe's programs this kernel has skipped, by its own count."""
        return int(["0", *(self.skips_file.read_text() if self.skips_file else "").split()][-1])

    def kill_since(self, count):
        while len(self.processes) > count:
            self.processes.pop().kill_group()

    def close(self):
        self.kill_since(0)


class HostProcess(Process):
    def __init__(self, argv, env, folder):
        super().__init__(argv, folder)
        with (open(folder / "stdin") as stdin, open(folder / "stdout", "a") as stdout,
              open(folder / "stderr", "a") as stderr):
            self._child = subprocess.Popen(argv, env=env, cwd=folder, stdin=stdin, stdout=stdout,
                                           stderr=stderr, start_new_session=True)
        self.pid = self._child.pid

    @property
    def status(self):
        return self._child.poll()

    def _kill(self, pid, number):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class Host(System):
    # tests/run has the one watcher: two would keep each other's programs loaded for ever.
    skips_file = os.environ.get("SKIPS") and pathlib.Path(os.environ["SKIPS"])

    def __init__(self, folder):
        super().__init__(folder, BUILD)

    def _spawn(self, argv, env, folder):
        return HostProcess(argv, env, folder)
