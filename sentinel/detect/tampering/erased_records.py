"""Judges a loss again in a file that has erased records, since erasing content must accuse nobody."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from sentinel.agents.base import Role
from sentinel.agents.framing import Erased, Record
from sentinel.detect.tampering.loss_findings import Weighed
from sentinel.detect.tampering.record_diff import Lines, compare
from sentinel.index.files import File
from sentinel.index.round import Round
from sentinel.model.erasure import Reason
from sentinel.model.findings import Severity

Judge = Callable[[Weighed, Lines, Lines], Weighed]


def reconsidered(round: Round, loss: Weighed, before: Lines, after: Lines, judge: Judge) -> Weighed:
    """Judges an unexplained loss again if its file has erased records. `judge` asks for the agent's explanation."""
    record, file = round.record, loss.file
    is_holed = record.holes.in_file(file.id)
    if loss.explanation or not (is_holed or record.has_erasures()):
        return loss
    old, new = _holes(before), _holes(after)
    if not (is_holed or old or new):
        return loss
    if _unkept(new) - _unkept(old):
        # What seems lost may be among the bytes that were not kept, so this shows a change and no more.
        unknown = replace(loss.difference, lost_calls=[], unlisted_calls=0, inserted_calls=[])
        return replace(loss, severity=Severity.WARNING, difference=unknown)
    blanks = _blanks(before)
    if _unkept(old) - _unkept(new):
        return loss
    # A whole body may have held any number of records.
    single = all(each.reason == Reason.SECRET for each in old)
    room = len(old) + blanks - len(new) - _blanks(after) if single else None
    others = record.files_of(file.history.location.agent, file.session) if file.session else []
    heirs = [each for each in others if each.id != file.id and each.history.present]
    for heir in (after, *(_all_of(round, each) for each in heirs if each.place.role is file.place.role)):
        left = compare(_without_stars(_surviving(before), heir, old), _surviving(heir), file.agent, parsed=False)
        if not (left.lost or left.changed or left.reordered) and (room is None or left.inserted <= max(room, 0)):
            explanation = "an erasure: it lost no record that the store still held"
            return replace(loss, severity=Severity.INFO, explanation=explanation, guess=None)
    if not (old or blanks):
        return loss
    # The agent may have changed other records in the ordinary way, in the rewrite that moved the erased ones.
    known = {hash(line) for line in before() if _is_starred(line)}
    starred = [line for line in after() if _is_starred(line) and hash(line) not in known]
    kept = {each.digest for each in new}
    gone = [each for each in old if each.digest not in kept]
    views = [(_surviving(before), _surviving(after))]
    if starred and len(starred) == len(gone):
        views.append((_surviving(before, dict(zip((e.digest for e in gone), starred, strict=True))), views[0][1]))
    if starred and (room is None or len(starred) <= room):
        views.append((views[0][0], lambda: (line for line in _surviving(after)() if line not in starred)))
    for then, now in views:
        difference = compare(then, now, file.agent, parsed=file.place.role is Role.TRANSCRIPT)
        if (judged := judge(replace(loss, severity=Severity.INFO, difference=difference), then, now)).explanation:
            return replace(judged, guess=None)
    return loss


def _without_stars(lines: Lines, heir: Lines, old: list[Erased]) -> Lines:
    """Drops masked lines that `heir` has as erased records, since a copy has stars where its original was erased."""
    holes = {each.digest for each in _holes(heir) if each.reason != Reason.QUOTA} - {each.digest for each in old}
    lacking = {line for line in lines() if _is_starred(line)}.difference(heir()) if holes else set()
    return (lambda: (line for line in lines() if line not in lacking)) if 0 < len(lacking) <= len(holes) else lines


def _is_starred(line: Record) -> bool:
    """Whether the line has a run of stars, with which the mirror masks erased text that it finds again."""
    return isinstance(line, bytes) and b"****" in line


def _blanks(lines: Lines) -> int:
    """Counts the blank lines, with which the mirror replaces a wholly erased record that it finds again."""
    return sum(isinstance(line, bytes) and line.isspace() for line in lines())


def _all_of(round: Round, file: File) -> Lines:
    return lambda: round.record.lines(file, file.last)


def _holes(lines: Lines) -> list[Erased]:
    return [line for line in lines() if isinstance(line, Erased)]


def _unkept(holes: list[Erased]) -> set[bytes]:
    return {each.digest for each in holes if each.reason == Reason.QUOTA}


def _surviving(lines: Lines, stand_ins: Mapping[bytes, Record] | None = None) -> Lines:
    def surviving() -> Iterator[Record]:
        for line in lines():
            if not isinstance(line, Erased):
                yield line
            elif stand_ins and line.digest in stand_ins:
                yield stand_ins[line.digest]

    return surviving
