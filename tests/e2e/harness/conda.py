"""Programs from conda-forge, unpacked in the cache."""

import fcntl
import shutil
import subprocess

from .guest import CACHE


def conda(*packages):
    """Returns the folder that has their programs."""
    prefix = CACHE / "conda" / "_".join(packages).replace("=", "-")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(prefix.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "whole").exists():
            assert shutil.which("micromamba"), "this test needs micromamba on the PATH"
            shutil.rmtree(prefix, ignore_errors=True)
            subprocess.run(["micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge",
                            *packages], check=True)
            (prefix / "whole").touch()
    return prefix / "bin"
