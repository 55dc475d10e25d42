"""What lies among the transcripts of an agent of the table, and is not understood."""

import uuid

import pytest

from sentinel.agents.base import Role
from sentinel.agents.registry import AGENTS
from tests.agents import listed_homes as homes
from tests.agents.listed_homes import write
from tests.agents.transcripts import jsonl
from tests.cli.in_process import InProcess


@pytest.mark.parametrize(
    ("agent", "name", "is_sealed"),
    [
        ("amp", "threads/T-1.json.zst", True),
        ("windsurf", "transcripts/2027/a.txt", True),
        ("roo-code", "tasks/1/command-output/a.txt", True),
        ("copilot-chat", "workspaceStorage/1/chatSessions/a.bin", True),
        ("copilot-chat", "workspaceStorage/1/other/a.bin", False),
        ("roo-code", "tasks/_index.json", False),
        ("roo-code", "tasks/1/checkpoints/a.py", False),
        ("droid", "sessions/w/a.settings.json", False),
        ("droid", "sessions/w/auth.json", False),
        ("goose", "sessions/sessions.db-wal", False),
        ("goose", "sessions/sessions.db.bak", False),
        ("openclaw", "agents/main/sessions/sessions.json.bak", False),
        ("continue", "sessions/.index-cache/a", False),
        ("mistral-vibe", "logs/session/a/meta.json", False),
        ("claude-cowork", "local-agent-mode-sessions/a/b/c/outputs/a.txt", False),
    ],
)
def test_all_but_credentials_and_caches_is_sealed(agent, name, is_sealed):
    place = AGENTS[agent].place(name)
    assert (place and place.role) == (Role.UNKNOWN if is_sealed else None)


def test_it_is_sealed_named_and_missed_and_goes_with_an_excluded_session(scratch, home):
    sentinel, ids = InProcess(scratch, home), [str(uuid.uuid4()) for _ in range(3)]
    for session, folder, mark in zip(ids, ("/srv/open", "/srv/hush"), (b"SHOWN", b"HIDDEN"), strict=False):
        write(home.path / f".factory/sessions/w/{session}.jsonl", jsonl([{"type": "session", "cwd": folder}]))
        write(home.path / f".factory/sessions/w/{session}.notes", mark)
    write(home.path / f".windsurf/transcripts/{ids[2]}.jsonl", jsonl([{"path": "/srv/open/a"}, {"path": "/srv/hush"}]))
    write(home.path / f".windsurf/transcripts/{ids[2]}.output", b"HIDDEN")
    write(home.path / ".factory/sessions/list.txt", jsonl([{"cwd": "/srv/open"}, {"title": "HIDDEN"}]))
    homes.give_away(home)
    sentinel.configure('excluded_projects = ["/srv/hush"]')
    assert sentinel.scan() == []
    assert [mark for mark in ("SHOWN", "HIDDEN") if mark in repr(sentinel.restored())] == ["SHOWN"]
    assert any(f"{ids[0]}.notes" in note for note in sentinel.notes())

    sentinel.configure("excluded_projects = []")
    (home.path / f".factory/sessions/w/{ids[0]}.notes").unlink()
    assert sentinel.scan() == []
    assert [each["path"].rpartition(".")[2] for each in sentinel.findings(everything=True)] == ["notes"]
    assert ".factory/sessions/list.txt" in sentinel.restored()
    assert {row["id"] for row in sentinel.rows("sessions")} == set(ids)
