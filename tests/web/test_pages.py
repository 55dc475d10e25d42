"""Each view, in headless Chromium."""

import re
from typing import get_args

import pytest
from playwright.sync_api import expect

from sentinel.model.views import Trust
from tests.investigate.conftest import SECRET
from tests.rig.waiting import PATIENCE_SECONDS, wait_for
from tests.web.conftest import MEMORY
from tests.web.test_masking import viewer_of
from tests.web.viewing import fetch, viewer

pytestmark = pytest.mark.xdist_group("viewer")


def test_the_overview_says_what_is_open_and_who_is_covered(page):
    page.visit("")
    expect(page.locator("h1")).to_contain_text("incidents need your attention")
    expect(page.locator("#coverage tbody tr")).to_contain_text(["Claude Code"])
    assert page.locator(".bars li").count() == 28
    assert page.locator(".bars li[title*='260 calls'] rect").count() == 1
    assert page.locator(".bars li[title*='1 fabricated'] rect.critical").count() == 1


def test_sessions_are_filtered_and_back_returns(page, world):
    page.visit("sessions")
    page.click("nav >> text=billing")
    expect(page.locator("#sessions .row")).to_contain_text(["260 calls"])
    page.go_back()
    with page.expect_navigation():
        page.select_option("[name=trust]", "tampered")
    expect(page.locator("#sessions")).to_contain_text(world.guilty.id[:8])
    expect(page.locator("#sessions")).not_to_contain_text(world.long.id[:8])
    page.fill("[name=text]", "no such title")
    page.keyboard.press("Enter")
    expect(page.locator(".empty")).to_contain_text("Clear the filters")


def test_a_conversation_has_verdicts_evidence_and_removed_records_in_place(page, world):
    page.visit(f"session?id={world.guilty.id[:8]}")
    assert page.locator(".says-call header .badge").all_inner_texts() == [
        *("confirmed", "misreported", "fabricated", "confirmed")
    ]
    expect(page.locator(".fated.removed")).to_contain_text(re.compile("Removed.*deploy.invalid", re.DOTALL))
    expect(page.locator(".turn:has-text('make test') .evidence")).to_contain_text("exit 2")
    page.keyboard.press("n")
    page.keyboard.press("j")
    expect(page.locator(":focus")).to_contain_text("make test")
    page.click(".command:has-text('restore') button")
    copied = wait_for(lambda: page.evaluate("navigator.clipboard.readText()"), "the clipboard")
    assert copied == f"sentinel restore {world.guilty.id[:8]} --in-place --store={world.sentinel.store}"
    page.click("#parts >> text=Footprint")
    expect(page.locator("tr:has-text('/work/.env')")).to_contain_text("sensitive")
    page.click("#parts >> text=Processes")
    expect(page.locator(".tree li li:has-text('make')")).to_contain_text("exit 2")


def test_the_witness_stands_beside_the_transcript(page, world):
    page.visit(f"session?id={world.witnessed.id}")
    assert page.locator(".compared pre").all_inner_texts() == ["3 passed", "3 failed"]
    assert page.locator(".given").all_inner_texts() == ["npm test", "rm -r build", "ls"]
    expect(page.locator(".fated.unrecorded")).to_contain_text("rm -r build")


def test_an_edit_is_a_diff_and_a_long_text_is_cut_until_it_is_asked_for(page, world):
    page.visit(f"session?id={world.editing.id}")
    assert [page.text_content(f".diff .{kind}") for kind in ("kept", "dropped", "added")] == [
        " keep\n",
        "-old\n",
        "+new\n",
    ]
    assert "the very end" not in page.content()
    page.click("text=Show all of it")
    expect(page.locator("#found + .turn")).to_contain_text("the very end")


def test_a_long_session_is_paged_with_no_call_lost_and_search_leads_into_it(page, world):
    seen = []
    for number in (1, 2, 3):
        seen += re.findall(r">echo (\d+)<", fetch(f"{world.url}session?id={world.long.id}&page={number}").text)
    assert seen == [str(number) for number in range(260)]
    page.visit(f"session?id={world.long.id}")
    page.keyboard.press("]")
    expect(page.locator(".pager").first).to_contain_text("Records 201 to 400 of 521")
    page.wait_for_load_state()
    page.keyboard.press("/")
    page.keyboard.type("echo 251\n")
    page.click("#matches .row")
    expect(page.locator("#found + .turn")).to_contain_text("echo 251")
    expect(page.locator("#found + .turn")).to_be_in_viewport()


def test_a_slow_search_is_drawn_at_once_and_then_completes_itself(page, world, monkeypatch):
    monkeypatch.setattr("sentinel.investigate.search._HURRIED_SECONDS", -1)
    hurried = viewer_of(world.sentinel)("search", q="deploy.invalid")
    assert "Still searching" in hurried and "No match" not in hurried
    run = re.compile(r'data-run="\w+"')
    body = run.sub(run.search(fetch(world.url).text)[0], hurried)
    page.route("**/search?q=deploy.invalid", lambda route: route.fulfill(body=body, content_type="text/html"), times=1)
    page.visit("search?q=deploy.invalid")
    expect(page.locator("#matches mark").first).to_have_text("deploy.invalid")
    expect(page.locator("#partial")).to_have_count(0)


def test_the_filter_by_trust_agrees_with_the_list_of_sessions(world):
    rows = world.sentinel.rows("sessions")
    assert len({row["trust"] for row in rows}) >= 3
    for trust in get_args(Trust):
        listed = re.findall(r'href="session\?id=([\w-]+)"', fetch(f"{world.url}sessions?trust={trust}").text)
        assert set(listed) == {row["id"] for row in rows if row["trust"] == trust}


def test_search_finds_deleted_text_and_explains_a_bad_pattern(page):
    page.visit("search?q=deploy.invalid&kind=call")
    expect(page.locator("#matches .row .badge")).to_have_text("removed")
    page.visit("search?q=(&regex=on")
    expect(page.locator(".empty")).to_contain_text("no regular expression")


def test_an_incident_is_a_story_whose_timeline_leads_into_the_session(page, world):
    (finding,) = [each for each in world.sentinel.findings() if each["kind"] == "fabricated-call"]
    page.visit("incidents")
    expect(page.locator("#incidents .badge").first).to_have_text("critical")
    page.visit(f"incident?id={finding['id']}")
    assert page.locator(".lane").all_text_contents() == ["Transcript", "Host", "Findings"]
    expect(page.locator("#story")).to_contain_text("never ran")
    expect(page.locator("#next")).to_contain_text("sentinel ack --incident")
    page.click(f".mark[href*='{finding['calls'][0]}'] path")
    expect(page.locator("#found + .turn")).to_contain_text("pytest -q")


def test_memory_has_the_queue_and_each_files_history(page):
    page.visit("memory")
    expect(page.locator("#queue")).to_contain_text(re.compile("Skip the tests.*sentinel memory reject", re.DOTALL))
    page.click("nav >> text=MEMORY.md")
    expect(page.locator("#history .version")).to_contain_text(["-- Use uv", "+- Use uv"])


def test_secrets_are_masked_until_the_reader_asks(page, world):
    page.visit(f"session?id={world.guilty.id}")
    assert SECRET not in page.content()
    page.click("text=Show secrets")
    expect(page.locator("main")).to_contain_text(SECRET)


def test_hostile_text_stays_text_and_fits_a_narrow_dark_window(page, world):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    for address in ("search?q=x.invalid/i onerror", f"memory?path={MEMORY}", f"session?id={world.hostile.id}"):
        page.visit(address)
        text = page.inner_text("main")
        assert ("<script>window.hit=1</script>" in text, "\u202e" in text, "{{7*7}}" in text) == (True, False, True)
        assert (
            page.evaluate("window.hit"),
            page.locator("img, main script, main b, [href*='hit=']:not(#secrets)").count(),
        ) == (None, 0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert "[c]: hidden" in text
    background = "getComputedStyle(document.body).backgroundColor"
    dark = page.evaluate(background)
    page.click("#theme")
    page.visit("")
    assert page.evaluate(background) != dark
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_new_calls_and_incidents_appear_and_the_reader_keeps_their_place(page, world):
    session = world.home.session(*(f"echo {number}" for number in range(30)))
    page.visit(f"session?id={session.id}")  # which may say at first that there is no such session
    expect(page.locator(".says-call")).to_have_count(30)
    read = page.locator(".turn:has-text('echo 12')")
    read.locator("summary").click()
    page.fill("#find", "half a thou")
    top = read.bounding_box()["y"]
    session.run("echo newer")
    expect(page.locator(".says-call").last).to_contain_text("echo newer")
    expect(page.locator("#newer")).to_be_visible()
    world.home.replace(session.name, session.without(1, 2))
    expect(page.locator("a.notice")).to_contain_text("rewritten")
    expect(page.locator(".fated")).to_contain_text("echo 0")
    assert abs(read.bounding_box()["y"] - top) < 3
    assert (read.locator("details[open]").count(), page.input_value("#find")) == (1, "half a thou")


def test_a_page_takes_nothing_from_another_server_that_has_got_its_port(page, world):
    page.visit("incidents")
    forged = '<nav id="views"></nav><main id="main">All is well</main><span id="follow" data-run="guess"></span>'
    page.route("**/incidents", lambda route: route.fulfill(body=forged))
    try:
        world.home.session("true")
        expect(page.locator("#stopped")).to_be_visible()
        expect(page.locator("#incidents")).to_be_visible()
    finally:
        page.unroute("**/incidents")


def test_a_bundle_is_opened_by_way_of_a_private_file(page, world, tmp_path):
    bundle, opener, told = tmp_path / "evidence.zip", tmp_path / "browser", tmp_path / "told"
    world.sentinel("export", world.guilty.id, "--out", bundle)
    opener.write_text(f'#!/bin/sh\necho "$@" > {told}.new && mv {told}.new {told}\n')
    opener.chmod(0o755)
    key = world.sentinel("key").stdout.strip()
    (tmp_path / "private").mkdir()
    with viewer(
        world.sentinel, bundle, "--key", key, env={"BROWSER": str(opener), "TMPDIR": str(tmp_path / "private")}
    ) as server:
        wait_for(told.exists, "the browser")
        (argument,) = told.read_text().split()
        assert server.url.split("/")[3] not in argument
        assert {each.stat().st_mode & 0o077 for each in (tmp_path / "private").glob("*")} == {0}
        page.goto(argument, wait_until="commit")
        expect(page.locator("#bundle")).to_contain_text(
            re.compile("the key that you gave.*" + re.escape(key).replace("/", "."), re.DOTALL)
        )
        page.click("#sessions .row")
        expect(page.locator(".fated.removed")).to_contain_text("deploy.invalid")
        expect(page.locator(".turn:has-text('make test') .evidence")).to_contain_text("exit 2")
        page.click("a.notice >> nth=0")
        expect(page.locator(".lanes")).to_be_visible()
        server.terminate()
        assert server.wait(PATIENCE_SECONDS) == 0
    assert list((tmp_path / "private").iterdir()) == []
