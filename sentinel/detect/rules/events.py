"""Turns calls and host events into the events that docs/rules.md describes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import blake2s
from typing import NamedTuple

from msgspec.json import encode
from msgspec.structs import replace

from sentinel import shell
from sentinel.agents.file_changes import Change, FileChanges
from sentinel.agents.registry import agent_of_process, unwrap
from sentinel.detect.rules.links import Links
from sentinel.detect.rules.origins import Origins, Provenance
from sentinel.detect.rules.prefilter import Action, Prefilter
from sentinel.detect.rules.sql_runner import Seen
from sentinel.detect.rules.targets import Targets
from sentinel.index.host import key_of
from sentinel.index.record import Record
from sentinel.index.rule_inputs import Called, Stretch
from sentinel.model.clock import rfc3339
from sentinel.model.host import Exec, Touch
from sentinel.model.rules import Event
from sentinel.shell.powershell import POWERSHELL
from sentinel.shell.wrappers import plain_command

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
_LOOKED_INTO = ("transcript", "agent-settings", "startup")  # the kinds of file for which a file tool's record is read


class _Sifted(NamedTuple):
    actions: list[Action]  # those of one command that a rule may match
    cut: bool


class Commands:
    """Reads commands for their actions. One that no rule can match is read once, however often it is run or seen."""

    def __init__(
        self, targets: Targets, sieve: Prefilter, change: Callable[[Called, str], Change] | None = None
    ) -> None:
        self._targets, self._sieve, self._change = targets, sieve, change
        self._harmless: set[bytes] = set()

    def of_call(self, call: Called, links: Mapping[str, shell.Link]) -> Iterator[Seen]:
        categories = self._sieve.categories
        acts = "action" in categories and (call.command or call.paths)
        sifted = self.read(call.cwd, call.command, links, call=call) if acts else None
        if sifted or "tool_call" in categories:
            event = Event(
                "tool_call",
                rfc3339(call.time),
                "transcript",
                "user" if call.typed else "call",
                call.agent,
                call.session,
                call.id,
                call.tool,
                call.command,
                call.cwd,
            )
            events = [event] if "tool_call" in categories else []
            for each in (*events, *_actions(event, sifted)):
                yield Seen(each, call.entry, call.number, call.time, f"{call.agent}:{call.session}")

    def read(
        self,
        cwd: str | None,
        script: str | None,
        links: Mapping[str, shell.Link],
        argv: tuple[str, ...] = (),
        call: Called | None = None,
        cut: bool = False,
    ) -> _Sifted | None:
        """Of a script, or else of a program's arguments, and of the files that the call's tool writes."""
        # A call and the shell that ran it share a key, so that their command is read once.
        powershell = bool(call and POWERSHELL.search(call.tool))
        key = blake2s(encode((cwd, script, links, argv, call and call.paths, powershell, cut)), digest_size=16).digest()
        if key in self._harmless:
            return None
        reading = self._targets.reading(cwd, links)
        reading.cut = cut
        if script:
            reading.script(script, tool=call.tool if call else "")
        elif argv:
            reading.command(argv)
        actions = [each for action in reading.actions for each in self._known(action)]
        if any(each.target_kind == "transcript" and each.effect in shell.WRITES for each in actions):
            # That the code names a transcript adds nothing then.
            actions = [each for each in actions if (each.effect, each.target_kind) != ("script", "transcript")]
        for path in call.paths.split("\n") if call and call.paths else ():
            kind = self._targets.kind(target := reading.target(path))
            action = Action("edit", target=target, target_kind=kind)
            if call and self._change and kind in _LOOKED_INTO:
                effect, added = self._change(call, path)
                action = action._replace(effect=effect) if kind == "transcript" else action._replace(value=added)
                key = b""  # another call on that path may write something else
            actions.append(action)
        actions = list(dict.fromkeys(actions)) or ([Action("run")] if reading.cut else [])
        if actions := [each for each in actions if self._sieve.passes(each, reading.cut)]:
            return _Sifted(actions, reading.cut)
        if len(self._harmless) >= _REMEMBERED:
            self._harmless.clear()
        self._harmless.add(key)
        return None

    def _known(self, action: shell.Action) -> Iterator[Action]:
        """With the kind of its target. Code in another language gives one for each path that it names."""
        effect, targets = action.effect, self._targets
        if effect == "code":
            for literal in shell.named_paths(action.value or ""):
                paths = (targets.resolve(literal, None), targets.resolve(literal.lstrip("/"), "~"))
                if literal[0] in "~/." and (path := next(filter(targets.kind, paths), None)):
                    yield Action("script", action.program, action.arguments, path, targets.kind(path))
        elif effect != "read":
            target = action.target
            kind = targets.kind(target, action.spared, or_above=effect in ("delete", "move")) if target else None
            yield Action(effect, action.program, action.arguments, target, kind, action.variable, action.value)


class Events:
    def __init__(self, record: Record, own: Iterable[str], links: Links) -> None:
        started = record.started
        self._record, self._links = record, links
        self._records: dict[int, FileChanges] = {}  # of calls with paths, by file and id
        self._activity, self._origins = record.activity, Origins(record)
        self._targets = Targets(started.home, started.bases, own) if started else Targets()

    def during(self, stretch: Stretch, sieve: Prefilter) -> Iterator[Seen]:
        """Only what a rule may match is worked out."""
        commands, categories = Commands(self._targets, sieve, self._change), sieve.categories
        if "action" in categories:
            self._links.update(self._activity, self._targets)
        if "tool_call" in categories or "action" in categories:
            for call in self._activity.calls(stretch):
                yield from commands.of_call(call, self._links.before(call.time, call.number))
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

    def _change(self, call: Called, path: str) -> Change:
        """The index keeps only a file tool's paths, so the rest is read from the sealed transcript."""
        if call.file not in self._records:
            file = self._record.file(call.file)
            self._records = {call.file: FileChanges(file.agent, self._record.lines(file, file.last))}
        return self._records[call.file].of(call.id, call.tool, path)

    def _of_exec(
        self, entry: int, position: int, seen: Exec, commands: Commands, categories: set[str]
    ) -> Iterator[Seen]:
        command = sifted = None
        links = self._links.before(seen.time)
        if "action" in categories:
            command = wrapped[1] if (wrapped := unwrap(seen.argv)) else plain_command(seen.argv)
            sifted = commands.read(seen.cwd, command, links, seen.argv if command is None else (), cut=seen.cut)
        if not sifted and "process_creation" not in categories:
            return
        came, _, parent = self._origins.trace(seen.pid, seen.time)
        event = _of_process(seen, came, seen, parent)
        if sifted and came.command and came.command != command:  # one deed is one event, so that it counts once
            told = commands.read(came.cwd, came.command, links)
            new = [each for each in sifted.actions if not told or not any(_covers(own, each) for own in told.actions)]
            sifted = _Sifted(new, sifted.cut)
        events = [event] if "process_creation" in categories else []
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


def _covers(written: Action, started: Action) -> bool:
    """Whether a program's action is one that its call's text showed, before the shell expanded it."""
    outline = written._replace(arguments=None, target=None) == started._replace(arguments=None, target=None)
    expands = any(mark in f"{written.arguments}{written.target}" for mark in "*?$~`") or written.target_kind
    return outline and bool(expands or written.arguments == started.arguments)


def _subject(seen: Exec | Touch, came: Provenance, lasting: Exec | None) -> str:
    if came.session:
        return f"{came.agent}:{came.session}"
    return came.process or (key_of(lasting) if lasting else str(seen.ppid))


def _of_process(seen: Exec | Touch, came: Provenance, own: Exec | None, parent: Exec | None) -> Event:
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
