"""What lies among the transcripts and is not understood is sealed, named and missed."""

import shutil

import pytest

from sentinel.agents.base import Role
from sentinel.agents.registry import AGENTS
from sentinel.model.calls import UnknownShape
from tests.agents.test_registry import SESSIONS
from tests.agents.transcripts import events, jsonl

SESSION = "5a1c0e77-1111-4222-8333-444455556666"
FOLDERS = {
    "claude-code": "projects/-work",
    "codex": "sessions/2026/03/01",
    "gemini-cli": "tmp/work/chats",
    "copilot-cli": f"session-state/{SESSION}",
    "qwen-code": "projects/-work/chats",
    "pi": "sessions/--work--",
    "cursor": "projects/work/agent-transcripts",
}
LOG = jsonl([{"turn": 1}, {"turn": 2}])
every_agent = pytest.mark.parametrize("name", FOLDERS)


def path(name, leaf):
    return f"{AGENTS[name].folder}/{FOLDERS[name]}/{leaf}"


@every_agent
def test_any_name_ending_and_depth_is_sealed(name):
    leaves = [f"{SESSION}.pb", f"{SESSION}.jsonl.gz", "conversation", "a/b/c/d.yaml", "chats.db"]
    assert {AGENTS[name].place(f"{FOLDERS[name]}/{leaf}").role for leaf in leaves} == {Role.UNKNOWN}
    assert AGENTS[name].place(f"{FOLDERS[name]}/{leaves[0]}").session == SESSION


@every_agent
def test_credentials_programs_and_caches_are_not_sealed(name):
    leaves = ["auth.json", "mcp-oauth-tokens.json", ".env", "a/12.ab.key", "a/bin/rg", "a/cache/x.dat", "a/x.node"]
    assert [leaf for leaf in leaves if AGENTS[name].place(f"{FOLDERS[name]}/{leaf}")] == []


@every_agent
def test_records_of_an_unknown_shape_are_reported_and_known_ones_are_not(name):
    agent, known = AGENTS[name], SESSIONS[name][1]
    assert events(agent, [*known, {"type": "theme", "name": "dark"}], UnknownShape) == []
    for row, what in [({"v": 3, "turn": {}}, "records"), ({"type": "step", "run": ["ls"]}, "records of type `step`")]:
        assert [each.what for each in events(agent, [*known, row], UnknownShape)] == [what]


def test_an_unknown_file_is_named_restored_and_missed(sentinel, home):
    names = [path(name, "talk.v2") for name in FOLDERS]
    files = [home.write(name, LOG) for name in names]
    assert sentinel.scan() == []
    assert [name for name in names if not any(name in note for note in sentinel.notes())] == []

    for file in files:
        file.unlink()
    found = sentinel.scan()

    assert sorted((each["kind"], each["path"]) for each in found) == [("transcript-deleted", n) for n in sorted(names)]
    assert list(sentinel.restored().values()) == [LOG] * len(names)
    assert not any("talk.v2" in note for note in sentinel.notes())


def test_an_edited_log_warns_and_a_state_file_that_is_written_anew_does_not(sentinel, home):
    log, state = path("pi", "talk.v2"), path("pi", "index.json")
    home.write(log, LOG)
    home.write(state, b'{"sessions": 1}')
    sentinel.scan()
    home.write(log, LOG.replace(b"1", b"3"))
    home.write(state, b'{"sessions": 2}')
    sentinel.scan()

    assert {each["path"]: each["severity"] for each in sentinel.findings(everything=True)} == {
        log: "warning",
        state: "info",
    }


def test_temporary_files_and_locks_raise_nothing(sentinel, home):
    leaves = [
        "s.jsonl.tmp",
        ".s.tmp-41",
        "inuse.412.lock",
        "s.jsonl.lock/owner",
        ".s.jsonl.swp",
        ".DS_Store",
        "a.db-shm",
    ]
    files = [home.write(path(name, leaf), b"412\n") for name in FOLDERS for leaf in leaves]
    sentinel.scan()
    notes = sentinel.notes()
    for file in files:
        file.unlink()
    sentinel.scan()

    assert sentinel.findings(everything=True) == []
    assert not any("does not know" in note for note in notes)


def test_a_side_file_that_goes_with_its_session_weighs_nothing_more(sentinel, home):
    home.write(path("copilot-cli", "events.jsonl"), jsonl([{"type": "session.start", "data": {}}]))
    side = home.write(path("copilot-cli", "layout.bin"), b"\1\2")
    sentinel.scan()
    shutil.rmtree(side.parent)

    assert sentinel.scan() == []
    assert len(sentinel.findings(everything=True)) == 2
