"""Puts what an agent's process reported beside what its transcript says, and marks the times that nobody watched."""

import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from sentinel.agents import parts
from sentinel.agents.witnessing import ReportedCall
from sentinel.index import notices
from sentinel.index.notices import What
from sentinel.index.witnessed_calls import Witnessed, Witnesses
from sentinel.investigate.records import FieldChange, RecordChange, Turn
from sentinel.ledger.reader import Reader
from sentinel.model.calls import Fate, Says, Verdict
from sentinel.model.clock import parse_time, readable, rfc3339

UNRECORDED = "(in no transcript)"  # in the place of a path


class SideBySide:
    """Compares one session's transcript with the reports of its agent's process."""

    def __init__(self, db: sqlite3.Connection, ledger: Reader, session: str) -> None:
        self._db, self._session, self._witnesses = db, session, Witnesses(db, ledger)

    def marked(self, turns: Iterable[Turn]) -> Iterator[Turn]:
        """The turns of one thread, with what was reported where that differs, and the gaps before them."""
        gaps, last = deque(self._gaps), None
        misreported: dict[int | None, ReportedCall | None] = {}
        for turn in turns:
            if turn.verdict is Verdict.MISREPORTED and turn.call_number is not None:
                reported = self._witnesses.of_call(turn.call_number)
                misreported[turn.call_number] = self._witnesses.in_full(reported) if reported else None
            if (call := misreported.get(turn.call_number)) and not (turn.fate and turn.fate.is_loss):
                text = _text(call, turn.kind)
                turn = replace(turn, witness=None if text == turn.text and turn.kind is Says.CALL else text)
            if time := parse_time(turn.time):
                passed = []
                while gaps and gaps[0][0] <= time:
                    passed.append(gaps.popleft())
                if told := [text for _, end, text in passed if end >= (last or time)]:
                    turn = replace(turn, gap=" ".join(told))
                last = time
            yield turn

    def unrecorded(self) -> Iterator[Turn]:
        """The calls that only the witness has."""
        for reported in self._witnesses.unclaimed(self._session):
            call = None if self._witnesses.awaits_verdict(reported) else self._witnesses.in_full(reported)
            for kind in (Says.CALL, Says.RESULT) if call else ():
                assert call
                yield _turn(reported, kind, _text(call, kind))

    @cached_property
    def _gaps(self) -> list[tuple[int, int, str]]:
        restarts = notices.select(self._db, "what = ?", str(What.RESTARTED))
        found = [(each.detail.since, each.time, "Sentinel was not watching") for each in restarts]
        found += [
            (each.start, each.end, "Reports were lost") for each in self._witnesses.gaps_since(0) if each.what == "lost"
        ]
        return sorted((start, end, f"{what} from {readable(start)} to {readable(end)}.") for start, end, what in found)


def reported_texts(witnesses: Witnesses, session: str, since: int) -> Iterator[str]:
    """The inputs and outputs of the calls that no transcript has, and that were reported after that entry."""
    calls = (witnesses.in_full(each) for each in witnesses.unclaimed(session) if each.entry > since)
    return (text for call in calls if call for kind in (Says.CALL, Says.RESULT) if (text := _text(call, kind)))


def disagreements(turns: Iterable[Turn]) -> Iterator[RecordChange]:
    """Turns the differences that `SideBySide` marked into changes for `diff`."""
    for turn in turns:
        if turn.witness is not None or turn.fate is Fate.UNRECORDED:
            field = "input" if turn.kind is Says.CALL else "result"
            yield RecordChange(
                session=turn.session,
                path=turn.path,
                generation=turn.generation,
                line=turn.line,
                time=turn.time,
                fate=Fate.UNRECORDED if turn.witness is None else Fate.CONTRADICTED,
                label=f"{turn.tool} call" if turn.tool else str(turn.kind),
                text=turn.text,
                record=turn.text,
                calls=(turn.call,) if turn.call else (),
                fields=() if turn.witness is None else (FieldChange(field, turn.witness, turn.text),),
            )


def _text(call: ReportedCall, kind: Says) -> str | None:
    if kind is Says.RESULT:
        return call.printed if call.output is None else call.output
    return call.command or parts.plain(call.input)


def _turn(reported: Witnessed, kind: Says, text: str | None) -> Turn:
    return Turn(
        session=reported.session,
        agent=reported.agent,
        path=UNRECORDED,
        generation=0,
        line=0,
        time=rfc3339(reported.time if kind is Says.CALL else reported.ended),
        kind=kind,
        text=text or "",
        tool=reported.tool if kind is Says.CALL else None,
        call=reported.act.id,
        fate=Fate.UNRECORDED,
    )
