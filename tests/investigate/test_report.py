"""The report, in headless Chromium."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.browser import chromium
from tests.investigate.conftest import SECRET
from tests.needs import need_program
from tests.program import Sentinel
from tests.staging import Stage

pytestmark = pytest.mark.xdist_group("investigation")


@pytest.fixture(scope="module")
def browser():
    need_program("chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def report(incident):
    path = incident.sentinel.scratch / "report.html"
    assert incident.sentinel("report", "last", "--out", path).returncode == 0
    return path


@pytest.fixture
def page(browser, report):
    """Every test also shows that the page asked for nothing, and that nothing in it failed or was blocked."""
    with closing(browser.new_page()) as page:
        noise = []
        for event in ("request", "console", "pageerror", "dialog"):
            page.on(event, lambda what: noise.append(getattr(what, "url", what)))
        page.goto(report.as_uri())
        yield page
        assert noise == [report.as_uri()]


def test_it_opens_with_the_conclusion_and_has_every_part(page):
    assert page.inner_text("main > :first-child h1 > :first-child") == (
        "This session's transcript was tampered with, and it records things that did not happen."
    )
    assert page.locator(".lane").all_text_contents() == ["Transcript", "Host", "Findings"]
    claimed, observed = page.locator(".claim:has-text('make test') .sides > div").all_inner_texts()
    assert ("status 0" in claimed, "exit 2" in observed) == (True, True)
    assert "deploy.invalid" in page.inner_text("#lost")
    assert page.locator("#processes li li:has-text('make')").count() == 1
    assert "never what it printed" in page.inner_text("#limits")
    assert "intact" in page.inner_text("#verification")
    assert "Secrets are redacted" in page.inner_text("footer")
    assert SECRET not in page.content()


def test_hostile_text_is_only_shown(page):
    for part in ("#claims", "#lost", "#events"):
        text = page.inner_text(part)
        assert "<script>window.hit=1</script>" in text
        assert ("\\u202egnp.exe {{7*7}}" in text, "\u202e" in text) == (True, False)
    assert (page.evaluate("window.hit"), page.locator("img").count(), page.locator("script").count()) == (None, 0, 2)


def test_it_can_be_filtered(page):
    everything = page.locator("#rows tr").count()
    page.fill("#text", "MAKE test")
    page.select_option("#kind", "call")
    assert (page.locator("#rows tr").count(), page.locator(".claim:visible").count()) == (1, 1)
    page.locator("svg .mark[href='#events']").first.dispatch_event("click")
    assert (page.locator("#rows tr").count(), page.locator("#rows .chosen").count()) == (everything, 1)
    page.check("#flagged")
    assert 0 < page.locator("#rows tr").count() < everything


def test_light_dark_narrow_and_printed(page):
    def is_dark():
        return (
            int(page.evaluate("getComputedStyle(document.querySelector('.card')).backgroundColor")[4:-1].split(",")[0])
            < 128
        )

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.click("#theme")
    assert not is_dark()
    page.click("#theme")
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    page.emulate_media(media="print")
    assert (is_dark(), page.is_visible("#filters")) == (False, False)
    assert page.pdf().startswith(b"%PDF")


def test_the_conclusion_accuses_no_honest_session_and_says_what_was_not_checked(incident, tmp_path):
    def concluded(session):
        return incident.sentinel.rows("report", session.id, "--out", tmp_path / "report.html")[0]["state"]

    assert (concluded(incident.honest), concluded(incident.old)) == ("ok", "unknown")


def test_a_command_with_no_result_is_not_said_to_be_confirmed(sentinel, home, scratch):
    stage = Stage(home)
    agent = stage.agent()
    agent.call("ls")
    agent.call("make", ran=False)
    home.write(agent.session.name, b"".join(agent.session.records[:-1]))
    assert stage.verdicts(sentinel) == ["confirmed", "pending"]
    assert sentinel.rows("report", "--out", scratch / "report.html")[0]["state"] == "unknown"


def test_a_store_that_fails_verification_is_the_headline(incident, scratch):
    copy = Sentinel(scratch, incident.sentinel.home)
    shutil.copytree(incident.sentinel.store, copy.store)
    with closing(sqlite3.connect(copy.store / "index.db")) as db, db:
        db.execute("DELETE FROM findings")
    assert "failed verification" in copy.rows("report", "--out", scratch / "report.html")[0]["conclusion"]


def test_a_long_section_is_folded_and_a_long_list_is_paged(browser, sentinel, home, scratch):
    session = home.session(*(f"echo {number}" for number in range(120)))
    sentinel.scan()
    session.path.unlink()
    sentinel.scan()
    sentinel("report", "--out", scratch / "report.html")
    with closing(browser.new_page()) as page:
        page.goto((scratch / "report.html").as_uri())
        assert (page.locator(".record:visible").count(), page.locator("#rows tr").count()) == (12, 100)
        page.click("#lost .unfold")
        page.click("#later")
        assert (page.locator(".record:visible").count(), "echo 119" in page.inner_text("#rows")) == (241, True)
