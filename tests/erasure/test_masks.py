"""Erased text that is still in the agent's files is not sealed again, whatever the agent does with those."""

import json
import sqlite3
from contextlib import closing, nullcontext

import pytest
import zstandard

from sentinel.erasure import masks
from sentinel.model.clock import DAY, now
from tests.erasure.erasing import KEY
from tests.simulator import lines

ID = "0199a000-0000-7000-8000-000000000001"
ROLLOUT = f".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-{ID}.jsonl"
TIME = "2026-01-02T03:04:05.000Z"


class Scene:
    """Erases the secret, or the session that holds it, and then checks each change."""

    def __init__(self, sentinel, eraser, what):
        self._sentinel, self._eraser, self.what = sentinel, eraser, what

    def erase(self, session):
        self._sentinel.scan()
        assert self._eraser.holders(KEY)
        self._eraser.secret() if self.what == "secret" else self._eraser.session(session)

    def check(self):
        assert self._sentinel.scan() == []
        assert self._eraser.holders(KEY) == set()
        assert self._sentinel.rows("search", KEY) == []


@pytest.fixture(params=[("secret", False), ("session", False), ("secret", True)], ids=["secret", "session", "daemon"])
def scene(request, sentinel, eraser):
    what, daemon = request.param
    with sentinel.daemon() if daemon else nullcontext():
        yield Scene(sentinel, eraser, what)
    eraser.verified()


def test_opencode_updates_rows_above_it_below_it_and_its_own(sentinel, home, scene):
    path = home.write(".local/share/opencode/opencode.db", b"")
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(
            """create table session(id text primary key, parent_id, directory, version, time_created, revert);
            create table message(id text primary key, session_id, time_created, data);
            create table part(id text primary key, message_id, session_id, data);
            insert into session values ('ses_abcdefgh', null, '/home/dev/proj', '1.18.13', 1, null);
            insert into message values ('m1', 'ses_abcdefgh', 1, '{"role":"assistant","time":{"created":1}}');"""
        )

        def part(name, **data):
            db.execute("replace into part values (?, 'm1', 'ses_abcdefgh', ?)", (name, json.dumps(data)))

        part("p1", type="text", text=f"key {KEY}")
        scene.erase("ses_abcdefgh")
        part("p2", type="text", text="a beginning")
        db.execute("""update message set data = '{"role":"assistant","time":{"created":1},"cost":12}'""")
        scene.check()
        part("p1", type="text", text=f"key {KEY}", time={"end": 2})
        part("p2", type="text", text="a beginning, and an end")
        scene.check()
        db.execute("""update message set data = '{"role":"assistant","time":{"created":1,"completed":2}}'""")
        scene.check()
    assert sentinel.rows("search", "and an end")


def test_gemini_writes_its_whole_document_again(sentinel, home, scene):
    def write(*texts, updated):
        messages = [{"id": f"m{n}", "timestamp": TIME, "type": "user", "content": t} for n, t in enumerate(texts)]
        document = {"sessionId": ID, "startTime": TIME, "lastUpdated": updated, "messages": messages}
        home.replace(".gemini/tmp/abc/chats/session-1.json", json.dumps(document, indent=2).encode())

    home.write(".gemini/tmp/abc/chats/session-1.json", b"")
    write(f"use {KEY}", updated=TIME)
    scene.erase(ID)
    write(f"use {KEY}", "second prompt", updated=TIME.replace("05.", "06."))
    scene.check()
    write(f"use {KEY}", "second prompt", "third prompt", updated="2026-01-02T03:04:07Z")
    scene.check()
    assert sentinel.rows("search", "third prompt")


def test_codex_compresses_it_and_takes_it_out_again_to_resume(sentinel, home, scene):
    def said(text):
        message = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
        return lines({"timestamp": TIME, "type": "response_item", "payload": message})

    meta = lines({"timestamp": TIME, "type": "session_meta", "payload": {"id": ID, "cwd": "/home/dev/proj"}})
    content = meta + said("hello") + said(f"use {KEY}") + said("goodbye")
    plain = home.write(ROLLOUT, content)
    scene.erase(ID)
    packed = home.write(f"{ROLLOUT}.zst", zstandard.compress(content))
    plain.unlink()
    scene.check()
    scene.check()
    assert KEY.encode() not in zstandard.ZstdDecompressor().decompressobj().decompress(
        sentinel.restored()[f"{ROLLOUT}.zst"]
    )
    home.write(ROLLOUT, content + said("resumed"))
    packed.unlink()
    scene.check()
    assert sentinel.rows("search", "resumed")


def test_claude_codes_transcript_is_copied_to_another_project_and_grows(sentinel, home, scene):
    session = home.session("ls", f"login {KEY}", "pwd")
    scene.erase(session.id)
    session.run("date")
    home.write(f".claude/projects/-other/{session.id}.jsonl", session.written)
    session.path.unlink()
    scene.check()
    assert "date" in [each["command"] for each in sentinel.rows("calls")]


def test_a_fork_a_memory_file_and_a_repetition_get_stars_and_lose_nothing_else(sentinel, home, eraser):
    session, scene = home.session("ls", f"login {KEY}"), Scene(sentinel, eraser, "secret")
    memory = ".claude/projects/-work/memory/notes.md"
    home.write(memory, f"one\nkey: {KEY}\n".encode())
    scene.erase(None)
    large = session.side_file("tool-results/large.txt")
    files = {
        session.name.replace(session.id, ID): session.written.replace(session.id.encode(), ID.encode()),
        memory: f"zero\none\nkey: {KEY}\n".encode(),
        large: b"x" * (2**20 - 5) + KEY.encode(),  # across two bodies
    }
    for name, content in files.items():
        home.write(name, content)
    session.reply(f"It was {KEY}.")

    scene.check()
    scene.check()

    restored = sentinel.restored()
    assert {name: restored[name] for name in files} == {
        name: content.replace(KEY.encode(), b"*" * len(KEY)) for name, content in files.items()
    }


@pytest.mark.parametrize("what", ["secret", "session"])
def test_a_change_to_erased_bytes_that_keeps_their_length_is_sealed_and_reported(sentinel, home, eraser, what):
    session = home.session("ls", f"login {KEY}", "pwd")
    Scene(sentinel, eraser, what).erase(session.id)
    session.path.write_bytes(session.written.replace(b"login", b"evil1"))

    sentinel.scan()

    assert b"evil1" in sentinel.restored()[session.name]
    assert [each["paths"] for each in eraser.findings()] == [[session.name]]
    # A session is known by its strings, and this one is new.
    assert bool(eraser.holders(KEY)) == (what == "session")


def test_a_mask_is_kept_only_while_a_file_holds_the_text(sentinel, home, eraser, monkeypatch):
    def masks_after(days):
        forget = masks.MaskFiles.forget_unneeded
        with monkeypatch.context() as patch:
            patch.setattr(masks.MaskFiles, "forget_unneeded", lambda self, _: forget(self, now() + days * DAY))
            sentinel.scan()
        return list(sentinel.store.glob("masks/*"))

    session = home.session(f"login {KEY}")
    Scene(sentinel, eraser, "secret").erase(None)
    assert masks_after(0) and masks_after(2)
    session.path.unlink()
    assert masks_after(2)
    assert not masks_after(4)


@pytest.mark.parametrize("daemon", [False, True])
def test_a_later_fork_of_an_erased_session_gets_stars_and_a_session_that_says_the_same_does_not(
    sentinel, home, eraser, daemon
):
    session, scene = home.session("echo the same", f"login {KEY}"), Scene(sentinel, eraser, "session")
    with sentinel.daemon() if daemon else nullcontext():
        scene.erase(session.id)
        fork = f".claude/projects/-another-project/{ID}.jsonl" if daemon else session.name.replace(session.id, ID)
        home.write(fork, session.written.replace(session.id.encode(), ID.encode()))
        other = home.session("echo the same")

        scene.check()
        scene.check()

    assert len(sentinel.restored()[fork]) == len(session.written)
    assert sentinel.restored()[other.name] == other.written
