"""Files of different projects, sessions and subagents whose paths end alike."""

import sqlite3
import uuid
from contextlib import closing

import pytest

from sentinel.index.file_events import Touches
from tests.detect.deeds import Host
from tests.simulator import lines


def test_a_change_is_shown_with_its_own_file_and_session(sentinel, home):
    sessions = [str(uuid.uuid4()) for _ in range(2)]
    owners = {f".gemini/antigravity/brain/{each}/.system_generated/logs/transcript.jsonl": each for each in sessions}
    owners |= {f".claude/projects/-work-{name}/memory/MEMORY.md": None for name in "ab"}
    for name in owners:
        home.write(name, lines({"content": name}))
    sentinel.scan()
    host, removers = Host(sentinel), {}
    for name in owners:
        removers[name] = host.start("/usr/bin/rm", name)
        host.unlink(removers[name], home / name)
        (home / name).unlink()
    host.scan()

    shown = [(row["pid"], row["path"], row["session"]) for row in sentinel.rows("timeline", "--kind", "file")]
    assert sorted(each for each in shown if each[0]) == [(removers[name], name, owners[name]) for name in owners]


@pytest.mark.parametrize("name", ["brain/{}/.system_generated/logs/transcript.jsonl", "s_{}/agents/main/wire.jsonl"])
def test_an_event_on_another_sessions_file_is_not_this_files(name):
    paths = [name.format(uuid.uuid4()) for _ in range(2)]
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE touches (entry, position, time, action, pid, path, leaf)")
        rows = [(pid, f"/elsewhere/{path}", path.rpartition("/")[2]) for pid, path in enumerate(paths)]
        db.executemany("INSERT INTO touches VALUES (1, 1, 1, 'unlink', ?, ?, ?)", rows)
        assert [[touch.pid for touch in Touches(db).of(path, 0, 2)] for path in paths] == [[0], [1]]


def test_subagents_transcripts_of_one_name_are_put_back_apart(sentinel, home):
    session = f"session_{uuid.uuid4()}"
    names = [f".kimi-code/sessions/work/{session}/agents/{agent}/wire.jsonl" for agent in ("main", "agent-0")]
    for name in names:
        home.write(name, lines({"content": name}))
    sentinel.scan()
    for name in names:
        (home / name).unlink()
    sentinel.scan()
    sentinel("restore", session, "--in-place")
    assert [(home / name).read_bytes() for name in names] == [lines({"content": name}) for name in names]
