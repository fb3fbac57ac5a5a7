"""The line of code in programs as they are shipped. The witness is the source's marked line."""
import os
import re
import shutil
import struct
import subprocess
import zipfile

import pytest

from harness import TREE
from harness.conda import conda
from harness.guest import CACHE, fetch
from recordings import report

pytestmark = pytest.mark.machines("host")
FULL = pytest.mark.full
FOLDER = TREE / "tests/stack/shipped"
PYTHON = "/usr/bin/python3"
# As tsx does: the generated script runs under the name of its source.
LOADER = """const Module = require("module"), [, script, name] = process.argv
new Module(name)._compile(require("fs").readFileSync(script, "utf8"), name)"""


def held(name):
    return [f"{name}:{number}" for number, line in enumerate(
        (FOLDER / name).read_text().splitlines(), 1) if "the held write" in line]


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def build(*words, **options):
    subprocess.run(words, check=True, capture_output=True, **options)


@pytest.fixture
def watch(machine, netns):
    """Runs a client of `jobs`, and returns its trace, which also has the report as `text`."""
    machine.start(*netns.enter, machine.workload.with_name("jobs"), "serve", 7000,
                  "whole").wait_for("^ready")

    def run(*words):
        trace = machine.trace("--", *netns.enter, *words).finish()
        trace.text = " ".join(report(trace.path).stdout.split())
        return trace

    return run


def assert_where(trace, name):
    assert re.search(rf"Where (main\.)?save at \S*{held(name)[0]}\b", trace.text), trace.text


def test_an_app_that_pip_installed_has_its_own_places(watch, tmp_path):
    wheel = tmp_path / "shop-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as files:
        files.write(FOLDER / "shop.py", "shop/__init__.py")
        for name, text in {"METADATA": "Metadata-Version: 2.1\nName: shop\nVersion: 1\n",
                           "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n", "RECORD": "",
                           "entry_points.txt": "[console_scripts]\nshop = shop:main\n"}.items():
            files.writestr(f"shop-1.dist-info/{name}", text)
    build(PYTHON, "-m", "pip", "install", "--no-index", "--prefix", tmp_path, wheel)
    [launcher], [packages] = tmp_path.glob("**/bin/shop"), tmp_path.glob("**/*-packages")
    trace = watch("env", f"PYTHONPATH={packages}", launcher)
    assert re.search(rf"Where save at \S*/shop/__init__.py:{held('shop.py')[0][8:]}, in main .* "
                     "and 1 more place ", trace.text), trace.text


def test_a_gem(watch, tmp_path):
    library = put(tmp_path / "gems/shop-1.0/lib/shop.rb", (FOLDER / "shop.rb").read_text())
    assert_where(watch("ruby", "-I", library.parent,
                       put(tmp_path / "bin/shop", 'require "shop"\nmain\n')), "shop.rb")


def go_build(tmp_path, go="go", *flags):
    source = put(tmp_path / "pkg/mod/example.org/shop@v1.0.0/shop.go",
                 (FOLDER / "shop.go").read_text())
    build(go, "build", "-o", tmp_path / "shop", *flags, source,
          env={"GOCACHE": str(CACHE / "go"), "CGO_ENABLED": "0", "GOPATH": str(tmp_path / "go"),
               "PATH": os.environ["PATH"]})
    return tmp_path / "shop"


def test_go_install(watch, tmp_path):
    assert_where(watch(go_build(tmp_path, "go", "-ldflags=-s -w")), "shop.go")


@FULL
def test_go_1_27_whose_module_data_moved(watch, tmp_path):
    root = fetch("amd64", "root", "golang-1.27-go", suite="sid")
    assert_where(watch(go_build(tmp_path, root / "usr/lib/go-1.27/bin/go", "-ldflags=-s -w")),
                 "shop.go")


@FULL
@pytest.mark.parametrize("offset, value", [(6, 0), (0, 0xf7)], ids=["no quantum", "newer"])
def test_go_tables_that_cannot_be_read_give_no_line_and_lose_no_stall(watch, tmp_path, offset,
                                                                      value):
    program = go_build(tmp_path, "go", "-ldflags=-w")
    names = subprocess.check_output(["nm", program], text=True)
    check = int(re.search(r"(\w+) \w runtime.moduledataverify1\n", names)[1], 16) - 0x400000
    content = bytearray(program.read_bytes())
    content[check] = 0xc3  # a return, so that the runtime does not notice
    content[re.search(b"[\xf0\xf1]" + struct.pack("7B", 255, 255, 255, 0, 0, 1, 8),
                      content).start() + offset] = value
    program.write_bytes(content)
    trace = watch("env", "GOGC=off", "GODEBUG=asyncpreemptoff=1", program)
    assert len(trace.stalls()) >= 6 and "shop.go" not in trace.text
    assert offset or "version of Go is unknown" in trace.text


def bundle(tmp_path, *flags):
    put(tmp_path / "node_modules/amqplib/index.js",
        "exports.publish = function (link, text) {\n  link.write(text)\n}\n")
    shutil.copy(FOLDER / "shop.ts", tmp_path)
    build("esbuild", "shop.ts", "--bundle", "--platform=node", "--outfile=dist/app.js", *flags,
          cwd=tmp_path)
    return tmp_path / "dist/app.js"


@pytest.mark.parametrize("node", [None, *(pytest.param(n, marks=FULL) for n in (18, 22, 24, 26))])
def test_a_bundles_map_gives_the_line_and_its_librarys_setting(watch, tmp_path, node):
    trace = watch(conda(f"nodejs={node}") / "node" if node else "node",
                  bundle(tmp_path, "--minify", "--sourcemap"))
    assert_where(trace, "shop.ts")
    assert "through amqplib" in trace.text and "noDelay: true" in trace.text


def test_a_script_that_was_generated_in_memory(watch, tmp_path):
    script = bundle(tmp_path, "--minify-whitespace", "--sourcemap=inline")
    assert_where(watch("node", "-e", LOADER, script, tmp_path / "shop.ts"), "shop.ts")


@FULL
@pytest.mark.parametrize("damage", [
    "rm $0.map", "echo '[[[' >$0.map", "truncate -s 33M $0.map", "rm $0.map; mkfifo $0.map",
    """sed -i 's/"mappings": "/&!/' $0.map""",
    # Giving up on this takes a second of processor time, and the process must outlive that.
    pytest.param("(echo '['; yes '{},' | head -c 30M) >$0.map", marks=pytest.mark.alone)])
def test_without_a_sound_map_there_is_the_column(watch, tmp_path, damage):
    script = bundle(tmp_path, "--minify", "--sourcemap")
    build("sh", "-c", damage, script)
    column = script.read_text().index(".write(") + 2
    assert re.search(rf"Where \S+ at app.js:1:{column}\b",
                     watch("node", "-e", "require(process.argv[1]); setTimeout(() => 0, 2000)",
                           script).text)


@FULL
def test_the_map_of_a_later_deploy_is_not_used(watch, tmp_path):
    script = bundle(tmp_path, "--minify", "--sourcemap")
    trace = watch("node", "-e", """require(process.argv[1])
        require("fs").appendFileSync(process.argv[1], "// newer")""", script)
    assert "at app.js:1:" in trace.text and "shop.ts" not in trace.text


@FULL
def test_an_npm_package(watch, tmp_path):
    script = put(tmp_path / "lib/node_modules/shop/app.js", bundle(tmp_path).read_text())
    assert re.search(r"Where \S*publish at node_modules/shop/app.js:\d+, in save at",
                     watch("node", script).text)


@pytest.mark.parametrize("flags", [["-O2"], *(pytest.param(flags, marks=FULL) for flags in (
    ["-O0"], ["-O2", "-static"]))], ids=str)
def test_musl(watch, tmp_path, flags):
    build("musl-gcc", "-g", *flags, "-o", tmp_path / "shop", FOLDER / "shop.c")
    [finding] = watch(tmp_path / "shop").of_type("finding")
    assert sorted(re.search(r"save at (\S+) .*main at", " ".join(site["stack"]))[1]
                  for site in finding["sites"]) == held("shop.c")


def test_python_code_that_was_freed_gives_no_other_codes_line(watch):
    trace = watch("env", f"PYTHONPATH={FOLDER}", PYTHON, "-c",
                  "import shop; shop.main([shop.reuse] * 3)")
    assert len(trace.stalls()) > 8
    for field, right in ("stack", "body"), ("previous_stack", "head"):
        assert {name for stall in trace.stalls() for name in re.findall(
            r"<module> at (\w+).py", " ".join(stall.get(field, [])))} <= {right}
    assert re.search("Where (<module> at body.py:1|The code had been moved or freed)", trace.text)


def test_a_runtime_that_is_not_read_says_so_once(watch):
    assert re.search("Where no line: Perl's frames are not read (Pattern|Why)",
                     watch("perl", FOLDER / "shop.pl").text)


def test_a_stripped_program_says_so(watch, tmp_path):
    build("gcc", "-O2", "-s", "-o", tmp_path / "shop", FOLDER / "shop.c")
    assert "Where no line: shop has no symbols" in watch(tmp_path / "shop").text


@FULL
def test_dotnet_names_the_function_once_it_is_told_to_and_its_setting_cures(watch, tmp_path):
    root = conda("dotnet-sdk").parent / "lib/dotnet"
    [runtime], [compiler] = root.glob("shared/*.NETCore.App/*"), root.glob("sdk/*/Roslyn/*/csc.dll")
    dotnet = ["env", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", root / "dotnet"]
    build(*dotnet, compiler, f"-out:{tmp_path}/shop.dll", FOLDER / "Shop.cs",
          *(f"-r:{path}" for path in root.glob("packs/*.NETCore.App.Ref/*/ref/*/*.dll")))
    put(tmp_path / "shop.runtimeconfig.json", '{"runtimeOptions": {"framework": {"name": '
        f'"Microsoft.NETCore.App", "version": "{runtime.name}"}}}}}}')
    plain = watch(*dotnet, tmp_path / "shop.dll")
    [setting] = re.findall(r"Where no line: start .NET with (\S+) to get the function [A-Z]",
                           plain.text)
    text = watch("env", setting, *dotnet, tmp_path / "shop.dll").text
    assert re.search(r"Where Shop::Save, in Shop::Main [A-Z]", text) and "NoDelay = true" in text
    assert int(watch(*dotnet, tmp_path / "shop.dll", "cured").process.stdout) < 20 < int(
        plain.process.stdout)


@pytest.mark.parametrize("scope", ["-p", pytest.param("--comm", marks=FULL)])
def test_no_process_outside_the_scope_is_read(machine, netns, scope):
    strangers = [machine.start(*words) for words in (
        [PYTHON, "-c", "print(1, flush=True); __import__('time').sleep(60)"],
        ["node", "-e", "console.log(1); setTimeout(() => 0, 60000)"])]
    target = machine.start(*netns.enter, PYTHON, "-c", """import time
open("/proc/self/comm", "w").write("target"); print(1, flush=True); time.sleep(60)""")
    for process in *strangers, target:
        process.wait_for("^1")
    calls = machine.run("strace", "-fy", "-e", "trace=openat,openat2,process_vm_readv",
                        *machine.command(scope, target.pid if scope == "-p" else "target",
                                         "--netns", netns, "-d", "200ms")).stderr
    for process in *strangers, target:
        assert bool(re.search(rf"readv\({process.pid},|/proc/{process.pid}\b.*(map|mem|root)",
                              calls)) == (process is target)
