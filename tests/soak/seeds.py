"""Where the fuzzer starts from: what the other tests feed each parser, and the words in the parser's source."""

import ast
import gzip
import io
import json
import plistlib
import zipfile
from collections import defaultdict
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import msgspec
import pytest
import zstandard

from sentinel.agents.registry import AGENTS
from sentinel.ledger.note import Checkpoint
from sentinel.offsite import batches, reports
from sentinel.service import requests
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
    "eslogger": ["sentinel/host/eslogger/*.py"],
    "schedule": ["sentinel/host/schedules.py", "tests/detect/test_cleaners.py"],
    "bundle-members": ["sentinel/report/bundle/*.py"],
    "memory-entries": ["tests/memory/test_entries.py"],
    "memory-dates": ["sentinel/memory/dates.py", "tests/memory/test_check_vault.py"],
    "vault": ["tests/memory/test_check_*.py"],
    "run-output": ["tests/memory/skills/test_runs.py"],
    "shell": ["tests/detect/test_intent.py", "tests/memory/skills/test_runs.py", "sentinel/agents/*/wrapper.py"],
    "source-text": ["sentinel/agents/prose.py", "sentinel/agents/work/patches.py", "tests/agents/test_codex.py"],
    "secrets": ["tests/report/test_redaction.py"],
    "typed-time": ["tests/cli/test_times.py", "sentinel/cli/times.py"],
    "settings": ["tests/test_config.py", "sentinel/config/*.py"],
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
