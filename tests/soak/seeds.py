"""Where the fuzzer starts from: what the other tests feed each parser, and the words in the parser's source."""

import ast
import gzip
import io
import json
import lzma
import plistlib
import re
import sqlite3
import struct
import zipfile
from collections import defaultdict
from contextlib import ExitStack, closing, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import msgspec
import pytest
import zstandard

from sentinel.agents.listed.formats import decoded
from sentinel.agents.registry import AGENTS
from sentinel.api import requests
from sentinel.host import fanotify
from sentinel.host.audit import netlink
from sentinel.host.ebpf.btf import Btf
from sentinel.host.ebpf.programs import HEADER, Record
from sentinel.ledger.note import Checkpoint
from sentinel.replica import batches, reports
from tests.agents import listed_homes
from tests.agents.test_opencode import Database
from tests.host import records
from tests.host.test_eslogger import FORMS, messages
from tests.program import Sentinel
from tests.recordings import more_agents, witnessed
from tests.simulator import Home
from tests.simulator import lines as json_lines
from tests.soak.parsers import FIRST_AGENTS, MEMBER, NEWER_AGENTS, SIGNER
from tests.staging import Stage

ROOT = Path(__file__).parents[2]
# The files whose string literals are inputs, or pieces of inputs.
SOURCES = {
    **{
        name: [f"sentinel/agents/**/{name.replace('-', '_')}{end}" for end in (".py", "/*.py")] for name in FIRST_AGENTS
    },
    "newer-agents": [f"sentinel/agents/{name}.py" for name in ("listed/*", "pi", "qwen_code", "copilot_cli", "tool*")],
    "databases": ["sentinel/agents/listed/[cf][ou]*.py", "sentinel/agents/opencode/*.py"],
    "reports": ["sentinel/agents/**/*report*.py", "sentinel/witness/otlp.py", "sentinel/witness/memory_client.py"],
    "agent-settings": ["sentinel/agents/connections.py", "sentinel/memory/history/settings_lines.py"],
    "accesses": ["sentinel/host/audit/*.py"],
    "commands": ["sentinel/shell/*.py", "sentinel/outcomes/programs.py", "tests/shell/*.py", "tests/detect/deeds.py"],
    "texts": ["tests/memory/check/test_*.py", "tests/detect/claims/test_claims.py", "tests/memory/skills/test_runs.py"],
    "redaction": ["tests/redaction/test_*.py", "sentinel/shell/credentials.py"],
    "housekeeping": ["sentinel/agents/*/housekeeping.py"],
    "audit": ["sentinel/host/audit/*.py"],
    "netlink-records": ["sentinel/host/audit/*.py"],
    "eslogger": ["sentinel/host/eslogger/*.py"],
    "schedule": ["sentinel/host/schedules.py", "tests/detect/cleaners/test_cleaners.py"],
    "bundle-members": ["sentinel/report/bundle/*.py"],
    "memory-entries": ["tests/memory/test_entries.py"],
    "memory-dates": ["sentinel/memory/dates.py", "tests/memory/check/test_vault.py"],
    "vault": ["tests/memory/check/test_*.py"],
    "run-output": ["tests/memory/skills/test_runs.py"],
    "shell": [
        "tests/detect/cleaners/test_intent.py",
        "tests/memory/skills/test_runs.py",
    ],
    "source-text": ["sentinel/agents/prose.py", "sentinel/agents/patches.py", "tests/agents/test_codex.py"],
    "secrets": ["tests/redaction/test_redaction.py"],
    "typed-time": ["tests/cli/test_times.py", "sentinel/cli/times.py"],
    "settings": ["tests/config/test_settings.py", "sentinel/config/*.py"],
}


def literals(name):
    trees = (ast.parse(path.read_text()) for pattern in SOURCES.get(name, ()) for path in ROOT.glob(pattern))
    found = (node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    texts = (each.encode(errors="replace") if isinstance(each, str) else each for each in found)
    return sorted({each for each in texts if isinstance(each, bytes) and each})


def seeds(scratch):
    found = _transcripts()
    found["housekeeping"] = [each for files in found.values() for each in files[::3]]
    home = Home(scratch / "home")
    agent = (stage := Stage(home)).agent()
    agent.call("ls")
    rows = json.loads(json.dumps(list(messages(stage))).replace(": 501", ": 1000"))
    found["eslogger"] = [form(rows[:6]) for form in FORMS.values()]
    events = [records.execve(1, "sh", "-c", "a b"), records.fork(2, 101), records.openat(3, ".claude/a", 0x241)]
    events += [
        records.exit_group(4),
        records.change(5, 'op=add_rule key="process" list=4 res=1'),
        records.daemon("END"),
    ]
    found["audit"] = [records.log(*events), gzip.compress(records.log(*events)), *map(records.log, events)]
    found |= _kernel_formats(records.log(*events)) | _listed_agents(scratch / "listed")
    found["databases"].append(b"opencode\n" + _database(scratch / "opencode.db"))
    found["newer-agents"] += [f"{name}\n".encode() + each for name in NEWER_AGENTS for each in found[name]]
    found |= {"reports": _reports(), "agent-settings": _agent_settings(), "accesses": _accesses()}
    found["commands"] = [
        line for path in ROOT.glob("tests/detect/rules/commands/*") for line in path.read_bytes().split(b"\n")
    ]
    text = home.session("ls").written
    forms = (text, text.decode().encode("utf-16"), gzip.compress(text), zstandard.compress(text), b'{"messages":[{}]}')
    found["frames"] = [b"\x40" + each for each in forms]
    found["other"], found["secrets"], found["redaction"] = [text], text.splitlines(), [text]
    found["schedule"] = [
        b"*/5 * * * * ~/bin/tidy -q\n@reboot sleep 1\n",
        b'[Service]\nExecStart=-"/bin/sh" "-c" "rm %h/a \\\n b"\n',
        b"cd /x || {\n exit 1\n}\n${SHELL} << 'marcinDELIMITER1'\nrm a\nmarcinDELIMITER1\n",
        b'{"hooks":{"Stop":[{"hooks":[{"command":"$CLAUDE_PROJECT_DIR/a.sh"}]}]}} // note',
        b'notify = ["sh", "-c", "true"]',
        *(plistlib.dumps({"ProgramArguments": ["rm", "a"]}, fmt=form) for form in plistlib.PlistFormat),
    ]
    signed = SIGNER.sign(str(Checkpoint("fuzz", 3, bytes(32))))
    found["signed-note"] = [signed.encode(), str(SIGNER.verifier).encode()]
    log = reports.ReportedLog(0, str(SIGNER.verifier), signed, "new store", (reports.Link(2, bytes(32), bytes(32)),))
    report = reports.Report(host="a", number=1, time="", version="1", protection="user", logs=(log,), findings={})
    found["replica-report"] = [msgspec.json.encode(report)]
    batch = batches.Batch(0, (batches.Item(1, 5, bytes(16), bytes(32), 1, bytes(16), b"a"),), signed, ())
    found["replica-batch"] = [msgspec.msgpack.encode(batch), str(batches.Span("a" * 12, "b" * 12, 0, 5)).encode()]
    found["request"] = list(map(msgspec.msgpack.encode, (requests.Verify(), requests.Probe(), requests.Identify())))
    found["rule-file"] = [path.read_bytes() for path in ROOT.glob("rules/*.yml")]
    found["source-text"] = [b"@@ -1,2 +1,2 @@\n a\n-b\n+c\n", b"*** Begin Patch\n*** Update File: a\n@@\n-b\n+c\n"]
    sentinel = Sentinel(scratch, home)
    sentinel.scan()
    sentinel.rows("export", "last", "--out", scratch / "bundle.zip")
    found["bundle"] = [(scratch / "bundle.zip").read_bytes()]
    with zipfile.ZipFile(scratch / "bundle.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    found["bundle-members"] = [b"".join(MEMBER + name.encode() + b"\n" + each for name, each in members.items())]
    assert all(found[name] for name in FIRST_AGENTS)
    return found


def _listed_agents(home):
    found = {"newer-agents": [], "databases": []}
    made = listed_homes.sessions(home, "a", "/work")
    row = {"session_id": "a", "seq": 1, "event_json": {"type": "session", "cwd": "/work"}, "event_zstd": None}
    found["databases"].append(b"openclaw\n" + json_lines({"transcript_events": row}))
    for name, path in made.items():
        head = f"{name}\n".encode()
        if not path.read_bytes().startswith(b"SQLite"):
            found["newer-agents"].append(head + path.read_bytes())
            continue
        with closing(sqlite3.connect(path)) as db:
            db.row_factory = sqlite3.Row
            tables = [table for (table,) in db.execute("SELECT name FROM sqlite_master")]
            rows = [(table, dict(row)) for table in tables for row in db.execute(f"SELECT * FROM {table}")]
            # Decoded, so that the mutator reaches into the columns that hold JSON.
            rows = [{table: {column: decoded(each) for column, each in row.items()}} for table, row in rows]
            db.executescript(
                f"PRAGMA page_size = 512; VACUUM; PRAGMA journal_mode = WAL; UPDATE {tables[0]} SET rowid = -rowid"
            )
            found["databases"] += [head + json_lines(*rows)]
            found["databases"] += [head + path.read_bytes() + MEMBER + Path(f"{path}-wal").read_bytes()]
    return found


def _reports():
    sent = [
        (each["agent"], each["reports"])
        for each in json.loads(lzma.decompress(more_agents.ARCHIVE.read_bytes())).values()
    ]
    exported = []
    for _, recording in witnessed.replayed(0):
        own = recording["reports"]
        sent.append((own[0]["agent"], [{"session_id": "a"} | each["payload"] for each in own]))
        exported += [{"conversation.id": "a"} | each["payload"] for each in own if each["channel"] == "otlp"]
    found = [f"{name}\n".encode() + json_lines(*own[at : at + 3]) for name, own in sent for at in range(0, len(own), 3)]
    for payload in exported:
        values = [
            {"key": key, "value": {"intValue" if type(each) is int else "stringValue": each}}
            for key, each in payload.items()
        ]
        body = json_lines({"resourceLogs": [{"scopeLogs": [{"logRecords": [{"attributes": values}]}]}]})
        found.append(b"otlp\nContent-Length: 9\r\n\r\n" + body)
    proposal = {
        "name": "propose",
        "arguments": {"claim": "It uses make.", "source": "a.md", "source_date": "2026-01-02"},
    }
    asked = {"initialize": {"protocolVersion": "2025-06-18"}, "tools/list": None, "tools/call": proposal}
    return [*found, b"mcp\n" + json_lines(*({"id": 1, "method": key, "params": each} for key, each in asked.items()))]


def _agent_settings():
    handler = {"type": "command", "command": "python3 /a/sentinel/client.py a 2>/dev/null || true", "timeout": 2}
    server = {"command": "npx", "args": ["-e", "A=b", "--token", "c"], "env": {"KEY": "d"}, "url": "https://a:b@c/?d"}
    documents = [
        {"hooks": {"Stop": [{"matcher": "", "hooks": [{"command": "ls"}]}]}, "mcpServers": {"a": server}},
        {"hooks": {"Stop": [{"hooks": [handler]}, handler]}, "disableAllHooks": True, "cleanupPeriodDays": 3},
        {"plugin": ["file:///a/sentinel"], "hooksConfig": {"enabled": False, "disabled": ["a"]}, "hooks": {}},
    ]
    forms = [json.dumps(each, indent=indent) for each in documents for indent in (None, 2)]
    forms += ['\ufeff{ // a\r\n "hooks": { /* b */ "Stop": [ // c\r\n] } }\r\n']
    found = [f"{name}\n{text}" for name in ("settings.json", "hooks.json", "opencode.jsonc") for text in forms]
    found += [
        'config.toml\n# a\n[otel]\nexporter = { otlp-http = { endpoint = "https://127.0.0.1:1/v1/logs" } }\n',
        "config.toml\notel.a = 1979-05-27\n[features]\nhooks = false\n[[hooks.Stop]]\n[otel.b]\n[hooks.state.a]",
        'config.toml\nnotify = ["a", "-p", "b"]\n[history]\nmax_bytes = 9\n[mcp_servers.a.env]\nB = """\nc"""\n',
        '.env\nexport A="b\nc"\nD_URL=e://f:g@h\n',
        'default.rules\nprefix_rule(pattern=["ls"])\n',
    ]
    return [each.encode() for each in found]


def _accesses():
    addresses = [b"\2\0\1\xbb\x7f\0\0\1" + bytes(8), b"\n\0\1\xbb" + bytes(14) + b"\xff\xff\x7f\0\0\1" + bytes(4)]
    events = [records.execve(1, "sh"), records.openat(2, ".ssh/id_rsa", 0), records.openat(3, "/a/b", 0x241)]
    events += [records.syscall(4, 42, extra=[("SOCKADDR", f"saddr={each.hex().upper()}")]) for each in addresses]
    events += [records.syscall(5, number, paths=[("/a", "DELETE"), ("b", "CREATE")]) for number in (82, 86, 87)]
    found = [b"audit\n" + _kernel_formats(records.log(each))["netlink-records"][0] for each in events]
    bodies = [(kind, bytes(8) + b"a\0b\0home\0") for kind in Record if Record.READ <= kind < Record.CONNECT]
    bodies += [(Record.CONNECT, each) for each in addresses]
    return [*found, *(b"ebpf\n" + HEADER.pack(1, 0, kind, 2, 1, 1000, 1) + body for kind, body in bodies)]


def _kernel_formats(log):
    numbers = {name: number.to_bytes(2, "little") for number, name in netlink._NAMES.items()}
    lines = re.findall(rb"type=(\w+) msg=(.*)", log)
    parts = {Record.EXE: b"sh\0bin\0", Record.CWD: b"u\0home\0", Record.ARGUMENTS: b"sh\0-c\0ls\0"}
    kinds = [Record.FORK, *parts, Record.EXEC, Record.EXIT]
    ring = (HEADER.pack(1, 0, kind, 2, 1, 1000, kind != Record.ARGUMENTS) + parts.get(kind, b"") for kind in kinds)
    subject = fanotify._INFO.pack(2, 32, 8) + bytes(12) + b"a.j\0"
    # An int, a structure that holds `pid`, a typedef of that, and `task`, which holds the typedef without a name.
    words = [0, 1 << 24, 4, 32, 0, 4 << 24 | 1, 4, 6, 1, 0, 0, 8 << 24, 2, 1, 4 << 24 | 1, 8, 0, 3, 32]
    types, names = struct.pack(f"={len(words)}I", *words), b"\0task\0pid\0"
    btf = struct.pack("=HBBIIIII", 0xEB9F, 1, 0, 24, 0, len(types), len(types), len(names)) + types + names
    assert Btf(btf).value("task.pid") == 4
    return {
        "netlink-records": [b"\n".join(numbers.get(name, b"\0\0") + text for name, text in lines)],
        "ebpf-records": [MEMBER.join(ring)],
        "fanotify-events": [(fanotify._EVENT.pack(56, 24, 2, -1, 5) + subject) * 2],
        "btf": [btf],
    }


def _database(path):
    """In the smallest pages, so that it fits an input."""
    with closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA page_size = 512; CREATE TABLE first (id); DROP TABLE first")
    with closing((database := Database(path)).connection):
        database.message(1, "user")
        for number in range(8):
            database.tool(f"c{number}", 1, "ls " * 30 * number)
    return path.read_bytes()


def _transcripts():
    """Runs the parsers' own tests, and keeps the files that they read."""
    files = {}

    def noting(read):
        def noted(agent, record, memory):
            if not memory or agent.name not in last:
                last[agent.name] = files.setdefault((agent.name, bytes(record)), [])
            last[agent.name].append(bytes(record))
            return read(agent, record, memory)

        return noted

    last, found = {}, defaultdict(list)
    tests = [path for name in AGENTS for path in ROOT.glob(f"tests/agents/test_{name.replace('-', '_')}.py")]
    with ExitStack() as cleanup, redirect_stdout(io.StringIO()):
        for kind, read in {type(agent): type(agent).read for agent in AGENTS.values()}.items():
            cleanup.enter_context(patch.object(kind, "read", noting(read)))
        pytest.main(["-q", *map(str, tests)])
    for (name, _), lines in files.items():
        lines = [line for line in dict.fromkeys(lines) if len(line) < 2000]
        found[name] += [b"\n".join(lines[start : start + 4]) for start in range(0, len(lines), 2)]
    return found
