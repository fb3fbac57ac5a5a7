"""The HTML page, in a real browser."""
import re

import pytest

from browser import Browser
from harness import read_records
from recordings import FIXTURE, encode, findings, report, run, stall, suspect

pytestmark = pytest.mark.unit
MARKUP = "<script>"
NASTY = "\"'><img src=x onerror=alert(1)>&amp;{{style}}$%s"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium = Browser(tmp_path_factory.mktemp("profile"))
    yield chromium
    chromium.close()


@pytest.fixture
def page(tmp_path):
    def make(records):
        report("--html", tmp_path / "page.html", "-", stdin=encode(records))
        return tmp_path / "page.html"
    return make


@pytest.fixture
def recorded():
    return read_records(FIXTURE.read_text())


@pytest.mark.parametrize("width, scheme, media, is_dark", [
    (1280, "light", "screen", False), (360, "dark", "screen", True), (720, "dark", "print", False)])
def test_opens_on_the_verdict_and_loads_nothing(browser, page, recorded, width, scheme, media,
                                                is_dark):
    path = page(recorded)
    browser.open(path, width, scheme, media)
    assert "php" in browser.each("h1")[0] and "TCP_NODELAY" in browser.each(".fix")[0]
    assert browser.each(".fix b", "node.getBoundingClientRect().top")[0] < 800
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    assert browser.each("svg text", """(box => box.left >= 0 && box.right <= innerWidth)(
        node.getBoundingClientRect())""").count(False) == 0
    ink = browser.each("h1", "getComputedStyle(node).color")[0]
    assert (int(re.search(r"\d+", ink)[0]) > 128) == is_dark
    assert (browser.complaints, browser.requests) == ([], [path.as_uri()])


def test_a_finding_has_its_diagram_and_its_stack(browser, page, recorded):
    browser.open(page(recorded))
    for part in (".hold", ".timer", ".arrow", "use"):
        assert max(browser.each(f"#finding-1 .sequence {part}", "(box => box.width + box.height)("
                                "node.getBoundingClientRect())")) > 10
    stack = findings(recorded)[0]["stack"]
    assert browser.each("#finding-1 .stack li")[0] in stack


def test_the_charts_count_every_stall_and_keep_inferred_apart(browser, page):
    browser.open(page(run(*map(stall, range(30)), stall(100, held_us=6000, evidence="observed"))))
    assert browser.each("#holds title") == ["5.95 ms to 7.07 ms: 1 stall",
                                            "40 ms to 47.6 ms: 30 stalls"]
    assert browser.each("#holds rect", "node.getAttribute('class')") == ["solid", "hatched"]
    assert sum(int(title.split()[-2]) for title in browser.each("#times title")) == 31


def test_names_stay_text(browser, page):
    named = stall(1, comm=MARKUP, exe=NASTY, unit=NASTY, stack=[NASTY], previous_stack=[NASTY])
    records = run(named, host=NASTY) + run(suspect(1, comm="</svg>\x1b", pod=NASTY), host=MARKUP)
    browser.open(page(records))
    assert browser.each("script, img") == [] and browser.complaints == []
    assert MARKUP in browser.each("h1")[0] and MARKUP in browser.evaluate("document.title")
    assert browser.each(".ends b") == [MARKUP, "</svg>\\x1b"]
    assert browser.each(".stack li") == [NASTY] * 2
    assert {f"unit {NASTY}", NASTY} <= set(browser.each("#finding-1 dd"))


def test_a_clean_run_says_so_and_owns_up_to_lost_events(browser, page):
    records = run()
    records[-1]["lost"] = 7
    browser.open(page(records))
    assert browser.each("h1") == ["No stalls"] and browser.each("table, figure") == []
    assert "lost 7 events" in browser.each(".notice")[0] and browser.complaints == []
    assert "proves nothing" in browser.each(".notice")[1]


@pytest.mark.parametrize("frame", ["main", "<" * 2000])
def test_the_page_stays_under_2_mb_and_says_what_it_leaves_out(page, frame):
    stalls = [stall(n, comm=f"p{n}", pid=n + 1, stack=[frame] * 32 * (n < 20)) for n in range(300)]
    text = page(run(*stalls)).read_bytes()
    shown = text.count(b"<article")
    assert len(text) < 2000000 and shown == text.count(b"</article>") > 0
    assert f"Not shown: {300 - shown} smaller findings".encode() in text
