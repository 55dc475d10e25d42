"""Turns calls and host events into the events that docs/rules-reference.md describes."""

from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec.structs import replace

from sentinel.agents.file_changes import Change, FileChanges, change_in
from sentinel.agents.registry import agent_of_process, unwrap
from sentinel.detect.rules.commands import Commands, Sifted, events_of
from sentinel.detect.rules.links import Links
from sentinel.detect.rules.origins import Origins, Provenance
from sentinel.detect.rules.prefilter import Action, Prefilter
from sentinel.detect.rules.sifting_pool import worth_reading
from sentinel.detect.rules.sql_runner import Seen
from sentinel.detect.rules.targets import Targets, kind_of_host
from sentinel.index.host import key_of
from sentinel.index.record import Record
from sentinel.index.rule_inputs import Called, Stretch
from sentinel.model.clock import HOUR, MINUTE, rfc3339
from sentinel.model.host import Access, Exec, Touch
from sentinel.model.rules import Event
from sentinel.model.sensitive_paths import is_own
from sentinel.shell.wrappers import INTERPRETER, SHELL, plain_command

_COMMON = "Category Time Source Origin Agent Session Call CommandLine CurrentDirectory Cut"
_PROCESS = f"{_COMMON} Image ProcessId ParentProcessId ParentImage ParentCommandLine CallProcessId"
_ASKED = f"{_PROCESS} Tool Program Arguments Effect Target TargetKind"
FIELDS = {
    "tool_call": f"{_COMMON} Tool".split(),
    "process_creation": _PROCESS.split(),
    "file_event": f"{_PROCESS} Effect Target TargetKind TargetFilename".split(),
    "file_access": f"{_ASKED} FileName TargetFilename Value".split(),
    "network_connection": f"{_ASKED} DestinationHostname DestinationIp DestinationPort Initiated".split(),
    "action": f"{_ASKED} Variable Value Removed".split(),
}
_EFFECTS = {"unlink": "delete", "rename": "move", "truncate": "overwrite", "write": "edit"}
_ACCESSES = {
    "read": ("file_access", "open"),
    "write": ("file_event", "edit"),
    "delete": ("file_event", "delete"),
    "connect": ("network_connection", "connect"),
}
_BY_LIBRARY = {True: "library", False: "no-library", None: None}
_MAX_LINE = 256 << 10


class Events:
    def __init__(self, record: Record, own: Iterable[str], links: Links) -> None:
        started = record.started
        self._record, self._links = record, links
        self._records: dict[int, FileChanges] = {}  # of calls with paths, by file and id
        self._activity, self._origins = record.activity, Origins(record)
        self._targets = Targets(started.home, started.bases, own) if started else Targets()

    def during(self, stretch: Stretch, sieve: Prefilter) -> Iterator[Seen]:
        """Yields the events in a stretch of the ledger, skipping those that no rule can match."""
        commands, categories = Commands(self._targets, sieve, self._change), sieve.categories
        if sieve.reads_commands:
            self._links.update(self._activity, self._targets)
        if "tool_call" in categories or sieve.reads_commands:
            calls = chain(self._activity.calls(stretch), self._activity.unrecorded_calls(stretch))
            asked = ((call, self._links.before(call.time, call.number)) for call in calls)
            for call, links in worth_reading(asked, commands, self._targets, sieve):
                yield from commands.of_call(call, links)
        if stretch.session is None:
            yield from self._of_host(stretch, stretch, commands, sieve)
        elif stretch.start < stretch.end:
            # Programs are too many to read again for a whole session. Its calls show most of what they were asked.
            first, last = self._activity.times_of(stretch.session)
            whole, recent = (replace(stretch, earliest=time - MINUTE) for time in (first, max(first, last - HOUR)))
            found = self._of_host(
                replace(whole, latest=last + HOUR), replace(recent, latest=last + HOUR), commands, sieve
            )
            yield from (seen for seen in found if seen.event.session == stretch.session)

    def _of_host(self, stretch: Stretch, of_programs: Stretch, commands: Commands, sieve: Prefilter) -> Iterator[Seen]:
        categories = sieve.categories
        if "process_creation" in categories or sieve.reads_commands:
            for entry, position, seen in self._activity.host_events(of_programs, "exec"):
                assert isinstance(seen, Exec)
                yield from self._of_exec(entry, position, seen, commands, sieve)
        if categories.intersection(category for category, _ in _ACCESSES.values()):
            for entry, position, seen in self._activity.host_events(stretch, "access"):
                assert isinstance(seen, Access)
                yield from self._of_access(entry, position, seen, sieve)
        if "file_event" in categories:
            for entry, position, seen in self._activity.host_events(stretch, "touch"):
                assert isinstance(seen, Touch)
                came, own, parent = self._origins.trace(seen.pid, seen.time)
                for event in self._of_touch(seen, came, own, parent):
                    yield Seen(event, entry, position, seen.time, _subject(seen, came, own))

    def _change(self, call: Called, path: str) -> Change:
        """Returns what a file tool changed, from the sealed transcript or report. The index has only its paths."""
        if call.reported:
            report = self._record.witnesses.report(call.entry)
            return change_in(report and report.payload, call.tool, path)
        if call.file not in self._records:
            file = self._record.file(call.file)
            self._records = {call.file: FileChanges(file.agent, self._record.lines(file, file.last))}
        return self._records[call.file].of(call.id, call.tool, path)

    def _of_exec(self, entry: int, position: int, seen: Exec, commands: Commands, sieve: Prefilter) -> Iterator[Seen]:
        command = sifted = None
        links, categories = self._links.before(seen.time), sieve.categories
        if sieve.reads_commands:
            command = wrapped[1] if (wrapped := unwrap(seen.argv)) else plain_command(seen.argv)
            sifted = commands.read(seen.cwd, command, links, seen.argv if command is None else (), cut=seen.cut)
        if not sifted and "process_creation" not in categories:
            return
        came, _, parent = self._origins.trace(seen.pid, seen.time)
        event = _of_process(seen, came, seen, parent)
        if sifted and came.command and came.command != command:  # one deed is one event, so that it counts once
            told = commands.read(came.cwd, came.command, links)
            new = [each for each in sifted.actions if not told or not any(_covers(own, each) for own in told.actions)]
            sifted = Sifted(new, sifted.cut)
        events = [event] if "process_creation" in categories else []
        if command is None:
            events += events_of(event, sifted)
        elif not (came.call and command == came.command):  # which the call's own actions cover
            events += events_of(replace(event, command_line=command[:_MAX_LINE]), sifted)
        # A loop starts a new process for each strike, so the one that lasts is the parent.
        yield from (Seen(each, entry, position, seen.time, _subject(seen, came, parent)) for each in events)

    def _of_access(self, entry: int, position: int, seen: Access, sieve: Prefilter) -> Iterator[Seen]:
        if seen.action == "incomplete":
            return
        category, effect = _ACCESSES[seen.action]
        is_host = seen.action == "connect"
        target = seen.address if is_host else self._targets.resolve(seen.alias or seen.target, None)
        kind = kind_of_host(target) if is_host else None if seen.files else self._targets.kind(target)
        if not sieve.passes(Action(effect, target_kind=kind), False, category):
            return
        came, own, parent = self._origins.trace(seen.pid, seen.time)
        if own and agent_of_process(own.exe, own.argv):  # one that a call started has a login of its own
            came = Provenance("agent", came.agent, came.process, came.session, came.call)
        event = replace(_of_process(seen, came, own, parent), category=category, effect=effect)
        event = replace(event, target=target, target_kind=kind)
        if is_host:
            event = replace(event, destination_ip=seen.target, destination_port=seen.port, initiated="true")
        elif seen.action == "read":
            value = "own" if is_own(target, [seen.exe, *_names(own)]) else _BY_LIBRARY[seen.library]
            event = replace(event, target_filename=seen.target, file_name=seen.target, value=value)
        else:
            event = replace(event, target_filename=seen.target)
        yield Seen(event, entry, position, seen.time, _subject(seen, came, parent))

    def _of_touch(self, seen: Touch, came: Provenance, own: Exec | None, parent: Exec | None) -> Iterator[Event]:
        if own and agent_of_process(own.exe, own.argv):  # one that a call started keeps a transcript too
            came = Provenance("agent", came.agent, came.process, came.session, came.call)
        event = replace(_of_process(seen, came, own, parent), category="file_event")
        for effect, path in ((_EFFECTS[seen.action], seen.path), ("overwrite", seen.destination)):
            if path:
                target = self._targets.resolve(path, None)
                kind = self._targets.kind(target)
                yield replace(event, effect=effect, target=target, target_kind=kind, target_filename=path)


def _covers(written: Action, started: Action) -> bool:
    """Whether a program's action is one that its call's text showed, before the shell expanded it."""
    ignored = {"arguments": None, "target": None} | ({} if written.effect in ("set", "permit") else {"value": None})
    outline = written._replace(**ignored) == started._replace(**ignored)  # type: ignore[arg-type]
    expands = any(mark in f"{written.arguments}{written.target}" for mark in "*?$~`") or written.target_kind
    return outline and bool(expands or written.arguments == started.arguments)


def _subject(seen: Exec | Touch | Access, came: Provenance, lasting: Exec | None) -> str:
    if came.session:
        return f"{came.agent}:{came.session}"
    return came.process or (key_of(lasting) if lasting else str(seen.ppid))


def _of_process(seen: Exec | Touch | Access, came: Provenance, own: Exec | None, parent: Exec | None) -> Event:
    return Event(
        "process_creation",
        rfc3339(seen.time),
        "host",
        came.origin,
        came.agent,
        came.session,
        came.call,
        command_line=_line(own),
        current_directory=own.cwd if own else None,
        image=seen.exe,
        process_id=seen.pid,
        parent_process_id=seen.ppid,
        parent_image=parent.exe if parent else None,
        parent_command_line=_line(parent, 4096),
        call_process_id=came.shell,
        cut=bool(own and own.cut),
    )


def _line(process: Exec | None, limit: int = _MAX_LINE) -> str | None:
    return " ".join(process.argv)[:limit] if process else None


def _names(process: Exec | None) -> list[str]:
    """Returns the name by which the process was started and, for an interpreter, its script."""
    if not process or not process.argv:
        return []
    name = process.exe.rpartition("/")[2]
    scripts = [word for word in process.argv[1:5] if word[:1] != "-"][:1]
    return [process.argv[0], *(scripts if INTERPRETER.fullmatch(name) or SHELL.fullmatch(name) else ())]
