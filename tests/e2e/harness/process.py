"""A program started on the host or in a guest. Its output goes to files that both can see."""
import re
import time
from signal import SIGINT, SIGKILL

TIMEOUT = 120


def wait_until(condition, what, timeout=TIMEOUT):
    """Returns the first true value of condition(). `what` is text, or a function that gives it."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(0.02)
    return value


class Process:
    """Subclasses give `pid`, `status` (None while running, minus the signal if killed), _kill()."""

    def __init__(self, argv, folder):
        self.argv = argv
        self.folder = folder

    def _read(self, name):
        return (self.folder / name).read_text(errors="backslashreplace")

    @property
    def stdout(self):
        return self._read("stdout")

    @property
    def stderr(self):
        return self._read("stderr")

    def __repr__(self):
        return (f"`{' '.join(self.argv)}` (status {self.status})\n"
                f"stdout: {self.stdout[-2000:]}\nstderr: {self.stderr[-4000:]}")

    def signal(self, number):
        if self.status is None:
            self._kill(self.pid, number)

    def wait(self, timeout=TIMEOUT):
        wait_until(lambda: self.status is not None, lambda: f"the end of {self}", timeout)
        return self.status

    def finish(self, timeout=TIMEOUT):
        """Waits for a successful end."""
        assert self.wait(timeout) == 0, repr(self)
        return self

    def stop(self, number=SIGINT):
        self.signal(number)
        return self.wait()

    def wait_until(self, condition, what, timeout=TIMEOUT):
        """As the function, but fails at once if the program ends first."""
        def check():
            ended = self.status is not None
            value = condition()
            assert value or not ended, f"no {what} from {self}"
            return value
        return wait_until(check, lambda: f"{what} from {self}", timeout)

    def wait_for(self, pattern, timeout=TIMEOUT):
        """Returns the match, once standard output or error has one."""
        return self.wait_until(lambda: re.search(pattern, self.stdout + self.stderr, re.M),
                               repr(pattern), timeout)

    def kill_group(self):
        if self.status is None:
            self._kill(-self.pid, SIGKILL)
            self.wait()
