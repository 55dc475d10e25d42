"""What skills ask about sessions: their steps, and what the rest of the record says of them."""

import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from heapq import merge

from msgspec.structs import replace

from sentinel.agents import reading
from sentinel.agents.registry import AGENTS
from sentinel.index import files, findings, runs
from sentinel.index.memory_versions import Versions
from sentinel.ledger.reader import Reader
from sentinel.model.calls import ACCUSED, Verdict
from sentinel.model.entries import Kind
from sentinel.model.runs import Limits
from sentinel.model.session_steps import Asked, Edited, Opened, Ran, Read, Step
from sentinel.shell import unparsed

Key = tuple[str, str]  # agent and session

_TEACHERS = [name for name, agent in AGENTS.items() if agent.teaches]
_STARTS_AN_AGENT = unparsed.starting(agent.program for agent in AGENTS.values() if agent.program)
_MAX_GENERATIONS = 20
_CALLS = "calls c JOIN files f ON f.id = c.file"


class Work:
    """Reads sessions' steps and verdicts for skills. It is valid until the index next changes."""

    def __init__(self, db: sqlite3.Connection, ledger: Reader) -> None:
        self._db, self._ledger = db, ledger
        self.versions = Versions(db, ledger)
        self._started = runs.last_start(db)
        self.owner = self._started.owner if self._started else -1

    def running(self, wanted: re.Pattern[str]) -> list[Key]:
        """Returns the sessions with a matching command, copies included, since a call may be filed under either.

        `wanted` must match within a word, since a file's commands are searched as one text.
        """
        import re2  # a hook has no use for it

        copied = "copies k JOIN calls c ON c.number = k.call JOIN files f ON f.id = k.file"
        select = "SELECT f.agent, session, CAST(group_concat(command, ' ') AS BLOB) FROM {} GROUP BY f.id"
        rows = self._db.execute(" UNION ALL ".join(map(select.format, (_CALLS, copied))))
        search = re2.compile(wanted.pattern.encode()).search  # on long text, fifty times as fast as `re`
        return self._known((agent, session) for agent, session, commands in rows if commands and search(commands))

    def touching(self, names: Iterable[str], since: int) -> list[Key]:
        """The sessions that have gone on since that time, and have a call that names one of these files."""
        query = (
            "SELECT DISTINCT f.agent, session FROM files f CROSS JOIN calls c ON f.id = c.file WHERE grown >= ?"
            " AND instr(coalesce(paths, '') || coalesce(command, ''), ?)"
        )
        return self._known(row for name in names for row in self._db.execute(query, (since, name)))

    def named(self, session: str) -> list[Key]:
        return self._known(self._db.execute("SELECT agent, session FROM files WHERE session = ?", (session,)))

    def stamp(self, key: Key) -> str:
        """Returns a cache key that changes whenever the session's steps, or their confirmations, may have changed."""
        query = "SELECT id, generations, sealed FROM files WHERE agent = ? AND session = ? AND role = 'transcript'"
        confirmed = (
            "SELECT count(*) FROM files f CROSS JOIN calls c ON f.id = c.file CROSS JOIN verdicts v ON v.call = number"
            " WHERE f.agent = ? AND session = ? AND verdict = 'confirmed'"
        )
        found = [self._db.execute(each, key).fetchall() for each in (query, confirmed)]
        return f"{found} {self._last_erasure} {self._limits}"

    def steps(self, key: Key) -> Iterator[Step]:
        """Yields the steps of the session and its subagents, in order of time. Raises Unreadable."""
        agent, session = key
        held = files.select(self._db, "agent = ? AND session = ? AND role = 'transcript' ORDER BY id", *key)
        taken: set[tuple[object, ...]] = set()
        main_first = sorted(held, key=lambda file: len(file.path))
        each = [_untaken(self._steps_of(file, session), taken) for file in main_first]
        each += [self._dropped(file, session) for file in held if file.last > 1 and not file.place.document]
        placed = False
        for step in merge(*each, key=lambda step: step.time):
            placed |= isinstance(step, Opened) and bool(step.cwd)
            if isinstance(step, Edited | Ran) and not placed:
                # A version that records no folder is too old to record its instructions.
                placed, in_doubt = True, AGENTS[agent].instructions.recorded_by_some
                folder = self.versions.project_of(agent, session)
                yield Opened(step.time, folder, unrecorded=AGENTS[agent].title if in_doubt else None)
            yield step

    def alarm(self, key: Key) -> int | None:
        """A critical finding on the session that was not ruled a false alarm."""
        return self._alarms.get(key)

    def verdict(self, agent: str, session: str, call: str) -> Verdict | None:
        """Returns the gravest verdict on the session's calls with that id, or None if there is no such call.

        An accusation that was ruled a false alarm is withdrawn.
        """
        mine = "SELECT id FROM files WHERE agent = ?2 AND session = ?3"
        query = (
            "SELECT verdict FROM calls c LEFT JOIN verdicts v ON v.call = number WHERE id = ?1 AND agent = ?2 AND"
            f" (+c.file IN ({mine}) OR EXISTS (SELECT 1 FROM copies k WHERE k.file IN ({mine}) AND k.call = number))"
        )
        given = {verdict or Verdict.UNVERIFIABLE for (verdict,) in self._db.execute(query, (call, agent, session))}
        gravest = next((verdict for verdict in Verdict if verdict in given), None)
        excused = gravest in ACCUSED and call in self._excused
        return Verdict.UNVERIFIABLE if excused else gravest

    def launcher(self, session: str, start: int) -> str | None:
        """Another session, one of whose commands was running an agent when this one began."""
        return next((own for own, began, ended in self._launches if own != session and began <= start <= ended), None)

    def _steps_of(self, file: files.File, session: str) -> Iterator[Step]:
        delegated = file.agent.is_subagents(file.path, session)
        for step in reading.Reader(file.agent).steps(session, file.records(self._ledger, file.last, self._limits)):
            if delegated and isinstance(step, Asked):
                yield Read(step.time, "a subagent's task", step.text)
            elif delegated and isinstance(step, Opened) and step.parent == "" and f"{session}." not in file.path:
                yield replace(step, parent=None)  # its work is a part of the session that started it
            else:
                yield step

    def _dropped(self, file: files.File, session: str) -> Iterator[Step]:
        """Yields what the session was told in records that were sealed and later cut out of its file."""

        def told(generation: int) -> Iterator[Step]:
            found = reading.Reader(file.agent).steps(session, file.records(self._ledger, generation, self._limits))
            return (step for step in found if not isinstance(step, Edited | Ran))

        if file.last > _MAX_GENERATIONS:
            raise reading.Unreadable(f"been rewritten more than {_MAX_GENERATIONS} times")
        seen = set(map(hash, told(file.last)))
        for step in merge(*map(told, range(1, file.last)), key=lambda step: step.time):
            if hash(step) not in seen:
                seen.add(hash(step))
                yield step

    def _known(self, rows: Iterable[Key]) -> list[Key]:
        return sorted({(agent, session) for agent, session in rows if session and agent in _TEACHERS})

    @cached_property
    def confirms_calls(self) -> bool:
        """Whether the host has confirmed any call at all."""
        return bool(self._db.execute("SELECT 1 FROM verdicts WHERE verdict = 'confirmed' LIMIT 1").fetchone())

    @property
    def _limits(self) -> Limits:
        return self._started.limits if self._started else Limits()

    @cached_property
    def _last_erasure(self) -> int | None:
        return next((entry.number for entry in self._ledger.of_kind(Kind.ERASURE, newest_first=True)), None)

    @cached_property
    def _alarms(self) -> dict[Key, int]:
        query = (
            "SELECT agent, session, id FROM subjects JOIN findings ON id = finding WHERE severity = 'critical'"
            " AND id NOT IN (SELECT finding FROM acks WHERE false_alarm)"
        )
        rows = self._db.execute(query).fetchall()
        return {
            (each, session): number for agent, session, number in rows for each in ([agent] if agent else _TEACHERS)
        }

    @cached_property
    def _excused(self) -> set[str]:
        ruled = findings.select(self._db, "id IN (SELECT finding FROM acks WHERE false_alarm)")
        accusations = (filed.finding for filed in ruled if filed.finding.kind.endswith("-call"))
        listed = {call for filed in ruled for call in filed.finding.calls}
        return listed.union(*(findings.calls_of(self._db, each) for each in accusations))

    @cached_property
    def _launches(self) -> list[tuple[str, int, int]]:
        query = f"SELECT session, c.time, min(ended, grown), command FROM {_CALLS} WHERE command IS NOT NULL AND c.time"
        return [row[:3] for row in self._db.execute(query) if _STARTS_AN_AGENT.search(row[3])]


def _untaken(steps: Iterable[Step], taken: set[tuple[object, ...]]) -> Iterator[Step]:
    """Skips calls that another of the session's files has given, as after a move. In one file, ids can repeat."""
    counts: Counter[tuple[str, str]] = Counter()
    for step in steps:
        if isinstance(step, Edited | Ran):
            alike = (step.call, step.path if isinstance(step, Edited) else step.command)
            counts[alike] += 1
            if (call := (*alike, counts[alike])) in taken:
                continue
            taken.add(call)
        yield step
