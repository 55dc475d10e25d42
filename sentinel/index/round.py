"""One round of judging: what the detectors are given, and where they leave what they conclude.

A round must be safe to repeat. After a crash the same entries are judged again, and must raise nothing twice.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeVar, cast

import msgspec

from sentinel.index import drills
from sentinel.index.record import Record
from sentinel.model.calls import Judgement, Unclaimed
from sentinel.model.clock import MINUTE
from sentinel.model.entries import MAX_BODY, Draft, Kind, draft
from sentinel.model.findings import LISTED, Finding, MoreSessions, Ruling
from sentinel.model.host import Process
from sentinel.model.runs import Horizon
from sentinel.model.text import shorten

_MAX_SESSIONS = 2000
_CLOCK_SKEW = MINUTE  # between a file's time and those of its records
_MORE_SESSIONS = 500  # in one entry
_HELD_BYTES = 1 << 19  # of verdicts
_Shared = TypeVar("_Shared")


@dataclass
class Round:
    record: Record
    since: int  # the first entry that is news
    horizon: Horizon
    setting: Callable[[str, str], bytes | None]  # reads a small file: the agent's folder, and a name in it
    drafts: list[Draft] = field(default_factory=list)
    due: int | None = None
    resume: int | None = None
    failures: list[str] = field(default_factory=list)
    # For each detector, the first entry that is news to it. These outlast the round, and only save work.
    cursors: dict[int, int] = field(default_factory=dict)
    earlier: Sequence[Horizon] = ()  # of some rounds since there has been a backlog, the oldest first
    # Has drafts sealed while the round goes on. The index does not change meanwhile, so no detector sees them.
    hand_over: Callable[[list[Draft]], None] | None = None
    _held: int = 0
    _last_written: dict[tuple[str | None, int], int] = field(default_factory=dict)
    _shared: dict[object, Any] = field(default_factory=dict)

    def shared(self, make: Callable[["Round"], _Shared]) -> _Shared:
        """Returns this round's single instance of `make`, so that its caches serve every detector."""
        if make not in self._shared:
            self._shared[make] = make(self)
        return cast(_Shared, self._shared[make])

    @contextmanager
    def of_detector(self, number: int) -> Iterator[None]:
        """Gives a detector its own `since`, so that one which is waiting does not make the others reread entries."""
        since, resume = self.since, self.resume
        self.since, self.resume = max(since, self.cursors.get(number, 0)), None
        try:
            yield
        finally:
            self.cursors[number] = self.horizon.size if self.resume is None else min(self.resume, self.horizon.size)
            self.since = since
            self.wait(None, resume)

    def has_read(self, agent: str | None, start: int, end: int) -> bool:
        """Whether all that transcripts gained in that time is parsed, and all that the host saw is sealed.

        A ruling that rests on the absence of a record needs this. It waits neither for files that are older, nor for
        what was written later. With no `agent`, it is asked of all.
        """
        if self.horizon.complete:
            return True
        start -= _CLOCK_SKEW
        horizons = chain(self.earlier, [self.horizon])
        sealed = next((each for each in horizons if each.sealed_until >= end and each.imports_written < start), None)
        if not sealed:
            return False
        if (key := (agent, sealed.size)) not in self._last_written:
            self._last_written[key] = self.record.backlog.last_written(*key, set(self.horizon.importing))
        return self._last_written[key] < start

    def has_read_session(self, agent: str, session: str, until: int) -> bool:
        """Like `has_read`, for one session up to that time. No import may be pending, as it could be this session's."""
        horizon = self.horizon
        is_sealed = horizon.sealed_until >= until and not horizon.imports_written
        return horizon.complete or (is_sealed and not self.record.backlog.has_session(agent, session))

    def wait(self, until: int | None, entry: int | None = None) -> None:
        """Ask for another round, at that time or with the next news, in which `entry` counts as news again."""
        if until is not None:
            self.due = min(self.due or until, until)
        if entry is not None:
            self.resume = entry if self.resume is None else min(self.resume, entry)

    def report(self, finding: Finding | None, notices: Iterable[int] = ()) -> None:
        """Raise or revise a finding, and mark notices as dealt with."""
        sessions = finding.sessions if finding else ()
        finding = finding and _bounded(drills.marked(self.record, finding))
        if finding and finding == self.record.finding(finding.key):
            finding = None
        changes = tuple(sorted(set(notices)))
        if finding or changes:
            self.drafts.append(draft(Kind.FINDING, Ruling(finding, changes)))
        for start in range(len(finding.sessions), len(sessions), _MORE_SESSIONS) if finding else ():
            assert finding
            more = MoreSessions(finding.key, _texts(sessions[start:], _MORE_SESSIONS, 256))
            self.drafts.append(draft(Kind.FINDING, Ruling(more=more)))

    def rule(self, verdict: Judgement | Unclaimed) -> None:
        sealed = draft(Kind.VERDICT, verdict)
        if len(sealed.body) > MAX_BODY:  # the events stay where `evidence` points
            sealed = draft(Kind.VERDICT, msgspec.structs.replace(verdict, events=()))
        if len(sealed.body) <= MAX_BODY:
            self.drafts.append(sealed)
            self._held += len(sealed.body)
        if self.hand_over and self._held >= _HELD_BYTES:
            self.hand_over(self.drafts)
            self.drafts, self._held = [], 0


def _bounded(finding: Finding) -> Finding:
    """The counts and the last of the evidence stay; the lists and texts are cut until the finding fits an entry."""
    for items, length in ((LISTED, 4096), (20, 512), (4, 128)):
        cut = msgspec.structs.replace(
            finding,
            key=finding.key[:512],
            summary=shorten(finding.summary, 2000),
            evidence=(*finding.evidence[:-1][: 10 * items - 1], *finding.evidence[-1:]),
            sessions=_texts(finding.sessions, items * _MAX_SESSIONS // LISTED, length),
            paths=_texts(finding.paths, items, length),
            calls=_texts(finding.calls, items, length),
            commands=_texts(finding.commands, 5 * items, length),
            records=tuple(
                msgspec.structs.replace(note, label=shorten(note.label, 200), calls=_texts(note.calls, 8, 128))
                for note in finding.records[:items]
            ),
            actor=finding.actor
            and msgspec.structs.replace(
                finding.actor,
                process=_process(finding.actor.process, items, length),
                ancestors=tuple(_process(each, items, length) for each in finding.actor.ancestors[:items]),
            ),
        )
        if len(msgspec.json.encode(cut)) < MAX_BODY * 3 // 4:
            break
    return cut


def _texts(texts: tuple[str, ...], count: int, length: int) -> tuple[str, ...]:
    return tuple(shorten(text, length) for text in texts[:count])


def _process(process: Process, count: int, length: int) -> Process:
    return msgspec.structs.replace(process, argv=_texts(process.argv, count, length), script=None)
