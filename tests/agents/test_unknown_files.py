"""What lies among the transcripts and is not understood is sealed, named and missed."""

import json
import shutil

import pytest

from sentinel.agents.base import Role
from sentinel.agents.projects import digest_of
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


TALK = ["Tidy the tree", "rm -rf src", "All is tidy"]


@pytest.mark.parametrize(
    ("before", "after", "severity"),
    [
        (TALK, [TALK[0], "ls -la src", TALK[2]], "warning"),
        (TALK[:2], TALK[:1], "warning"),
        (["把源代码目录删掉", *TALK], ["列出源代码的目录", *TALK], "warning"),
        (TALK, [*TALK[:2], "All is tidy now", "Thank you"], "info"),
        (["New session", "2026-03-01 10:00"], ["Tidy the tree", "2026-03-01 10:01"], "info"),
    ],
    ids=["reworded", "cut", "no spaces", "grown", "a new title"],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_a_document_that_loses_text_warns(sentinel, home, before, after, severity, indent):
    for turn, texts in enumerate((before, after)):
        home.write(
            path("pi", "talk.json"),
            json.dumps({"turn": turn, "said": texts}, indent=indent, ensure_ascii=False).encode(),
        )
        sentinel.scan()
    assert [each["severity"] for each in sentinel.findings(everything=True)] == [severity]


def test_side_files_that_hold_conversation_are_sealed_and_their_ordinary_removal_raises_nothing(sentinel, home):
    names = [path("copilot-cli", leaf) for leaf in ("session.db", "files/paste-1.txt", "rewind-snapshots/index.json")]
    names += [".gemini/tmp/work/checkpoint-before.json", ".qwen/tmp/work/checkpoint-a.json", ".qwen/tmp/work/logs.json"]
    private = [path("copilot-cli", leaf) for leaf in ("files/.env", "rewind-snapshots/backups/0a1b")]
    files = [home.write(name, name.encode()) for name in names + private]
    sentinel.scan()
    for file in files:
        file.unlink()
    assert sentinel.scan() == []
    assert sorted(sentinel.restored().values()) == sorted(name.encode() for name in names)


def test_an_early_qwen_chat_is_missed_unless_its_project_is_excluded(sentinel, home):
    sentinel.configure('excluded_projects = ["/work/private"]')
    names = [f".qwen/tmp/{digest_of(folder)}/chats/session-1.json" for folder in ("/work/shop", "/work/private")]
    files = [home.write(name, b'{"messages": [{"type": "qwen", "content": "All is tidy"}]}') for name in names]
    sentinel.scan()
    for file in files:
        file.unlink()
    assert [(each["kind"], each["path"]) for each in sentinel.scan()] == [("transcript-deleted", names[0])]
