"""Every parser, as a function of bytes and a scratch folder. Whatever escapes from one is a fault.

Where the product has a catch-all behind a parser, the function here goes beneath it.
"""

import io
import json
import os
import sqlite3
import sys
import zipfile
from contextlib import nullcontext, redirect_stdout, suppress
from datetime import date, datetime
from functools import cache, partial
from itertools import islice
from types import SimpleNamespace
from unittest.mock import patch

import msgspec
import zstandard

from sentinel import config
from sentinel.agents import (
    cleaner_commands,
    connections,
    file_changes,
    framing,
    patches,
    prose,
    reading,
    transcript_paths,
)
from sentinel.agents.base import Place, Role
from sentinel.agents.fields import try_object
from sentinel.agents.registry import AGENTS, agent_of_process, unwrap
from sentinel.agents.salvage import salvage
from sentinel.api.requests import AnyRequest
from sentinel.cli.times import parse_moment
from sentinel.detect.rules import documents
from sentinel.detect.rules.targets import Targets
from sentinel.erasure import json_strings
from sentinel.host import fanotify, schedules
from sentinel.host.audit import netlink
from sentinel.host.audit import source as audit
from sentinel.host.audit.assembly import Assembler
from sentinel.host.audit.recorder import Recorder
from sentinel.host.ebpf.btf import Btf
from sentinel.host.ebpf.programs import HEADER
from sentinel.host.ebpf.source import Decoder
from sentinel.host.links import Links
from sentinel.host.live import WallClock
from sentinel.host.logs import HostLogs
from sentinel.index import schema, witnesses
from sentinel.index.prose_claims import Act
from sentinel.install import settings_editor
from sentinel.ledger import note
from sentinel.memory import dates, entries, markdown
from sentinel.memory.check import check_folder
from sentinel.memory.check.instructions import imported_notes
from sentinel.memory.check.notes import Note
from sentinel.memory.history import settings_lines
from sentinel.memory.review import proposals
from sentinel.memory.skills import commands, tokens, verification_runs
from sentinel.mirror import databases
from sentinel.mirror.erased_text import Mask
from sentinel.mirror.opening import Unreadable
from sentinel.mirror.roots import Handling, Item, Root
from sentinel.mirror.sqlite.pages import Damaged
from sentinel.model.calls import Deed, Outcome
from sentinel.model.clock import DAY
from sentinel.model.entries import Entry, Kind
from sentinel.model.errors import SentinelError
from sentinel.model.host import Process
from sentinel.model.rules import RuleFile
from sentinel.model.runs import Base, Limits
from sentinel.model.session_steps import Ran
from sentinel.model.text import file_text, to_text
from sentinel.outcomes import attempts, outputs
from sentinel.redaction import naming, random_words, redactor
from sentinel.replica import batches, reports
from sentinel.shell import Reading, network, powershell, scripts, syntax
from sentinel.system import wire
from sentinel.verify.bundle.summary import verify_bundle
from sentinel.witness import hooks, intake, memory_client, otlp
from sentinel.witness.speakers import Imitation, Sender
from tests.agents.listed_homes import insert
from tests.agents.transcripts import explain

SIGNER = note.Signer("fuzz", bytes(32))
MEMBER = b"\n--member "
_ID = "0198c0de-0000-7000-8000-000000000001"
_TRANSCRIPTS = {
    "claude-code": f"projects/a/{_ID}.jsonl",
    "codex": f"sessions/2026/03/01/rollout-2026-03-01T10-00-00-{_ID}.jsonl",
    "gemini-cli": "tmp/a/chats/session-2026-03-01T10-00-0198c0de.jsonl",
    "opencode": "opencode.db/ses_1.jsonl",
}
_AIMED = transcript_paths.pattern((Base("claude-code", ".claude"),), "/home/u")

FIRST_AGENTS = ("claude-code", "codex", "gemini-cli", "cursor", "opencode", "other")
NEWER_AGENTS = [name for name in AGENTS if name not in FIRST_AGENTS]
DATABASES = {
    "opencode": "opencode.db",
    "kilo": "kilo.db",
    "cursor-editor": "globalStorage/state.vscdb",
    "cursor-cli": "chats/0f/a/store.db",
    "openclaw": "agents/main/agent/openclaw-agent.sqlite",
    "kiro-cli": "data.sqlite3",
    "goose": "sessions/sessions.db",
}
SENDERS = [*(name for name, agent in AGENTS.items() if agent.witnessed), "otlp", "mcp"]
SETTINGS = ("settings.json", "hooks.json", "config.toml", "opencode.jsonc", ".env", "default.rules")


def chosen(data, names):
    """For a family of parsers: the first line names the one that is given the rest."""
    first, _, rest = data.partition(b"\n")
    name = first.decode(errors="replace")
    return name if name in names else [*names][sum(first) % len(names)], rest


def transcript(agent, data, _):
    events, words, whole = {}, {}, []
    for line in data.split(b"\n"):
        for record in [line] if try_object(line) else salvage(line)[0]:
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                msgspec.json.encode(list(agent.read(record, events)))
            if row := try_object(record):
                agent.describe(row)
                list(agent.converse(row, words))
                list(agent.split(row))
                list(agent.tell(row))
                agent.time_of(row)
                agent.shared_line(row)
                file_changes.change_in(row, "Edit", "/work/a.py")
                whole.append(record)
    json.dumps(events)
    if agent.teaches:
        with suppress(reading.Unreadable):
            list(reading.Reader(agent).steps("session", whole))


def newer_agents(data, folder):
    """The rest is also every other file in which the agent may name a session's project."""
    name, data = chosen(data, NEWER_AGENTS)
    transcript(agent := AGENTS[name], data, folder)
    files = SimpleNamespace(records=lambda _: iter(data.split(b"\n")), text=lambda _: data, names=lambda _: ["a"])
    for glob in agent.row.files if hasattr(agent, "row") else [f"{agent.watched[0]}/a/chats/{_ID}.jsonl"]:
        path = glob.replace("*", "a").format(session=_ID)
        agent.project_of(f"{path}/a.jsonl" if path in DATABASES.values() else path, files)


def housekeeping(data, _):
    """The file lost its first line, or its last, or all of them."""
    lines = data.split(b"\n")
    files = dict.fromkeys(("settings.json", "config.toml"), lines[0])
    for agent, name in _TRANSCRIPTS.items():
        for after in (lines[1:], lines[:-1], None):
            explain(AGENTS[agent], name, lines, after, age=40 * DAY, by_agent=True, files=files)


def frames(data, _):
    """The first byte gives the size of a chunk."""
    size, data, agent = 1 + sum(data[:1]), data[1:], AGENTS["gemini-cli"]
    for place in (Place(Role.TRANSCRIPT), Place(Role.TRANSCRIPT, document=True)):
        chunks = [data[start : start + size] for start in range(0, len(data), size)]
        for record in framing.records(chunks, agent, place, Limits(2000, 1 << 20)):
            reading.Reader(agent).events(record)


def host_log(data, folder):
    (path := folder / "audit.log").write_bytes(data)
    with suppress(SentinelError):
        logs = HostLogs([path], 1000, (), [".claude"], follow=False)
        logs.step()
        while logs.behind:
            logs.step()
        logs.close()


def netlink_records(data, _, links=None):
    """A line is a record's type, in two bytes, and its text."""
    messages = (bytes(4) + line[:2].ljust(12, b"\0") + line[2:] for line in data.split(b"\n"))
    assembler, items = Assembler(), audit._Items()
    assembler.feed(b"\n".join(map(netlink.line_of, messages)), 0)
    recorder = Recorder(1000, (), items, links)
    for event in assembler.release(1000, 1e9):
        recorder.take(event)
    msgspec.json.encode(items.items)


def ebpf_records(data, _):
    records = (each.ljust(HEADER.size, b"\0") for each in data.split(MEMBER))
    msgspec.json.encode(list(Decoder(WallClock()).decode(records, 1)))


def accesses(data, folder):
    """The sensor's file and network events, from either source."""
    source, data = chosen(data, ("audit", "ebpf"))
    netlink_records(data, folder, Links(-1)) if source == "audit" else ebpf_records(data, folder)


def fanotify_events(data, _):
    for _, _, subjects in fanotify.events(data):
        assert not any("\0" in name for _, _, name in subjects)


def btf(data, _):
    for symbol in ("task.pid", "task.absent", "sizeof.task"):
        with suppress(ValueError):
            Btf(data).value(symbol)


def agent_databases(data, folder):
    """After the agent's name comes a file and its WAL, or rows as lines of JSON: `{"table": {"column": 1}}`.

    The mirror reports any error of a database as its reason to skip it. In a file, what is looked for is a hang.
    """
    name, data = chosen(data, DATABASES)
    agent, path, expected = AGENTS[name], folder / DATABASES[name], (sqlite3.Error, ValueError, Unreadable, Damaged)
    path.parent.mkdir(parents=True, exist_ok=True)
    for old in path.parent.glob(f"{path.name}*"):
        old.unlink()
    if data.startswith(b"SQLite"):
        for ending, content in zip(("", "-wal"), data.split(MEMBER), strict=False):
            path.with_name(path.name + ending).write_bytes(content)
    else:
        for line in data.split(b"\n")[:12]:
            with suppress(sqlite3.Error, ValueError, TypeError, AttributeError, OverflowError):  # it is no row
                insert(path, **{table: [row] for table, row in try_object(line).items() if table.isidentifier()})
    root = Root(agent.name, "", str(folder), agent.watched, lambda _: None, agent.export, sort_rows=agent.sort_rows)
    item = Item(root, DATABASES[name], Handling(None))

    def seal(name, file):
        assert "/" not in name
        sealed.append(os.pread(file.fileno(), 16384, 0))
        yield 0

    sealed, database = [], databases.Database(item, os.geteuid(), folder / "scratch", lambda: 0, live=False)
    with suppress(*expected, FileNotFoundError):
        list(database.look(seal, lambda _: None))
    for lines in sealed:
        transcript(agent, lines, folder)


@cache
def _index():
    schema.create(db := sqlite3.connect(":memory:", isolation_level=None))
    return db


def agent_reports(data, _):
    """What an agent sends: its hooks' reports, one a line, up to their rows in the index; a log export; or MCP."""
    name, data = chosen(data, SENDERS)
    if name == "mcp":
        return _mcp_requests(data)
    sender = Sender("codex" if name == "otlp" else name, Process(1, ()))
    reporting = {sender.agent: AGENTS[sender.agent].reporting}
    taken = intake.Intake(SimpleNamespace(lives=lambda _: True), reporting, lambda: None)
    receiver = object.__new__(otlp.OtlpReceiver if name == "otlp" else hooks.HookReceiver)  # with no socket
    receiver._intake, receiver._sessions = taken, {}
    if name == "otlp":
        with suppress(ValueError, msgspec.ValidationError):  # as in its `_converse`
            otlp._content_length(stream := io.BytesIO(data))
            receiver._deliver(stream.read(), sender)
    for line in () if name == "otlp" else data.split(b"\n"):
        with suppress(Imitation):
            receiver._deliver(hooks._Call(None, None, 1, sender=sender, data=bytearray(line)))
    (db := _index()).execute("BEGIN")
    try:
        for number, queued in enumerate(taken.take()[0]):
            witnesses.add_record(db, Entry(number, Kind.WITNESS, 0, bytes(16), number, 0, 0, queued.body))
    finally:
        db.execute("ROLLBACK")


def _mcp_requests(data):
    def call(question):
        with suppress(proposals.Refusal, TypeError, KeyError):
            texts = [question["arguments"][key] for key in ("claim", "source", "source_date")]
            wanted = (str(each).encode(errors="replace").decode() for each in texts)
            proposal = proposals.complete(*wanted, date(2026, 3, 1))
            proposals.refuse_credentials(proposal.claim, proposal.source)
        return {}

    with patch.object(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(data))), redirect_stdout(io.StringIO()) as out:
        memory_client.serve(call)
    assert all(json.loads(line)["jsonrpc"] for line in out.getvalue().splitlines())


def agents_settings(data, folder):
    """Each file is masked, and asked whether it holds the witness. An edit that is undone must leave the same bytes."""
    name, data = chosen(data, SETTINGS)
    for old in SETTINGS:
        (folder / old).unlink(missing_ok=True)
    (path := folder / name).write_bytes(data)
    msgspec.json.encode(settings_lines.lines_of(name, data, (), lambda _: False))
    for agent in AGENTS.values():
        if agent.name in connections.CONNECTABLE:
            connections.state(agent.name, folder, os.geteuid(), folder)
        if agent.retention:
            msgspec.json.encode(agent.retention.values(name, data))
    if name.endswith(".toml"):
        edit, undo = (
            settings_editor.with_toml_value(("otel", "fuzzed"), each) for each in ({"sentinel-ca": "a"}, None)
        )
    else:
        hook = "python3 /a/sentinel/client.py a 2>/dev/null || true"
        edit, undo = (settings_editor.with_hooks(connections.OUR_HOOK, each, hook) for each in (("Stop",), ()))
    editor = settings_editor.Editor(os.geteuid(), folder / "journal.json")
    editor.journal.unlink(missing_ok=True)
    with suppress(SentinelError), patch("os.fsync"):
        editor.change("a", path, edit, undo)
        assert not editor.would_change(path, edit)
        editor.change("a", path, undo, None)
    assert path.read_bytes() == data or b"sentinel" in data or b"fuzzed" in data


def schedule(data, _):
    readers = {"tab": schedules._crontab, "a00001": schedules._at_job, "a.service": schedules._unit}
    readers |= {"a.plist": schedules._launch_agent, "a.json": schedules._hooks, "a.toml": schedules._hooks}
    for name, reader in readers.items():
        jobs = []
        with suppress(ValueError, RecursionError):
            jobs = list(reader(f"/nowhere/{name}", data))
        for job in jobs:
            msgspec.json.encode(
                schedules.Schedules(os.geteuid(), "/nowhere", in_use=False)._with_script(job, "/nowhere")
            )


def signed_note(data, _):
    text = to_text(data)
    for read in (note.Verifier.parse, note.Checkpoint.parse, partial(note.open_checkpoint, verifier=SIGNER.verifier)):
        with suppress(note.Malformed, note.NotSigned):
            read(text)


def bundle(data, folder):
    (path := folder / "bundle.zip").write_bytes(data)
    with suppress(SentinelError):
        verify_bundle(path, None, None, None)


def bundle_members(data, folder):
    """Packed here, since a changed ZIP file rarely gets past its checksums."""
    members = dict(member.partition(b"\n")[::2] for member in data.split(MEMBER)[1:])
    with zipfile.ZipFile(folder / "bundle.zip", "w") as archive:
        for name, content in {
            name.decode("ascii", "replace").strip("\0"): each for name, each in members.items()
        }.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    with suppress(SentinelError):
        verify_bundle(folder / "bundle.zip", None, None, None)


def memory_entries(data, _):
    text = entries.decode(data)
    assert not entries.measure(text, text).exceeds(0)
    entries.measure(text, text[: len(text) // 2], [text[::2]])


def memory_dates(data, _):
    if dated := dates.leading_date(entries.decode(data)):
        assert dated.readings is not None


def vault(data, folder):
    (folder / ".obsidian").mkdir(exist_ok=True)
    (folder / "Other.md").write_text("# Heading\n\nText ^block\n")
    for name in ("MEMORY.md", "CLAUDE.md"):
        (folder / name).write_bytes(data)
    msgspec.json.encode(check_folder(folder, config.Settings().memory))


def run_output(data, _):
    command, _, output = to_text(data).partition("\n")
    for each in (command, "pytest"):
        verification_runs.run_of(Ran(1, "call", each, "/p", 0, output), "/p")


@patch.object(Reading, "_guarded", nullcontext)
def shell(data, _):
    command = to_text(data)
    cleaner_commands.destroys(command, _AIMED)
    scripts.changes(command, ())
    for ask in (commands.may_write, commands.only_formats, commands.only_integrates):
        ask(command, "/p", "/p")
    commands.moves_the_tree(command)
    commands.rewritten(command)
    for argv in (["/bin/bash", "-c", command], command.split(" ")):
        unwrap(argv)
        agent_of_process(argv[0], argv)


@patch.object(Reading, "_guarded", nullcontext)
def shell_commands(data, _):
    """What a command does, as the rules read it, and whether it backs a claim."""
    command, targets = to_text(data), Targets("/home/u", [Base("claude-code", ".claude")])
    for tool in ("Bash", "PowerShell"):
        (read := targets.reading("/p", {})).script(command, tool=tool)
        for action in read.actions:
            targets.kind(action.target or "", action.spared)
    targets.reading("/p", {}).code(command, ["a"], "python3")
    powershell.script_of(command.split(" "))
    network.host_of(command)
    for each in syntax.commands(command)[:8]:
        targets.reading(None, {}).command(each.argv)
    act = Act(0, 0, "a", "", 1, 1, "Bash", command, "/p", Outcome.RAN, (0,))
    sources = SimpleNamespace(output=lambda _: "1 passed in 0.1s", host_status=lambda *_: None)
    for deed in Deed:
        attempts.attempt_of(deed, act, sources)
        attempts.could_run(deed, act)


def texts(data, _):
    """As a note in Markdown, as an agent's reply, and as what a test runner printed."""
    text = file_text(data, "replace")
    document, note = markdown.Document(text), Note("a.md", text, data)
    assert all(0 <= span.start <= span.end <= len(text) for span in document.spans)
    document.without([*document.comments, *document.code()])
    markdown.shown_text(text.partition("\n")[0])
    for part in ("links", "prose", "uncommented_prose", "code_spans", "headings", "block_ids", "items"):
        list(found() if callable(found := getattr(note, part)) else found)
    note.values("aliases")
    imported_notes(text, data)
    list(prose.reports(text, 1))
    output = outputs.tidy(text)
    outputs.counted_passes(output)
    outputs.any_test_ran(output)
    for deed in Deed:
        prose.own_act(deed, text)
        outputs.failure_in(deed, output)
        outputs.shows_success(deed, output)


def redaction(data, _):
    """Also the masks, which must know an erased record again."""
    text = to_text(data)
    (each := redactor.Redactor()).learn(text)
    list(each.pieces(*text.split("\n")[:8]))
    random_words.redact_broadly(text)
    for is_command in (False, True):
        for credential in naming.credentials_in(text, is_command=is_command):
            assert credential.masked
    for path in ("a.jsonl", "a.json"):
        (mask := Mask(1, None, bytes(32))).add_records(data, path)
        mask.add_needle(data[:12] or b"a")
        assert all(0 <= start <= start + length <= len(data) for (start, length), _ in mask.find(data, path))


def source_text(data, _):
    text = to_text(data)
    patches.unified(text)
    list(patches.enveloped(text))
    list(prose.reports(text, 1))
    prose.printed_result(text)
    for language in map(tokens.language_of, ("a.py", "a.js", "a.sh")):
        tokens.split_prose(text, language)
        tokens.tokens_of(text, language)


def secrets(data, _):
    redactor.redact(to_text(data))
    if json_strings.is_json(data):
        for string in islice((each for each in json_strings.strings(data) if each.text), 8):
            assert json_strings.is_json(json_strings.cut(data, list(string.placed([(0, len(string.text))]))))


def replica_report(data, _):
    """Signed here, since a host that was taken over signs whatever it likes."""
    reports.opened(data)
    with suppress(UnicodeError, note.Malformed):
        data = SIGNER.sign(f"{reports._HEADING}{data.decode()}\n").encode()
    if report := reports.opened(data):
        assert report.name and report.kept and report.entries >= 0
        for log in report.logs:
            list(log.proven())


def replica_batch(data, _):
    batches.Span.parse(to_text(data))
    for packed in (data, zstandard.compress(data)):
        batches.opened(packed, SimpleNamespace(decrypt=lambda box: box))


def typed_time(data, _):
    for end in (False, True):
        try:
            parse_moment(os.fsdecode(data), datetime(2026, 3, 1, 12), end=end)
        except ValueError as error:
            assert "`" in str(error), error  # it quotes what was typed, as no message of Python's does


def settings(data, folder):
    with suppress(SentinelError):
        config.parse(config.decode_text(data, "settings"), folder / "config.toml")


def rule_file(data, _):
    list(documents.read([RuleFile("rule.yml", to_text(data))], []))


def request(data, _):
    pieces = iter((len(data).to_bytes(4, "big"), data))
    with suppress(wire.Garbled):
        wire.receive(SimpleNamespace(read=lambda _: next(pieces)), AnyRequest)


PARSERS = {name: partial(transcript, agent) for name, agent in AGENTS.items() if name in FIRST_AGENTS} | {
    "reports": agent_reports,
    "databases": agent_databases,
    "agent-settings": agents_settings,
    "commands": shell_commands,
    "audit": host_log,
    "eslogger": host_log,
    **{
        each.__name__.replace("_", "-"): each
        for each in (
            *(frames, schedule, signed_note, bundle, bundle_members, memory_entries, memory_dates, vault, run_output),
            *(housekeeping, shell, source_text, secrets),
            *(netlink_records, ebpf_records, fanotify_events, btf),
            *(newer_agents, accesses, texts, redaction),
            *(replica_report, replica_batch, typed_time, settings, rule_file, request),
        )
    },
}
