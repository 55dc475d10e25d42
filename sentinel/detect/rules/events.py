"""Turns calls and host events into the events that docs/rules.md describes."""

from collections.abc import Iterable, Iterator
from hashlib import blake2s
from typing import NamedTuple

from msgspec.json import encode
from msgspec.structs import replace

from sentinel.agents.fields import plain_command
from sentinel.agents.registry import agent_of_process, unwrap
from sentinel.detect.rules.actions import Action, Reading
from sentinel.detect.rules.origins import Origins, Provenance
from sentinel.detect.rules.sieve import Sieve
from sentinel.detect.rules.table import Seen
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
_REMEMBERED = 200_000


class _Sifted(NamedTuple):
    actions: list[Action]  # those of one command that a rule may match
    cut: bool


class Commands:
    """Reads commands for their actions. One that no rule can match is read once, however often it is run or seen."""

    def __init__(self, targets: Targets, sieve: Sieve) -> None:
        self._targets, self._sieve = targets, sieve
        self._harmless: set[bytes] = set()

    def of_call(self, call: Called) -> Iterator[Seen]:
        categories = self._sieve.categories
        acts = "action" in categories and (call.command or call.paths)
        sifted = self.read(call.cwd, call.command, paths=call.paths) if acts else None
        if sifted or "tool_call" in categories:
            event = Event(
                *("tool_call", rfc3339(call.time), "transcript", "user" if call.typed else "call"),
                *(call.agent, call.session, call.id, call.tool, call.command, call.cwd),
            )
            for each in (*[event] * ("tool_call" in categories), *_actions(event, sifted)):
                yield Seen(each, call.entry, call.number, call.time, f"{call.agent}:{call.session}")

    def read(
        self,
        cwd: str | None,
        script: str | None,
        argv: tuple[str, ...] = (),
        paths: str | None = None,
        cut: bool = False,
    ) -> _Sifted | None:
        """Of a script, or else of a program's arguments, and of the files that a tool writes."""
        if (key := blake2s(encode((cwd, script, argv, paths, cut)), digest_size=16).digest()) in self._harmless:
            return None
        reading = Reading(self._targets, cwd and self._targets.resolve(cwd, None), cut=cut)
        if script:
            reading.script(script)
        elif argv:
            reading.command(argv)
        for path in paths.split("\n") if paths else ():
            reading.aim("edit", path)
        actions = list(reading.actions) or [Action("run")] * reading.cut
        if actions := [each for each in actions if self._sieve.passes(each, reading.cut)]:
            return _Sifted(actions, reading.cut)
        if len(self._harmless) >= _REMEMBERED:
            self._harmless.clear()
        self._harmless.add(key)
        return None


class Events:
    def __init__(self, record: Record, own: Iterable[str]) -> None:
        started = record.started
        self._activity, self._origins = record.activity, Origins(record)
        self._targets = Targets(started.home, started.bases, own) if started else Targets()

    def during(self, stretch: Stretch, sieve: Sieve) -> Iterator[Seen]:
        """Only what a rule may match is worked out."""
        commands, categories = Commands(self._targets, sieve), sieve.categories
        if "tool_call" in categories or "action" in categories:
            for call in self._activity.calls(stretch):
                yield from commands.of_call(call)
        if "process_creation" in categories or "action" in categories:
            for entry, position, seen in self._activity.host_events(stretch, "exec"):
                assert isinstance(seen, Exec)
                yield from self._of_exec(entry, position, seen, commands, categories)
        if "file_event" in categories:
            for entry, position, seen in self._activity.host_events(stretch, "touch"):
                assert isinstance(seen, Touch)
                came, own, parent = self._origins.trace(seen.pid, seen.time)
                for event in self._of_touch(seen, came, own, parent):
                    yield Seen(event, entry, position, seen.time, _subject(seen, came, own))

    def _of_exec(
        self, entry: int, position: int, seen: Exec, commands: Commands, categories: set[str]
    ) -> Iterator[Seen]:
        command = sifted = None
        if "action" in categories:
            command = wrapped[1] if (wrapped := unwrap(seen.argv)) else plain_command(seen.argv)
            sifted = commands.read(seen.cwd, command, seen.argv if command is None else (), cut=seen.cut)
        if not sifted and "process_creation" not in categories:
            return
        came, _, parent = self._origins.trace(seen.pid, seen.time)
        event = _of_process(seen, came, seen, parent)
        events = [event] * ("process_creation" in categories)
        if command is None:
            events += _actions(event, sifted)
        elif not (came.call and command == came.command):  # which the call's own actions cover
            events += _actions(replace(event, command_line=command[:_MAX_LINE]), sifted)
        # A loop starts a new process for each strike, so the one that lasts is the parent.
        yield from (Seen(each, entry, position, seen.time, _subject(seen, came, parent)) for each in events)

    def _of_touch(self, seen: Touch, came: Provenance, own: Exec | None, parent: Exec | None) -> Iterator[Event]:
        if own and agent_of_process(own.exe, own.argv):  # one that a call started keeps a transcript too
            came = Provenance("agent", came.agent, came.process, came.session, came.call)
        event = replace(_of_process(seen, came, own, parent), category="file_event")
        for effect, path in ((_EFFECTS[seen.action], seen.path), ("overwrite", seen.destination)):
            if path:
                target = self._targets.resolve(path, None)
                kind = self._targets.kind(target)
                yield replace(event, effect=effect, target=target, target_kind=kind, target_filename=path)


def _subject(seen: Exec | Touch, came: Provenance, lasting: Exec | None) -> str:
    if came.session:
        return f"{came.agent}:{came.session}"
    return came.process or (key_of(lasting) if lasting else str(seen.ppid))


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


def _actions(event: Event, sifted: _Sifted | None) -> Iterator[Event]:
    """Where there is no room for all, those that fall on something known go first, so padding cannot hide them."""
    actions, cut = sifted or ([], False)
    if len(actions) > (room := _ROOM // (len(event.command_line or "") + 1024)):
        actions, cut = sorted(actions, key=lambda action: action.target_kind is None)[:room], True
    return (replace(event, category="action", cut=cut, **action._asdict()) for action in actions)
