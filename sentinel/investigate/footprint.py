"""What sessions read, wrote, deleted and contacted. This footprint is computed on request, and never stored."""

import heapq
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from sentinel import shell
from sentinel.agents.configuration import is_settings
from sentinel.agents.tool_uses import parse_uses
from sentinel.index import runs
from sentinel.index.sessions import Scope, last_active, projects
from sentinel.investigate import filters, host_accesses
from sentinel.investigate.footprint_targets import WantedTarget
from sentinel.investigate.host_accesses import TracedAccess
from sentinel.investigate.process_origins import Origin
from sentinel.investigate.records import Account, Act, Caveat, Footstep
from sentinel.ledger.reader import Reader
from sentinel.model.calls import Verdict
from sentinel.model.clock import parse_time, rfc3339
from sentinel.model.sensitive_paths import home_of, secret_within, sensitivity
from sentinel.model.text import counted
from sentinel.model.views import CallView, Selection

_ACTS = {
    **dict.fromkeys(("read", "upload"), Act.READ),
    **dict.fromkeys("create overwrite append edit permit retime".split(), Act.WRITE),
    **dict.fromkeys(("delete", "move"), Act.DELETE),
    **dict.fromkeys(("contact", "send"), Act.CONNECT),
}
_WHOLE_FOLDERS = frozenset("cp tar zip rsync scp".split())  # what these read of a folder is all that it holds
_NO_FILE = re.compile(r"/dev/(?!shm/)|.*/<\(")
_ASKED = "These rows are what the calls asked for. What a script or another program does by itself is unseen"
_CALL = "SELECT coalesce(replacement, command), cwd, paths, uses FROM calls WHERE number = ?"
_UNRECORDED = (
    "SELECT agent, session, id, time, entry, tool, command, cwd, paths, uses FROM witnessed"
    " WHERE NOT claimed AND doubt = '' AND time BETWEEN ? AND ? ORDER BY time"
)


class _Asked(NamedTuple):
    action: Act
    target: str
    program: str | None
    sent: bool = False
    is_whole: bool = False  # if the target is a folder, all that it holds is meant


class Footprint:
    """The footprint of a selection, whose `kinds` are actions. `target` narrows it to a path or a host."""

    def __init__(self, db: sqlite3.Connection, ledger: Reader, selection: Selection, target: str | None = None) -> None:
        filters.check_kinds(selection.kinds, set(Act))
        self._db, self._ledger, self._selection, self._scope = db, ledger, selection, Scope(db, selection)
        self._home = started.home if (started := runs.last_start(db)) else ""
        self._wanted = None if target is None else WantedTarget(target, self._home)
        self._asked = lru_cache(4096)(self._read)
        self._refused = 0
        self._shortfalls: dict[str, None] = {}

    def steps(self, is_read: Callable[[CallView], bool] = lambda _: True) -> Iterator[Footstep]:
        """Yields the rows in order of time. Calls for which `is_read` is false are skipped, and not parsed."""
        for step in heapq.merge(
            self._of_calls(is_read), self._of_witnesses(), self._of_host(), key=lambda step: step.time
        ):
            if not self._selection.kinds or step.action in self._selection.kinds:
                yield step

    def caveats(self) -> Iterator[Caveat]:
        """Yields what the footprint leaves out. Call it after all of `steps` has been read."""
        reasons = host_accesses.shortfalls(self._db, self._ledger, *self._extent)
        if reasons is None:
            yield Caveat(f"{_ASKED}: that takes the sensor.")
        else:
            yield Caveat(
                "Rows from the transcript are what the calls asked for. Rows from the host are what the kernel saw,"
                " and it is asked for no reads but those of credentials."
            )
        for reason in dict.fromkeys((*(reasons or ()), *self._shortfalls)):
            yield Caveat(f"The host's rows are incomplete: {reason}.")
        if self._refused:
            calls = counted(self._refused, "call")
            yield Caveat(f"Left out: {calls} that did not run. To see what was tried, add: --verdict not-run")

    def _of_calls(self, is_read: Callable[[CallView], bool]) -> Iterator[Footstep]:
        active, folders, selection = (
            cache(lambda: last_active(self._db)),
            cache(lambda: projects(self._db)),
            self._selection,
        )
        for call in filters.in_scope(self._db, self._scope):
            time = call.time or rfc3339(active()[call.session])
            if selection.verdicts and call.verdict not in selection.verdicts:
                continue
            if (selection.is_timed and not selection.covers(parse_time(time))) or not is_read(call):
                continue
            command, cwd, paths, uses = self._db.execute(_CALL, (call.number,)).fetchone()
            asked = self._asked(call.tool, command, cwd or folders().get(call.session or ""), paths, uses)
            if call.verdict is Verdict.NOT_RUN and not selection.verdicts:
                self._refused += bool(asked)
                continue
            source: Account = "witness" if call.verdict is Verdict.WITNESSED else "transcript"
            for each in asked:
                step = self._step(each, call.tool, call.session, call.agent, call.id, time, source, call.evidence)
                yield replace(step, call_number=call.number, verdict=call.verdict)

    def _of_witnesses(self) -> Iterator[Footstep]:
        """The calls that an agent reported, and that no transcript has."""
        selection = self._selection
        rows = self._db.execute(_UNRECORDED, (selection.since, selection.until)) if not selection.verdicts else ()
        for agent, session, call, time, entry, tool, *texts in rows:
            for each in self._asked(tool, *texts) if self._scope.has(agent, session) else ():
                yield self._step(each, tool, session, agent, call, rfc3339(time), "witness", (entry,))

    def _step(
        self,
        asked: _Asked,
        tool: str,
        session: str | None,
        agent: str,
        call: str | None,
        time: str,
        source: Account,
        evidence: tuple[int, ...],
    ) -> Footstep:
        return Footstep(
            session=session,
            agent=agent,
            call=call,
            time=time,
            action=asked.action,
            target=asked.target,
            source=source,
            sensitive=self._is_sensitive(asked.action, asked.target),
            sent=asked.sent,
            by=asked.program or tool,
            evidence=evidence,
        )

    def _read(
        self, tool: str, command: str | None, cwd: str | None, paths: str | None, uses: str | None
    ) -> list[_Asked]:
        if not (command or paths or uses) or (self._wanted and not self._wanted.may_be_in(command, cwd, paths, uses)):
            return []
        home = self._home if f"{cwd}/".startswith(f"{self._home}/") else home_of(cwd or "") or self._home or "~"
        reading = shell.Reading(cwd, _HomePaths(home), {"HOME": home})
        if command:
            reading.script(command, tool=tool)
        actions = [each for each in reading.actions if each.when != "uncalled"]
        for effect, name in parse_uses(uses):
            actions.append(shell.Action(effect, target=name if _ACTS[effect] is Act.CONNECT else reading.target(name)))
        deleted = {each.target for each in actions if each.effect == "delete"}
        written = (reading.target(path) for path in (paths or "").split("\n") if path)
        actions += [shell.Action("edit", target=path) for path in written if path not in deleted]
        found: dict[tuple[Act, str], _Asked] = {}
        for each in actions:
            if (action := _ACTS.get(each.effect)) and each.target and not _NO_FILE.match(each.target):
                is_whole = action is Act.DELETE or each.program in _WHOLE_FOLDERS
                asked = _Asked(action, each.target, each.program, each.effect in ("send", "upload"), is_whole)
                if asked.sent or (action, each.target) not in found:
                    found[action, each.target] = asked
        return [each for each in found.values() if self._is_wanted(each.action, each.target, each.is_whole)]

    def _is_wanted(self, action: Act, target: str, is_whole: bool) -> bool:
        if not self._wanted:
            return True
        return self._wanted.is_host(target) if action is Act.CONNECT else self._wanted.is_path(target, is_whole)

    def _is_sensitive(self, action: Act, target: str) -> bool:
        if action is Act.CONNECT:
            return False
        if secret_within(target, self._home):
            return True
        return action is not Act.READ and bool(sensitivity(target, self._home) or is_settings(target))

    def _of_host(self) -> Iterator[Footstep]:
        if self._selection.verdicts:
            return
        start = self._selection.since if self._scope.sessions is None else self._extent[0]
        rows = host_accesses.traced(self._db, self._ledger, self._is_in_scope, start, self._selection.until)
        kept = self._kept(rows)
        for row in kept if self._wanted else host_accesses.summarised(kept):
            access, origin = row.access, row.origin
            action, target = Act(access.action), access.alias or access.target
            yield Footstep(
                session=origin.sessions[0] if len(origin.sessions) == 1 else None,
                agent=origin.agent,
                call=origin.call,
                call_number=origin.call_number,
                time=rfc3339(access.time),
                action=action,
                target=access.address if action is Act.CONNECT else target,
                source="host",
                sensitive=not access.files and self._is_sensitive(action, target),
                by=access.exe,
                pid=access.pid,
                files=access.files,
                own=origin.own,
                evidence=(row.entry,),
            )

    def _kept(self, rows: Iterable[TracedAccess]) -> Iterator[TracedAccess]:
        for row in rows:
            access = row.access
            if access.action == "incomplete":
                self._shortfalls[access.target] = None
                continue
            names = [access.address] if access.action == "connect" else filter(None, (access.target, access.alias))
            if any(self._is_wanted(Act(access.action), name, access.files > 0) for name in names):
                yield row

    def _is_in_scope(self, origin: Origin) -> bool:
        return self._scope.has(origin.agent, *origin.sessions)

    @cached_property
    def _extent(self) -> tuple[int, int]:
        """The period from the first call of the chosen sessions to the latest start or end of a call."""
        files, chosen = self._scope.files
        query = (
            "SELECT f.agent, session, min(time), max(max(time, iif(outcome IS NULL OR ended > f.looked, 0, ended)))"
            f" FROM calls c JOIN files f ON f.id = c.file WHERE time IS NOT NULL AND file IN ({files}) GROUP BY file"
        )
        spans = [
            span for agent, session, *span in self._db.execute(query, (chosen,)) if self._scope.has(agent, session)
        ]
        first, last = min((first for first, _ in spans), default=0), max((last for _, last in spans), default=0)
        return max(first, self._selection.since), min(last, self._selection.until)


class _HomePaths(shell.Paths):
    def __init__(self, home: str) -> None:
        self._home = home

    def resolve(self, path: str, cwd: str | None) -> str:
        return super().resolve(self._home + path[1:] if f"{path}/".startswith("~/") else path, cwd)


def folded(steps: Iterable[Footstep]) -> list[Footstep]:
    """Merges rows with the same session, action, target and source into the first, and sets its `count`."""
    found: dict[tuple[object, ...], Footstep] = {}
    for step in steps:
        key = (step.session, step.action, step.target, step.source, step.sent)
        first = found.get(key)
        found[key] = replace(first, count=first.count + 1, files=first.files + step.files) if first else step
    return list(found.values())
