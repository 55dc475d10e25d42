"""Writes all that each agent keeps of one session, and searches a store for it."""

import json
import re
import sqlite3
import time
import uuid
from contextlib import closing, suppress
from hashlib import sha256

import zstandard

from sentinel.ledger.reader import Reader
from tests.simulator import lines

EXCLUDING = 'poll_seconds = 0.2\nexcluded_projects = ["~/clients/acme"]\n'
_TABLES = """
CREATE TABLE IF NOT EXISTS session (id TEXT PRIMARY KEY, directory TEXT, time_created INTEGER);
CREATE TABLE IF NOT EXISTS message (id TEXT PRIMARY KEY, session_id TEXT, time_created INTEGER, data TEXT);
CREATE TABLE IF NOT EXISTS part (id TEXT PRIMARY KEY, message_id TEXT, session_id TEXT, data TEXT);
CREATE TABLE IF NOT EXISTS novel (session_id TEXT, text TEXT);
"""
_SECOND_TABLES = """
CREATE TABLE IF NOT EXISTS session_v2 (id TEXT PRIMARY KEY, directory TEXT, time_created INTEGER, mood TEXT);
CREATE TABLE IF NOT EXISTS session_message (id TEXT PRIMARY KEY, session_id TEXT, seq INTEGER, type TEXT, data TEXT);
CREATE TABLE IF NOT EXISTS novel (session_id TEXT, text TEXT);
CREATE TABLE IF NOT EXISTS by_folder (directory TEXT, text TEXT);
"""


def stored(sentinel):
    """Every body, decompressed, the bytes of every other file in the store, and the daemon's log."""
    with closing(Reader.open(sentinel.store)) as ledger:
        bodies = [entry.body or b"" for entry in ledger.entries(0, ledger.size())]
    files = []
    for path in (*sentinel.store.rglob("*"), sentinel.log):
        with suppress(OSError):  # a folder, a socket, or gone since
            files.append(path.read_bytes())
    return b"\n".join([*bodies, *files]).decode(errors="replace")


def link(home, project, tree, back=None):
    """The two pointers, as `git worktree add` writes them."""
    own = f"{project}/.git/worktrees/{tree.rpartition('/')[2]}"
    home.write(f"{own}/gitdir", f"{home.path}/{back or tree}/.git\n".encode())
    home.write(f"{tree}/.git", f"gitdir: {home.path}/{own}\n".encode())
    return home.path / tree


def dashed(project):
    return re.sub("[^A-Za-z0-9]", "-", str(project))


def prompt(home, project, session, text):
    row = {"display": text, "timestamp": int(time.time() * 1000) - 10**7, "project": str(project), "sessionId": session}
    return home.append(".claude/history.jsonl", lines(row))


def codex_prompt(home, session, text, age=10_000):
    return home.append(
        ".codex/history.jsonl", lines({"session_id": session, "ts": int(time.time()) - age, "text": text})
    )


def rollout(home, project, session, text="Hello"):
    rows = lines({"type": "session_meta", "payload": {"id": session, "cwd": str(project)}}, {"type": "x", "text": text})
    return home.write(f".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-{session}.jsonl", rows)


def everything(home, project, mark):
    """Side files come before their transcripts. Returns the marks, one for each file or shared line."""
    marks, cwd, label = [], str(project), dashed(project)
    one, two, three, four = (str(uuid.uuid4()) for _ in range(4))

    def said():
        marks.append(f"{mark}-{len(marks)}-end")
        return marks[-1]

    def put(name, *rows):
        home.write(name, lines(*rows) if rows else said().encode())

    for side in (f"{one}/tool-results/a.txt", f"{one}/subagents/agent-a.meta.json", f"{one}/custom-title.json"):
        put(f".claude/projects/{label}/{side}")
    prompt(home, project, one, said())
    put(f".claude/projects/{label}/{one}.jsonl", {"type": "queue-operation", "content": said()}, {"cwd": cwd})
    put(f".claude/projects/{label}/{one}/subagents/agent-a.jsonl", {"cwd": "/tmp", "text": said()})
    put(f".claude/projects/{label}/memory/MEMORY.md")
    put(project / "CLAUDE.md")

    codex_prompt(home, one, said())
    home.append(".codex/session_index.jsonl", lines({"id": one, "thread_name": said()}))
    rollout(home, project, one, said())
    packed = zstandard.compress(lines({"type": "session_meta", "payload": {"cwd": cwd}}, {"text": said()}))
    home.write(f".codex/archived_sessions/rollout-{two}.jsonl.zst", packed)
    marks.pop()  # it is sealed compressed, so its name stands for it
    marks.append(f"rollout-{two}")
    context = [{"type": "input_text", "text": f"<environment_context>\n  <cwd>{cwd}</cwd>"}]
    put(f".codex/sessions/rollout-{three}.jsonl", {"id": three, "instructions": said()}, {"content": context})

    digest = sha256(cwd.encode()).hexdigest()
    home.write(f".gemini/tmp/{two}/.project_root", cwd.encode())
    put(f".gemini/tmp/{two}/logs.json", [{"message": said()}])
    put(f".gemini/tmp/{two}/tool-outputs/session-{one}/a.txt")
    put(f".gemini/tmp/{two}/memory/MEMORY.md")
    asked = {"id": "1", "type": "user", "content": said()}
    put(f".gemini/tmp/{two}/chats/session-1-{one[:8]}.jsonl", {"sessionId": one, "projectHash": digest}, asked)
    put(f".gemini/tmp/{digest}/chats/session-1-{two[:8]}.json", {"sessionId": two, "summary": said(), "messages": []})

    put(f".copilot/session-state/{one}/plan.md")
    home.write(f".copilot/session-state/{one}/workspace.yaml", f"cwd: {cwd}\nsummary: {said()}\n".encode())
    start = {"type": "session.start", "data": {"context": {"cwd": cwd}}}
    put(f".copilot/session-state/{one}/events.jsonl", start, {"text": said()})

    put(f".qwen/projects/{label}/subagents/{one}/agent-a.jsonl", {"cwd": cwd, "text": said()})
    put(f".qwen/projects/{label}/chats/{one}.jsonl", {"cwd": cwd, "text": said()})
    put(f".qwen/projects/{label}/memory/MEMORY.md")
    put(f".pi/agent/sessions/-{label}--/1_{one}.jsonl", {"type": "session", "cwd": cwd}, {"text": said()})
    put(f".cursor/projects/{label.strip('-')}/agent-transcripts/{one}/{one}.jsonl", {"role": "user", "text": said()})

    put(f".codex/sessions/notes-{one}.txt")
    home.write(f".codex/sessions/rollout-{four}.json", json.dumps({"a": said(), "b": {"cwd": cwd}}, indent=1).encode())
    put(f".pi/agent/sessions/-{label}--/notes-{one}.txt")
    storage = ".local/share/opencode/storage"
    put(f"{storage}/part/msg_{one}/prt_1.json", {"sessionID": f"ses_{one}", "text": said()})
    put(f"{storage}/message/ses_{one}/msg_{one}.json", {"text": said()})
    put(f"{storage}/session/{digest[:8]}/ses_{one}.json", {"directory": cwd, "title": said()})
    with closing(sqlite3.connect(home.append(".local/share/opencode/opencode.db", b""))) as db, db, home.as_owner():
        db.executescript(_TABLES)
        db.execute("INSERT INTO session VALUES (?, ?, 1)", (four, cwd))
        db.execute("INSERT INTO message VALUES (?, ?, 1, ?)", (four, four, json.dumps({"role": "user"})))
        db.execute("INSERT INTO part VALUES (?1, ?1, ?1, ?2)", (four, json.dumps({"type": "text", "text": said()})))
        db.execute("INSERT INTO novel VALUES (?, ?)", (four, said()))
        db.commit()
    with closing(sqlite3.connect(home.append(".local/share/opencode/opencode-beta.db", b""))) as db, home.as_owner():
        db.executescript(_SECOND_TABLES)
        db.execute("INSERT INTO session_v2 VALUES (?, ?, 1, ?)", (three, cwd, said()))
        db.execute("INSERT INTO session_message VALUES (?1, ?1, 1, 'user', ?2)", (three, json.dumps({"text": said()})))
        db.execute("INSERT INTO novel VALUES (?, ?)", (three, said()))
        db.execute("INSERT INTO by_folder VALUES (?, ?)", (cwd, said()))
        db.commit()
    return marks
