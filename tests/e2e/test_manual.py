"""The man page and the completions cover what each command's --help lists, and the pages hold."""
import os
import re
import subprocess

import pytest

from harness import BUILD, TREE
from harness.conda import conda

COMMANDS = ["", "try", "fix", "top", "serve", "report", "doctor", "demo"]
EACH_COMMAND = pytest.mark.parametrize("command", COMMANDS, ids=["trace", *COMMANDS[1:]])
MANUAL = TREE / "docs/nagleprobe.8"
COMPLETIONS = TREE / "deploy/completions"


def output_of(*argv, **options):
    run = subprocess.run(argv, check=True, text=True, capture_output=True, **options)
    assert run.stderr == ""
    return run.stdout


def help_of(command):
    return output_of(BUILD / "nagleprobe", *command.split(), "--help")


def options_of(command):
    pairs = re.findall(r"^ {2,6}(?:(-\S), )?(--[a-z-]+)", help_of(command), re.M)
    options = {option for pair in pairs for option in pair if option}
    assert "--help" in options
    return options


def bash_completes(*words, cwd=None):
    script = ('source "$0"; COMP_WORDS=(nagleprobe "$@"); COMP_CWORD=$#; compopt() { :; };'
              '_nagleprobe; printf "%s\\n" "${COMPREPLY[@]}"')
    lines = output_of("bash", "-c", script, COMPLETIONS / "nagleprobe.bash", *words, cwd=cwd)
    return set(filter(None, lines.splitlines()))


def zsh_completes(line):
    """What an interactive zsh lists for Tab at the end of this line."""
    script = r"""
        zmodload zsh/zpty
        zpty shell zsh -f -i
        zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -u -D; bindkey -e"
        zpty -w shell 'LISTMAX=999 COLUMNS=200 LINES=200; unsetopt list_ambiguous'
        zpty -w shell 'tab() { zle list-choices; zle -R; print "<"listed">" }; zle -N tab'
        zpty -w shell 'bindkey "^I" tab; print "<"ready">"'
        zpty -r shell text '*<ready>*'
        zpty -w -n shell "nagleprobe $2"$'\t'
        zpty -r shell text '*<listed>*'
        print -r -- $text"""
    text = output_of("zsh", "-f", "-c", script, "zsh", COMPLETIONS, line, timeout=60,
                     env={**os.environ, "TERM": "vt100"})
    return set(re.sub(r"\x1b\[[\d;?]*\w|\x00", " ", text).split())


@pytest.fixture(scope="module")
def manual():
    return output_of("groff", "-man", "-t", "-ww", "-Tascii", "-P-cbou", MANUAL)


@EACH_COMMAND
def test_the_manual_has_an_entry_for_every_option(manual, command):
    entries = re.findall(r"^ {5,7}(?:(-\S), )?(--[a-z-]+)", manual, re.M)
    assert options_of(command) <= {option for pair in entries for option in pair}
    assert f"nagleprobe {command}" in manual


@EACH_COMMAND
def test_help_has_no_line_of_spaces(command):
    """argp prints one after a text that ends right at its margin."""
    assert not re.search("^ +$", help_of(command), re.M)


def test_the_manual_mentions_no_other_option():
    mentioned = set(re.findall(r"--[a-z][a-z-]*", MANUAL.read_text().replace("\\-", "-")))
    assert mentioned and mentioned <= {"--keep-caps"}.union(*map(options_of, COMMANDS))


@EACH_COMMAND
def test_bash_completes_exactly_the_options(command):
    assert bash_completes(*command.split(), "-") == options_of(command)


@pytest.mark.full
@EACH_COMMAND
def test_zsh_completes_exactly_the_options(command):
    listed = zsh_completes(f"{command} -")
    assert {word for word in listed if re.fullmatch(r"-[a-zV?]|--[a-z-]+", word)} == options_of(
        command)


def test_both_shells_complete_commands_and_values(tmp_path):
    assert bash_completes("") == set(COMMANDS[1:])
    assert set(COMMANDS[1:]) <= zsh_completes("")
    backends = {"auto", "fentry", "kprobe", "tracepoint"}
    assert bash_completes("top", "--backend", "") == backends
    assert bash_completes("--backend", "=") == backends
    assert bash_completes("--backend", "=", "k") == {"kprobe"}
    assert backends <= zsh_completes("demo --backend ")
    (tmp_path / "a b.jsonl").touch()
    assert bash_completes("report", "a", cwd=tmp_path) == {"a b.jsonl"}
    assert "sleep" in bash_completes("--json", "--", "slee")


def test_every_link_in_the_pages_leads_somewhere():
    pages = [*TREE.glob("*.md"), *TREE.glob("docs/**/*.md")]
    links = [(page, *link) for page in pages
             for link in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text())]
    assert len(links) > 100
    for page, name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists(), (page, name)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall("^#+ (.*)", target.read_text(), re.M)], (page, name, anchor)


@pytest.mark.full
def test_the_workflows_pass_actionlint(tmp_path):
    sample = tmp_path / "stalls.yml"
    sample.write_text(re.search("```yaml\n(.*?)```", (TREE / "docs/ci.md").read_text(), re.S)[1])
    assert not output_of(conda("actionlint") / "actionlint", sample,
                         *TREE.glob(".github/workflows/*.yml"))
