"""Turns calls and host events into the events that docs/rules.md describes."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from sentinel.agents.fields import plain_command
from sentinel.agents.registry import agent_of_process, unwrap
from sentinel.detect.rules.actions import Reading
from sentinel.detect.rules.origins import Origins, Provenance
from sentinel.detect.rules.targets import Targets
from sentinel.index.activity import Called, Stretch
from sentinel.index.host import key_of
from sentinel.index.record import Record
from sentinel.model.clock import rfc3339
from sentinel.model.host import Exec, Touch
from sentinel.model.rules import Event

_COMMON = "Category Time Source Origin Agent Session Call CommandLine CurrentDirectory Cut"
_PROCESS = "Image ProcessId ParentProcessId ParentImage ParentCommandLine"
FIELDS = {
    "tool_call": f"{_COMMON} Tool".split(),
    "process_creation": f"{_COMMON} {_PROCESS}".split(),
    "file_event": f"{_COMMON} {_PROCESS} Effect Target TargetKind TargetFilename".split(),
    "action": f"{_COMMON} {_PROCESS} Tool Program Arguments Effect Target TargetKind Variable Value".split(),
}
_EFFECTS = {"unlink": "delete", "rename": "move", "truncate": "overwrite", "write": "edit"}
_MAX_LINE = 256 << 10
_ROOM = 8 << 20  # for one command's actions, each of which repeats its line


class Seen(NamedTuple):
    event: Event
    entry: int
    place: int  # with `entry`, the call or host event that it came from
    time: int
    subject: str  # the session or process that a finding is about


class Events:
    def __init__(self, record: Record, own: Iterable[str]) -> None:
        started = record.started
        self._activity, self._origins = record.activity, Origins(record)
        self._targets = Targets(started.home, started.bases, own) if started else Targets()

    def during(self, stretch: Stretch, categories: Collection[str]) -> Iterator[Seen]:
        """Only what is asked for is worked out."""
        if "tool_call" in categories or "action" in categories:
            for call in self._activity.calls(stretch):
                yield from of_call(call, self._targets, categories)
        if "process_creation" in categories or "action" in categories:
            yield from self._of_host(stretch, "exec", categories)
        if "file_event" in categories:
            yield from self._of_host(stretch, "touch", categories)

    def _of_host(self, stretch: Stretch, what: str, categories: Collection[str]) -> Iterator[Seen]:
        for entry, position, seen in self._activity.host_events(stretch, what):
            came, own, parent = self._origins.trace(seen.pid, seen.time)
            if isinstance(seen, Exec):
                # A loop starts a new process for each strike, so the one that lasts is the parent.
                events, lasting = self._of_exec(seen, came, parent, categories), parent
            else:
                events, lasting = self._of_touch(seen, came, own, parent), own
            process = came.process or (key_of(lasting) if lasting else str(seen.ppid))
            subject = f"{came.agent}:{came.session}" if came.session else process
            yield from (Seen(event, entry, position, seen.time, subject) for event in events)

    def _of_exec(
        self, seen: Exec, came: Provenance, parent: Exec | None, categories: Collection[str]
    ) -> Iterator[Event]:
        event = _of_process(seen, came, seen, parent)
        if "process_creation" in categories:
            yield event
        if "action" in categories:
            reading, wrapped = _reading(self._targets, seen.cwd), unwrap(seen.argv)
            command = wrapped[1] if wrapped else plain_command(seen.argv)
            if command is None:
                reading.command(seen.argv)
            elif not (came.call and command == came.command):  # which the call's own actions cover
                event = replace(event, command_line=command[:_MAX_LINE])
                reading.script(command)
            yield from _actions(event, reading)

    def _of_touch(self, seen: Touch, came: Provenance, own: Exec | None, parent: Exec | None) -> Iterator[Event]:
        if own and agent_of_process(own.exe, own.argv):  # one that a call started keeps a transcript too
            came = Provenance("agent", came.agent, came.process, came.session, came.call)
        event = replace(_of_process(seen, came, own, parent), category="file_event")
        for effect, path in ((_EFFECTS[seen.action], seen.path), ("overwrite", seen.destination)):
            if path:
                target = self._targets.resolve(path, None)
                kind = self._targets.kind(target)
                yield replace(event, effect=effect, target=target, target_kind=kind, target_filename=path)


def of_call(call: Called, targets: Targets, categories: Collection[str] = FIELDS) -> Iterator[Seen]:
    event = Event(
        *("tool_call", rfc3339(call.time), "transcript", "user" if call.typed else "call"),
        *(call.agent, call.session, call.id, call.tool, call.command, call.cwd),
    )
    events = [event] if "tool_call" in categories else []
    if "action" in categories and (call.command or call.paths):
        reading = _reading(targets, call.cwd)
        if call.command:
            reading.script(call.command)
        for path in call.paths.split("\n") if call.paths else ():
            reading.aim("edit", path)
        events += _actions(event, reading)
    return (Seen(each, call.entry, call.number, call.time, f"{call.agent}:{call.session}") for each in events)


def _reading(targets: Targets, cwd: str | None) -> Reading:
    return Reading(targets, cwd and targets.resolve(cwd, None))


def _of_process(seen: Exec | Touch, came: Provenance, own: Exec | None, parent: Exec | None) -> Event:
    return Event(
        *("process_creation", rfc3339(seen.time), "host", came.origin, came.agent, came.session, came.call),
        command_line=_line(own),
        current_directory=own.cwd if own else None,
        image=seen.exe,
        process_id=seen.pid,
        parent_process_id=seen.ppid,
        parent_image=parent.exe if parent else None,
        parent_command_line=_line(parent, 4096),
        cut=bool(own and own.cut),
    )


def _line(process: Exec | None, limit: int = _MAX_LINE) -> str | None:
    return " ".join(process.argv)[:limit] if process else None


def _actions(event: Event, reading: Reading) -> Iterator[Event]:
    """Where there is no room for all, those that fall on something known go first, so padding cannot hide them."""
    actions, room = list(reading.actions), _ROOM // (len(event.command_line or "") + 1024)
    cut = event.cut or reading.cut or len(actions) > room
    if len(actions) > room:
        actions = sorted(actions, key=lambda action: action.target_kind is None)[:room]
    if cut and not actions:
        yield replace(event, category="action", effect="run", cut=True)
    yield from (replace(event, category="action", cut=cut, **action._asdict()) for action in actions)
