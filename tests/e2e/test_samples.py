"""Follows the walk-through in a guest, and holds each sample in the users' pages to what it prints.

A sample is a `console` block. `from=` and `to=` there give the first line to show and the first to
leave out. `make samples` writes the output into the blocks.
"""
import re

import pytest

from harness import BUILD, TREE

pytestmark = [pytest.mark.full, pytest.mark.machines("systemd/fentry")]
WALK = TREE / "docs/walkthrough.md"
PAGES = [TREE / "README.md", *sorted(set((TREE / "docs").glob("*.md")) - {WALK})]
BLOCK = re.compile(r"^```console(.*)\n((?:.*\n)*?)```$", re.M)
BY_CHANCE = r", and \d+ more like it|(?<=  Changed) .*"  # these words go with the figures
UNITS = "nginx php8.2-fpm memcached"
PAGE = "/var/www/html/cart.php"


def block_of(kind, start=""):
    return re.search(rf"^```{kind}\n({start}.*?)```", WALK.read_text(), re.M | re.S)[1]


def commands_of(block):
    return re.findall(r"^\$ (.*)", block[2], re.M)


def excerpt(output, block):
    bounds = dict(word.split("=") for word in block[1].split())
    if "from" in bounds:
        output = output[re.search(rf"^ *({bounds['from']})", output, re.M).start():]
    if end := "to" in bounds and re.search(rf"^ *({bounds['to']})", output, re.M):
        output = output[:end.start()]
    return output.rstrip() + "\n" if output else ""


def phrases_of(text):
    """What is left between the figures, however it was wrapped."""
    figure = r"\b[\da-f]{8}\b|-?\d[\d.]*(?: (?:us|ms|s)\b)?"
    text = re.sub(BY_CHANCE, "", text)
    return [" ".join(part.split()) for part in re.split(figure, re.sub(r"-{2,}", "-", text))]


def stale_phrases(shown, output):
    fresh = " # ".join(phrases_of(output))
    return [phrase for line in shown.splitlines() if not line.startswith("$ ")
            for phrase in phrases_of(line) if phrase not in fresh]


@pytest.fixture
def site(machine):
    """Returns what runs a command there, beside the walk-through's stream of requests."""
    def run(command):
        load = "nagleprobe" in command and " -p " in command and machine.start(
            "sh", "-c", block_of("sh", "while curl"))
        output = machine.run("sh", "-c", f"{command.removeprefix('sudo ')} 2>&1", check=False,
                             timeout=300).stdout
        if load:
            load.kill_group()
        if command.startswith("sudo s"):
            machine.shell("sleep 3; curl -sf --retry 9 localhost/cart.php")
        return output

    nginx, php = machine.path("nginx"), machine.path("php")
    nginx.write_text(block_of("nginx"))
    php.write_text(block_of("php"))
    machine.shell(f"""dpkg -i {BUILD}/nagleprobe_*_amd64.deb; cd /etc/nginx/sites-available
        grep -q '^[^#]*fastcgi_pass' default || sed -i '/server_name _;/r {nginx}' default
        mkdir -p /var/www/html; cp {php} {PAGE}; systemctl restart {UNITS}
        for _ in 1 2 3; do curl -sf --retry 9 --retry-all-errors localhost/cart.php; done""")
    yield run
    machine.shell("dpkg --purge nagleprobe; systemctl restart php8.2-fpm")


def test_the_walk_through_ends_the_stall_and_no_sample_is_stale(site, request):
    outputs, times, stale = {}, [], []
    walked = [each for block in BLOCK.finditer(WALK.read_text()) for each in commands_of(block)]

    def renew(block):
        text = ""
        for command in commands_of(block):
            if page == WALK or command not in outputs:
                outputs[command] = site(command)
            if command.startswith("curl"):
                times.append(float(outputs[command].split()[0]))
            text += f"$ {command}\n{excerpt(outputs[command], block)}"
        stale.extend(stale_phrases(block[2], "".join(map(outputs.get, commands_of(block)))))
        return f"```console{block[1]}\n{text}```"

    # The walk-through cures the site, so the other pages' own commands come before it.
    for page in PAGES:
        for block in BLOCK.finditer(page.read_text()):
            outputs.update((each, site(each)) for each in commands_of(block) if each not in walked)
    for page in WALK, *PAGES:
        text = BLOCK.sub(renew, page.read_text())
        if request.config.option.samples:
            page.write_text(text)
    assert times[1] < times[0] - 0.15 and "No stalls" in outputs[walked[-1]]
    assert "cart.php:6" in outputs[walked[1]]
    assert request.config.option.samples or not stale, "run 'make samples'"
