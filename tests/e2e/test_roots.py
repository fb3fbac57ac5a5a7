"""Each list in scripts/packages is enough, in a root of Debian 12 or 13 that has nothing else."""
import pathlib
import shutil
import subprocess
import tempfile

import pytest

from harness import BUILD, TREE
from harness.demo import assert_demo_output
from harness.roots import Root

pytestmark = pytest.mark.release
# A little of each kind: the build, the unit tests, every module's imports, a guest, the tools.
SOME_TESTS = ("tests/e2e --machine host --machine 6.12/fentry -k 'test_packaging and not 6.12 or "
              "test_manual or promtool or test_capture.py or test_some_conversations'")


@pytest.fixture
def root(request):
    folder = pathlib.Path(tempfile.mkdtemp(prefix="nagleprobe-root-", dir="/var/tmp"))
    yield Root(request.param, folder / "root")
    shutil.rmtree(folder)


@pytest.mark.parametrize("root", ["bookworm"], indirect=True)
def test_a_release_runs_with_no_build_tools(root):
    subprocess.run(["make", "-C", TREE, "dist", f"BUILD={BUILD}"], check=True)
    shutil.copytree(BUILD / "dist", root.folder / "dist")
    assert root.shell("cd /dist; sha256sum -c SHA256SUMS").count(": OK") == 3
    assert_demo_output(root.shell("/dist/nagleprobe-*-x86_64 demo"))
    root.shell("apt-get update -qq; apt-get install -qqy /dist/*.deb")
    assert_demo_output(root.shell("nagleprobe demo"))
    assert not root.shell("command -v cc clang make bpftool || true")


@pytest.mark.parametrize("root", ["bookworm", "trixie"], indirect=True)
def test_each_list_in_turn(root):
    root.shell("apt-get update -qq; apt-get install -qqy --no-install-recommends make")
    assert_demo_output(root.shell("make demo"))
    root.shell("make static")
    assert not subprocess.check_output(["git", "-C", root.folder / "src", "status", "--porcelain"])
    assert "main at writer.c" in root.shell(
        "cc -g -o /tmp/writer tests/stack/writer.c; "
        "SECRET=x build/static/nagleprobe --stack -- /tmp/writer 5")
    root.shell("DEB_MAINTAINER='Builder <root@localhost>' make deb; "
               "apt-get install -qqy ./build/*.deb; test -x /bin/kill; nagleprobe --version")
    # On Debian 12, .ci/run shows this.
    if "trixie" in (root.folder / "etc/os-release").read_text():
        assert root.shell(f'make test PYTEST_ARGS="{SOME_TESTS}"').endswith(" passed, 0 failed\n")
    root.shell("""apt-get -qqs install $(cat scripts/packages/lint.txt scripts/packages/bench.txt \
                  scripts/packages/test-all.txt scripts/packages/release-check.txt)""")
