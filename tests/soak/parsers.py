"""Every parser, as a function of bytes and a scratch folder. Whatever escapes from one is a fault.

Where the product has a catch-all behind a parser, the function here goes beneath it.
"""

import json
import os
import sqlite3
import zipfile
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice
from types import SimpleNamespace

import msgspec
import zstandard

from sentinel import config
from sentinel.agents import cleaner_commands, framing, patches, prose, reading, transcript_paths
from sentinel.agents.base import Place, Role
from sentinel.agents.fields import try_object
from sentinel.agents.registry import AGENTS, agent_of_process, unwrap
from sentinel.agents.salvage import salvage
from sentinel.api.requests import AnyRequest
from sentinel.cli.times import parse_moment
from sentinel.detect.rules import documents
from sentinel.erasure import json_strings
from sentinel.host import fanotify, schedules
from sentinel.host.audit import netlink
from sentinel.host.audit import source as audit
from sentinel.host.audit.assembly import Assembler
from sentinel.host.audit.recorder import Recorder
from sentinel.host.ebpf.btf import Btf
from sentinel.host.ebpf.programs import HEADER
from sentinel.host.ebpf.source import Decoder
from sentinel.host.live import WallClock
from sentinel.host.logs import HostLogs
from sentinel.ledger import note
from sentinel.memory import dates, entries
from sentinel.memory.check import check_folder
from sentinel.memory.skills import commands, tokens, verification_runs
from sentinel.mirror import databases
from sentinel.mirror.opening import Unreadable
from sentinel.mirror.roots import Handling, Item, Root
from sentinel.mirror.sqlite.pages import Damaged
from sentinel.model.clock import DAY
from sentinel.model.errors import SentinelError
from sentinel.model.rules import RuleFile
from sentinel.model.runs import Base, Limits
from sentinel.model.session_steps import Ran
from sentinel.model.text import to_text
from sentinel.redaction import redactor
from sentinel.replica import batches, reports
from sentinel.shell import scripts
from sentinel.system import wire
from sentinel.verify.bundle.summary import verify_bundle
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
                whole.append(record)
    json.dumps(events)
    if agent.teaches:
        with suppress(reading.Unreadable):
            list(reading.Reader(agent).steps("session", whole))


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


def netlink_records(data, _):
    """A line is a record's type, in two bytes, and its text."""
    messages = (bytes(4) + line[:2].ljust(12, b"\0") + line[2:] for line in data.split(b"\n"))
    assembler, items = Assembler(), audit._Items()
    assembler.feed(b"\n".join(map(netlink.line_of, messages)), 0)
    recorder = Recorder(1000, (), items)
    for event in assembler.release(1000, 1e9):
        recorder.take(event)
    msgspec.json.encode(items.items)


def ebpf_records(data, _):
    records = (each.ljust(HEADER.size, b"\0") for each in data.split(MEMBER))
    msgspec.json.encode(list(Decoder(WallClock()).decode(records, 1)))


def fanotify_events(data, _):
    for _, _, subjects in fanotify.events(data):
        assert not any("\0" in name for _, _, name in subjects)


def btf(data, _):
    for symbol in ("task.pid", "task.absent", "sizeof.task"):
        with suppress(ValueError):
            Btf(data).value(symbol)


def opencode_database(data, folder):
    """The mirror reports any error of a database as its reason to skip it. What is looked for is a hang."""
    agent = AGENTS["opencode"]
    (folder / "opencode.db").write_bytes(data)
    root = Root(agent.name, "", str(folder), agent.watched, lambda _: None, agent.export, sort_rows=agent.sort_rows)
    item = Item(root, "opencode.db", Handling(None))

    def seal(name, file):
        assert "/" not in name
        sealed.append(os.pread(file.fileno(), 16384, 0))
        yield 0

    sealed, database = [], databases.Database(item, os.geteuid(), folder / "scratch", lambda: 0, live=False)
    with suppress(sqlite3.Error, ValueError, Unreadable, Damaged):
        list(database.look(seal, lambda _: None))
    for lines in sealed:
        transcript(agent, lines, folder)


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


PARSERS = {name: partial(transcript, agent) for name, agent in AGENTS.items()} | {
    "audit": host_log,
    "eslogger": host_log,
    **{
        each.__name__.replace("_", "-"): each
        for each in (
            *(frames, schedule, signed_note, bundle, bundle_members, memory_entries, memory_dates, vault, run_output),
            *(housekeeping, shell, source_text, secrets),
            *(netlink_records, ebpf_records, fanotify_events, btf, opencode_database),
            *(replica_report, replica_batch, typed_time, settings, rule_file, request),
        )
    },
}
