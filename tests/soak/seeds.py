"""Where the fuzzer starts from: what the other tests feed each parser, and the words in the parser's source."""

import ast
import gzip
import io
import json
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

from sentinel.agents.registry import AGENTS
from sentinel.api import requests
from sentinel.host import fanotify
from sentinel.host.audit import netlink
from sentinel.host.ebpf.btf import Btf
from sentinel.host.ebpf.programs import HEADER, Record
from sentinel.ledger.note import Checkpoint
from sentinel.replica import batches, reports
from tests.agents.test_opencode import Database
from tests.host import records
from tests.host.test_eslogger import FORMS, messages
from tests.program import Sentinel
from tests.simulator import Home
from tests.soak.parsers import MEMBER, SIGNER
from tests.staging import Stage

ROOT = Path(__file__).parents[2]
# The files whose string literals are inputs, or pieces of inputs.
SOURCES = {
    **{name: [f"sentinel/agents/**/{name.replace('-', '_')}{end}" for end in (".py", "/*.py")] for name in AGENTS},
    "housekeeping": ["sentinel/agents/*/housekeeping.py"],
    "audit": ["sentinel/host/audit/*.py"],
    "netlink-records": ["sentinel/host/audit/*.py"],
    "eslogger": ["sentinel/host/eslogger/*.py"],
    "schedule": ["sentinel/host/schedules.py", "tests/detect/test_cleaners.py"],
    "bundle-members": ["sentinel/report/bundle/*.py"],
    "memory-entries": ["tests/memory/test_entries.py"],
    "memory-dates": ["sentinel/memory/dates.py", "tests/memory/test_check_vault.py"],
    "vault": ["tests/memory/test_check_*.py"],
    "run-output": ["tests/memory/skills/test_runs.py"],
    "shell": ["tests/detect/test_intent.py", "tests/memory/skills/test_runs.py", "sentinel/agents/*/wrapper.py"],
    "source-text": ["sentinel/agents/prose.py", "sentinel/agents/work/patches.py", "tests/agents/test_codex.py"],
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
    found |= _kernel_formats(records.log(*events)) | {"opencode-database": [_database(scratch / "opencode.db")]}
    text = home.session("ls").written
    forms = (text, text.decode().encode("utf-16"), gzip.compress(text), zstandard.compress(text), b'{"messages":[{}]}')
    found["frames"] = [b"\x40" + each for each in forms]
    found["other"], found["secrets"] = [text], text.splitlines()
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
    assert all(found[name] for name in AGENTS)
    return found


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
