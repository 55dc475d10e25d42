"""Floods and clock steps in the mirror alone, counted in steps and not in seconds."""

import os
from contextlib import closing

import pytest

from sentinel.mirror.flood_poller import FloodPoller
from sentinel.mirror.tracked import Tracked
from sentinel.mirror.watcher import Hint
from sentinel.model.clock import HOUR, SECOND
from tests.mirror.following import Following
from tests.rig.waiting import wait_for


@pytest.fixture
def live(home, scratch):
    with closing(Following(home, scratch / "store", live=True)) as following:
        yield following


@pytest.mark.parametrize(("count", "size", "beside"), [(600, 10, False), (600, 10, True), (34, 3 << 20, False)])
def test_a_quiet_session_does_not_wait_for_a_flood(home, live, count, size, beside):
    quiet, loud = home.session("ls"), home.session("ls")
    live.scan()
    pattern = loud.name.replace(".jsonl", "-{}.jsonl") if beside else loud.side_file("tool-results/{}.txt")
    for number in range(count):
        home.write(name := pattern.format(number), b"x" * size)
        live.hint(name)
    quiet.reply("Still here")
    live.hint(quiet.name)

    drafts = []
    while not (places := [place for place, draft in enumerate(drafts) if quiet.records[-1] in draft.body]):
        assert live.mirror.busy
        live.writer.append(new := live.mirror.step())
        drafts += new

    assert len({draft.stream for draft in drafts[: places[0]]}) < 10


def test_a_live_session_does_not_wait_for_an_import_of_many_middling_files(home, live):
    quiet = home.session("ls")
    live.scan()
    for number in range(34):
        with home.write(f".claude/projects/old/{number}.jsonl", b"").open("ab") as file:
            file.truncate((4 << 20) - 1)
    live.mirror.rescan()
    while live.mirror.busy:
        live.step()
        quiet.reply("Still here")
        live.hint(quiet.name)
        live.writer.append(drafts := live.mirror.step())
        assert any(quiet.records[-1] in draft.body for draft in drafts)


def test_a_live_file_that_must_be_compared_does_not_wait_for_an_import_at_each_of_its_appends(home, live):
    quiet = home.session("ls")
    live.scan()
    for number in range(200):
        quiet.reply(str(number))
        live.hint(quiet.name)
        live.drain()
    for number in range(34):
        with home.write(f".claude/projects/old/{number}.jsonl", b"").open("ab") as file:
            file.truncate(12 << 20)
    live.mirror.rescan()
    live.step()
    os.utime(quiet.path)
    live.hint(quiet.name)
    live.step()
    quiet.reply("Still here")
    live.hint(quiet.name)

    imported = 0
    while True:
        assert live.mirror.busy
        live.writer.append(drafts := live.mirror.step())
        if any(quiet.records[-1] in draft.body for draft in drafts):
            break
        imported += sum(len(draft.body) for draft in drafts)

    assert imported < 16 << 20


def test_an_append_that_the_last_look_took_along_causes_no_comparison(home, live, monkeypatch):
    monkeypatch.setattr("sentinel.mirror.follower._CHECK_TIME", HOUR)
    session, extend = home.session("ls"), Tracked.extend
    live.scan()
    with monkeypatch.context() as patch:
        patch.setattr(Tracked, "extend", lambda *arguments: session.reply("Meanwhile") and extend(*arguments))
        session.reply("First")
        live.hint(session.name)
        live.drain()
    with monkeypatch.context() as patch:
        patch.delattr(Tracked, "compare")
        live.hint(session.name)
        live.drain()

    home.write(session.name, edited := session.written.replace(b"Tidy", b"Wipe"))
    live.hint(session.name)
    live.settle()
    assert live.generations(session.name) == [session.written, edited]


def test_a_deletion_does_not_wait_for_a_clock_that_was_set_back(home, live):
    session = home.session("ls")
    live.scan()
    session.path.unlink()
    live.hint(session.name)
    live.drain()

    live.ahead -= HOUR
    live.mirror.clock_stepped()
    live.drain()
    live.ahead += SECOND
    live.drain()

    assert live.present() == {}


def test_files_moved_from_many_folders_into_one_are_not_taken_for_deleted(home, live, monkeypatch):
    monkeypatch.setattr("sentinel.mirror.follower._STEP_SECONDS", 0)
    sessions = [home.session(project=f"/work/{number % 20}") for number in range(60)]
    live.scan()
    for session in sessions:
        home.move(session.name, name := f".claude/projects/all/{session.id}.jsonl")
        live.hint(name, session.name)

    while live.mirror.busy:
        live.step()
        live.ahead += SECOND
    live.settle()

    assert [present for _, present, _ in live.files()] == [True] * len(sessions)


def test_in_a_flood_of_events_live_files_and_new_sessions_are_noticed_without_theirs(home):
    quiet, moved, loud = (home.session() for _ in range(3))
    poller = FloodPoller(lambda: [str(each.path) for each in (quiet, moved)])
    flood = [Hint(str(loud.path))]
    poller.note(flood, 10)
    assert poller.pause is None
    poller.note(flood, 1000)
    list(poller.changes())

    quiet.reply("Still here")
    moved.path.rename(home / "elsewhere")
    late, heard = home.session(project="/work/late"), set()

    def noticed():
        poller.note(flood, 1000)
        heard.update(hint.path for hint in poller.changes())
        return heard >= {str(quiet.path), str(late.path)}

    wait_for(noticed, "both sessions")
    assert str(moved.path) not in heard
    wait_for(lambda: not list(poller.changes()) and poller.pause is None, "the poller to end with the flood")
