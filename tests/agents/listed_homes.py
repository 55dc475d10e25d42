"""One session of each agent in the table, as its writer shapes it, among files that must not be sealed."""

import json
import os
import sqlite3
from contextlib import closing
from hashlib import sha256

from tests.agents.transcripts import jsonl

SECRET = "never-to-be-sealed"
CODE, CURSOR = ".config/Code/User", "Library/Application Support/Cursor/User"
STAMP, MILLISECONDS = "2026-03-01T10:00:00Z", 1772359200000


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def insert(path, **tables):
    """Each table is a list of rows, as dicts."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db, db:
        for table, rows in tables.items():
            db.execute(f"CREATE TABLE IF NOT EXISTS {table} ({', '.join(rows[0])})")
            for row in rows:
                values = [json.dumps(each) if isinstance(each, dict | list) else each for each in row.values()]
                db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", values)
    return path


def antigravity(text, cwd, spell=str):
    step = {"source": "MODEL", "status": "DONE", "created_at": STAMP}
    calls = [
        {"name": "run_command", "args": {"CommandLine": spell('echo "a"'), "Cwd": spell(cwd)}},
        {"name": "write_to_file", "args": {"TargetFile": spell(f"{cwd}/a.py")}},
    ]
    rows = [
        {"source": "USER_EXPLICIT", "type": "USER_INPUT", "content": f"<USER_REQUEST>\n{text}\n</USER_REQUEST>"},
        {"type": "PLANNER_RESPONSE", "thinking": "Let me see.", "tool_calls": calls},
        {"type": "RUN_COMMAND", "content": "The command failed with exit code: 2\nOutput:\na"},
        {"type": "CODE_ACTION", "content": "Created file"},
        {"type": "PLANNER_RESPONSE", "content": "Done."},
    ]
    return [step | row | {"step_index": number} for number, row in enumerate(rows)]


def invocation(identity, command, confirmed, **data):
    data = {"kind": "terminal", "commandLine": {"original": command}, **data}
    part = {"kind": "toolInvocationSerialized", "toolId": "run_in_terminal", "toolCallId": identity}
    return part | {"isComplete": True, "isConfirmed": confirmed, "toolSpecificData": data}


def chat_request(text):
    ran = invocation("t1", "make", {"type": 4}, terminalCommandState={"exitCode": 2})
    response = [{"value": "Building."}, ran, invocation("t2", "make clean", {"type": 0})]
    return {"requestId": "r1", "timestamp": MILLISECONDS, "message": {"text": text}, "response": response}


def chat_log(text):
    request = chat_request(text)
    waiting = [request["response"][0], invocation("t1", "make", None)]
    return [
        {"kind": 0, "v": {"version": 3, "requests": []}},
        {"kind": 2, "k": ["requests"], "v": [request | {"response": waiting}]},
        {"kind": 1, "k": ["customTitle"], "v": "A build"},
        {"kind": 2, "k": ["requests", 0, "response"], "i": 0, "v": request["response"]},
    ]


def task(text, cwd):
    def message(role, *blocks):
        content = [{"type": "text", "text": each} if isinstance(each, str) else each for each in blocks]
        return {"role": role, "content": content, "ts": MILLISECONDS}

    details = f"<environment_details>\n# Current Working Directory ({cwd}) Files\na.py\n</environment_details>"
    native = {"type": "tool_use", "id": "toolu_1", "name": "execute_command", "input": {"command": "make"}}
    ended = f"Command executed in terminal within working directory '{cwd}'. Exit code: 2\nOutput:\nno rule"
    return [
        message("user", f"<task>\n{text}\n</task>", details),
        message("assistant", "First this.\n<execute_command>\n<command>rm -r build</command>\n</execute_command>"),
        message("user", "[execute_command for 'rm -r build'] Result:", "The user denied this operation."),
        message("assistant", native),
        message("user", {"type": "tool_result", "tool_use_id": "toolu_1", "content": ended}),
    ]


def bubbles(text):
    tool = {"name": "run_terminal_cmd", "toolCallId": "c1", "status": "completed", "rawArgs": '{"command": "make"}'}
    return [
        {"bubbleId": "z", "type": 1, "text": text, "createdAt": STAMP},
        {"bubbleId": "a", "type": 2, "toolFormerData": tool | {"result": '{"exitCode": 2}'}, "createdAt": STAMP},
    ]


def cursor_editor(home, session, text, cwd):
    composer = {"workspaceIdentifier": {"id": "w", "uri": {"fsPath": cwd}}, "blobEncryptionKey": SECRET}
    composer["fullConversationHeadersOnly"] = [{"bubbleId": each["bubbleId"]} for each in bubbles(text)]
    rows = {f"bubbleId:{session}:{each['bubbleId']}": each for each in bubbles(text)}
    rows |= {f"composerData:{session}": composer, f"checkpointId:{session}:1": SECRET, "composerData:draft": None}
    return insert(
        home / CURSOR / "globalStorage/state.vscdb",
        cursorDiskKV=[{"key": key, "value": value} for key, value in rows.items()],
        ItemTable=[{"key": "cursorAuth/accessToken", "value": SECRET}],
    )


def cli_messages(text):
    call = {"toolCallId": "c1", "toolName": "Shell"}
    return [
        {"role": "user", "content": [{"type": "text", "text": f"<user_query>\n{text}\n</user_query>"}]},
        {"role": "assistant", "content": [call | {"type": "tool-call", "args": {"command": "make"}}]},
        {"role": "tool", "content": [call | {"type": "tool-result", "result": "Exit code: 2\n\nno rule"}]},
    ]


def cursor_cli(home, session, text, cwd):
    blobs = [json.dumps(each).encode() for each in cli_messages(text)]
    blobs.append(b"".join(b"\x0a\x20" + sha256(each).digest() for each in blobs))
    meta = json.dumps({"latestRootBlobId": sha256(blobs[-1]).hexdigest(), "blobEncryptionKey": SECRET})
    write(home / f".cursor/chats/0f/{session}/meta.json", {"cwd": cwd})
    return insert(
        home / f".cursor/chats/0f/{session}/store.db",
        blobs=[{"id": sha256(each).hexdigest(), "data": each} for each in reversed(blobs)],
        meta=[{"key": "0", "value": meta.encode().hex()}],
    )


def sessions(home, mark, cwd):
    """Each session is `<mark>-<agent>`, and says `words of <mark>-<agent>`. Returns each agent's file."""
    made = {}

    def add(agent, name, content, beside=()):
        session = f"{mark}-{agent}"
        for other, value in dict(beside).items():
            write(home / other.format(session), value)
        value = content(f"words of {session}")
        made[agent] = write(home / name.format(session), jsonl(value) if name.endswith(".jsonl") else value)

    def said(text):
        return [{"role": "user", "content": text}]

    def headed(text):
        return [{"type": "session", "cwd": cwd}, {"type": "message", "message": said(text)[0]}]

    logs, storage = ".gemini/antigravity-cli/brain/{}/.system_generated/logs", f"{CODE}/workspaceStorage/{mark}"
    short = jsonl(antigravity(f"words of {mark}-antigravity", cwd, json.dumps))
    add(
        "antigravity",
        f"{logs}/transcript_full.jsonl",
        lambda text: antigravity(text, cwd),
        {f"{logs}/transcript.jsonl": short},
    )
    window = {f"{storage}/workspace.json": {"folder": f"file://{cwd}"}, f"{storage}/state.vscdb": SECRET}
    add("copilot-chat", f"{storage}/chatSessions/{{}}.jsonl", chat_log, window)
    for agent, folder in (
        ("cline", f"{CURSOR}/globalStorage/saoudrizwan.claude-dev"),
        ("roo-code", ".vscode-server/data/User/globalStorage/rooveterinaryinc.roo-cline"),
        ("kilo-code", ".config/VSCodium/User/globalStorage/kilocode.kilo-code"),
    ):
        rest = {f"{folder}/settings/mcp_settings.json": SECRET, f"{folder}/tasks/{{}}/checkpoints/a.json": SECRET}
        add(agent, f"{folder}/tasks/{{}}/api_conversation_history.json", lambda text: task(text, cwd), rest)
    claw = ".openclaw/agents/main"
    add("openclaw", f"{claw}/sessions/{{}}.jsonl", headed, {f"{claw}/agent/auth-profiles.json": SECRET})
    add("droid", ".factory/sessions/-work/{}.jsonl", headed, {".factory/auth.json": SECRET})
    add("iflow", ".iflow/projects/-work/session-{}.jsonl", headed, {".iflow/oauth_creds.json": SECRET})
    viewed = {"type": "view_file", "view_file": {"path": f"{cwd}/a.py"}}
    add("windsurf", ".windsurf/transcripts/{}.jsonl", lambda text: [{"user_input": {"user_response": text}}, viewed])
    kimi, grok = ".kimi-code/sessions/wd_1/{}", ".grok/sessions/w/{}"
    add("kimi-code", f"{kimi}/agents/main/wire.jsonl", said, {f"{kimi}/state.json": {"workDir": cwd}})
    add("grok-build", f"{grok}/updates.jsonl", said, {f"{grok}/summary.json": {"info": {"cwd": cwd}}})
    cowork = "Library/Application Support/Claude/local-agent-mode-sessions/a/b/{}"
    rest = {f"{cowork}.json": {"userSelectedFolders": ["/srv/docs", cwd]}, f"{cowork}/.audit-key": SECRET}
    add("claude-cowork", f"{cowork}/audit.jsonl", said, rest)
    trees = {"initial": {"trees": [{"displayName": "w", "uri": f"file://{cwd}"}]}}
    add("amp", ".local/share/amp/threads/{}.json", lambda text: {"messages": said(text), "env": trees})
    write(home / ".continue/sessions/sessions.json", [{"workspaceDirectory": "/srv/open"}, {"title": SECRET}])
    add("continue", ".continue/sessions/{}.json", lambda text: {"workspaceDirectory": cwd, "history": headed(text)[1:]})
    vibe = ".vibe/logs/session/{}"
    add("mistral-vibe", f"{vibe}/messages.jsonl", said, {f"{vibe}/meta.json": {"working_directory": cwd, "a": SECRET}})

    for agent, make in (("cursor-editor", cursor_editor), ("cursor-cli", cursor_cli)):
        made[agent] = make(home, f"{mark}-{agent}", f"words of {mark}-{agent}", cwd)
    session = f"{mark}-goose"
    blocks = [{"type": "text", "text": f"words of {session}"}]
    made["goose"] = insert(
        home / ".local/share/goose/sessions/sessions.db",
        sessions=[{"id": session, "working_dir": cwd, "extension_data": SECRET}],
        messages=[{"id": 1, "session_id": session, "role": "user", "content_json": blocks}],
    )
    session = f"{mark}-kiro-cli"
    made["kiro-cli"] = insert(
        home / ".local/share/kiro-cli/data.sqlite3",
        conversations_v2=[{"key": cwd, "conversation_id": session, "value": {"history": [f"words of {session}"]}}],
        auth_kv=[{"key": "token", "value": SECRET}],
    )
    session, ids = f"{mark}-kilo", {"session_id": f"{mark}-kilo", "time_created": MILLISECONDS}
    made["kilo"] = insert(
        home / ".local/share/kilo/kilo.db",
        session=[{"id": session, "directory": cwd}],
        message=[{"id": mark, **ids, "data": {"role": "user"}}],
        part=[{"id": mark, "message_id": mark, **ids, "data": {"type": "text", "text": f"words of {session}"}}],
        account=[{"id": mark, "access_token": SECRET}],
    )
    return made


def give_away(home):
    for path in home.path.rglob("*"):
        os.lchown(path, home.owner, -1)
