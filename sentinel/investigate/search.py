"""Finds a text or a regular expression in every record that was ever sealed, and in the host's command lines."""

import re
import sqlite3
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import inf
from time import thread_time
from typing import TypeVar

from msgspec.structs import replace

from sentinel.agents.evidence import rows
from sentinel.agents.fields import strings_in
from sentinel.agents.parts import Part
from sentinel.agents.reading import Spoken, speaker
from sentinel.agents.shown_names import shown_name
from sentinel.index.history import Bulk, Held, Thread, Threads
from sentinel.index.sessions import Scope
from sentinel.investigate import filters
from sentinel.investigate.records import Happening, Match
from sentinel.investigate.search_index import fold, tokens_in, unescaped
from sentinel.investigate.timeline import Timeline
from sentinel.ledger.reader import Reader
from sentinel.model.calls import Says
from sentinel.model.clock import rfc3339
from sentinel.model.errors import SentinelError
from sentinel.model.text import to_text
from sentinel.model.views import Selection

MAX_TEXT = 500
_WINDOW = 1 << 20
_AROUND = 80
_WIDE = 1700  # characters; enough to reach the BEGIN or END line from any line of a 4,096-bit key
_HURRIED_SECONDS = 0.15
_Item = TypeVar("_Item")
_LINES = "(?m)"  # `^` and `$` match at each line
Excerpt = tuple[str, str, str]  # what comes before the match, the match, and what comes after it


class OutOfTime(SentinelError):
    """A hurried search has stopped short."""


def check(text: str) -> None:
    if not text.strip():
        raise SentinelError("Give some text to search for.")
    if len(text) > MAX_TEXT:
        raise SentinelError(f"The text to search for is longer than the limit of {MAX_TEXT} characters.")


def finder(text: str, *, is_regex: bool, reach: int = _AROUND) -> Callable[[str], Excerpt | None]:
    if not is_regex:
        wanted = fold(text).strip()
        return lambda whole: _excerpt(stretch, wanted, reach) if (stretch := _window(whole, wanted)) else None
    import re2  # its time is in proportion to the text, whatever the pattern

    options = re2.Options()
    options.log_errors, options.never_capture, options.case_sensitive = False, True, False
    try:
        pattern = re2.compile((_LINES + text).encode(errors="replace"), options)
    except re2.error as error:
        raise SentinelError(
            f"That is no regular expression of RE2: {to_text(error.args[0]).replace(_LINES, '')}"
        ) from None

    def find(whole: str) -> Excerpt | None:
        if not (found := pattern.search(raw := whole.encode(errors="replace"))):
            return None
        start, end = found.start(), min(found.end(), found.start() + 4 * MAX_TEXT)
        spans = ((max(start - 5 * reach, 0), start), (start, end), (end, end + 5 * reach))
        before, match, after = (raw[first:last].decode(errors="ignore") for first, last in spans)
        return _around(before + match + after, len(before), len(before + match), reach)

    return find


def search(
    db: sqlite3.Connection,
    ledger: Reader,
    text: str,
    selection: Selection,
    excluded: set[int],
    *,
    is_regex: bool = False,
    wide: bool = False,
    hurried: bool = False,
) -> Iterator[Match]:
    """Yields the matches in the files, latest first, then in the host's command lines. A record matches once."""
    deadline = thread_time() + (_HURRIED_SECONDS if hurried else inf)
    filters.check_kinds(selection.kinds, {*Says, Happening.PROCESS})
    find = finder(text, is_regex=is_regex, reach=_WIDE if wide else _AROUND)
    if set(selection.kinds) != {Happening.PROCESS}:
        yield from _in_files(db, ledger, find, [] if is_regex else tokens_in(text), selection, excluded, deadline)
    if not selection.kinds or Happening.PROCESS in selection.kinds:
        yield from _search_host(db, ledger, find, selection, deadline)


def _in_files(
    db: sqlite3.Connection,
    ledger: Reader,
    find: Callable[[str], Excerpt | None],
    pieces: Sequence[bytes],
    selection: Selection,
    excluded: set[int],
    deadline: float,
) -> Iterator[Match]:
    scope, threads = Scope(db, selection), Threads(db, ledger)
    sessions = filters.marked_sessions(db, selection)
    searched: set[int] = set()
    latest = db.execute("SELECT id, agent, session FROM files ORDER BY coalesce(active, grown) DESC").fetchall()
    for number, agent, session in _until(deadline, latest):
        if number in excluded or number in searched or not scope.has(agent, session):
            continue
        if sessions is None or session in sessions:
            thread = threads.of_file(number)
            searched.update(version.file.id for version in thread.versions)
            yield from _matches(thread, find, pieces, selection, deadline)


def _matches(
    thread: Thread,
    find: Callable[[str], Excerpt | None],
    pieces: Sequence[bytes],
    selection: Selection,
    deadline: float,
) -> Iterator[Match]:
    file = thread.file
    speech, told = speaker(file.agent, file.place.role), set()
    outline = _until(deadline, thread.outline())
    parts = (each for each in outline if not isinstance(each, Bulk) or _may_hold(each.raw(), pieces))
    for held in (each for part in parts for each in (part if isinstance(part, Bulk) else (part,))):
        if not isinstance(held.record, bytes) or not _may_hold(held.record, pieces):
            continue
        spoken = speech(held.record)
        for part in _texts(held, spoken):
            if (not selection.kinds or part.says in selection.kinds) and (excerpt := find(part.text)):
                time, once = part.time or spoken.time or file.active or file.grown, (part.message, part.says, part.text)
                if selection.covers(time) and not (part.message and hash(once) in told):
                    told.add(hash(once))
                    before, match, after = excerpt
                    yield Match(
                        session=file.session,
                        agent=shown_name(file.history.location.agent),
                        path=file.path,
                        generation=held.version.generation or 0,
                        line=held.line,
                        time=rfc3339(time),
                        kind=part.says,
                        fate=held.fate,
                        before=before,
                        match=match,
                        after=after,
                    )
                break


def _until(deadline: float, items: Iterable[_Item]) -> Iterator[_Item]:
    """The deadline is in this thread's processor time, so that a busy machine gives no fewer matches."""
    for item in items:
        if deadline < inf and thread_time() > deadline:
            raise OutOfTime("The search takes longer than a hurried one may.")
        yield item


def _window(text: str, wanted: str) -> str | None:
    """Returns the first window of the text that holds `wanted`. Folding all of it at once takes too much memory."""
    carried = ""
    for start in range(0, len(text), _WINDOW):
        end = start + _WINDOW
        stretch = carried + text[start:end]
        if end >= len(text):
            return stretch if wanted in fold(stretch) else None
        if wanted in fold(stretch) and wanted in fold(wider := stretch + text[end : end + _AROUND + 1]):
            return wider
        carried = stretch[-20 * MAX_TEXT :]
        if len(fold(carried)) < len(wanted) + _AROUND:  # it is nearly all white space
            carried = re.sub(r"\s+", " ", stretch)[-20 * MAX_TEXT :]
    return None


def _may_hold(record: bytes, pieces: Sequence[bytes]) -> bool:
    if not pieces or len(record) > 4 * _WINDOW:
        return True
    if record.isascii() and b"\\u" not in record:  # as nearly all are
        return all(map(record.lower().__contains__, pieces))
    for raw in dict.fromkeys((record, unescaped(record))):
        folded = raw.lower() if raw.isascii() else fold(to_text(raw)).encode(errors="replace")
        if all(piece in folded for piece in pieces):
            return True
    return False


def _texts(held: Held, spoken: Spoken) -> Iterator[Part]:
    """Yields the texts to search: a record's readable parts, then every string in it, then the raw line."""
    assert isinstance(held.record, bytes)
    yield from spoken.parts
    rest = Part(Says.RECORD, "")
    yield from (replace(rest, text=text) for text in strings_in(list(rows([held.record]))))
    yield replace(rest, text=to_text(held.record))


def _excerpt(text: str, wanted: str, reach: int) -> Excerpt:
    """Returns the match with its context. Folding changes lengths, so offsets are mapped back to the original text."""
    start = _unfolded(text, fold(text).index(wanted))
    return _around(text, start, start + _unfolded(text[start:], len(wanted)), reach)


def _around(text: str, start: int, end: int, reach: int) -> Excerpt:
    before, after = text[max(start - reach, 0) : start], text[end : end + reach]
    return f"…{before}" if start > reach else before, text[start:end], f"{after}…" if text[end + reach :] else after


def _unfolded(text: str, length: int) -> int:
    """How much of the text's beginning folds to no more than that length."""
    reach = length + 1
    while reach < len(text) and len(fold(text[:reach])) <= length:
        reach *= 2
    return bisect_right(range(min(reach, len(text)) + 1), length, key=lambda place: len(fold(text[:place]))) - 1


def _search_host(
    db: sqlite3.Connection, ledger: Reader, find: Callable[[str], Excerpt | None], selection: Selection, deadline: float
) -> Iterator[Match]:
    """The matches in the command lines that the host saw, the earliest first."""
    sessions = filters.marked_sessions(db, selection)
    processes = replace(selection, kinds=(Happening.PROCESS,), severities=(), verdicts=())
    for moment in _until(deadline, Timeline(db, ledger, processes)):
        if (sessions is None or moment.session in sessions) and (found := find(moment.text)):
            yield Match(
                session=moment.session,
                agent=moment.agent or "",
                path="",
                generation=0,
                line=0,
                time=moment.time,
                kind=Happening.PROCESS,
                fate=None,
                before=found[0],
                match=found[1],
                after=found[2],
                pid=moment.pid,
                call=moment.call,
            )
