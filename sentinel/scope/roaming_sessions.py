"""Masks what a session does in an excluded project, where its agent does not say which project the session is in.

`Whereabouts` tells where the session enters such a project and where it leaves. A result or a reply seldom names a
path, so all the records between those two are masked. The session's other records are sealed.

A rewrite may drop the record that entered. The sealed copy still shows between which records the masks stood, so the
session is taken to enter there all the same. Nothing else of a masked record is kept, not even a hash.
"""

import io
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec

from sentinel.agents.framing import NOT_JSON
from sentinel.mirror.shared_ranges import first_difference
from sentinel.model import masks
from sentinel.scope.whereabouts import Context, Places, Step, Whereabouts

_LISTS = ("messages", "history", "requests")  # of a document or a snapshot. Each item is a record
_SNAPSHOT = "v"  # in a log of operations, the member that holds one
_PADDING = re.compile(masks.EXCLUDED + b"*")
_members = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode

_Kind = Literal["whole", "item", "member"]  # a line or a document; a record in a list; any other value beside that list


class _Piece(NamedTuple):
    """A part of a file that can be masked alone."""

    start: int
    text: bytes
    kind: _Kind
    key: tuple[int, int]  # its hash, and how many equal pieces came before it

    @property
    def is_mask(self) -> bool:
        return len(self.text) > len(masks.ITEM) and self.text.removeprefix(masks.ITEM).isspace()


class _Outline:
    """Where the masks stand among a sealed copy's records."""

    def __init__(self, pieces: Sequence[_Piece]) -> None:
        records = [piece for piece in pieces if piece.kind != "member"]
        self._lengths = [len(piece.text) if piece.is_mask else 0 for piece in records]
        self._numbers = {piece.key: number for number, piece in enumerate(records)}
        self.has_masks = any(self._lengths)

    def covers(self, other: "_Outline") -> bool:
        return self._numbers.keys() >= other._numbers.keys()

    def gaps(self, pieces: Sequence[_Piece]) -> Iterator[tuple[list[_Piece], list[int]]]:
        """Yields each run of unsealed records, with the lengths of what was sealed there. All but a mask's are 0."""
        gap, last = list[_Piece](), -1
        for piece in (piece for piece in pieces if piece.kind != "member"):
            if (number := self._numbers.get(piece.key)) is None:
                gap.append(piece)
            elif number > last:
                yield gap, self._lengths[last + 1 : number]
                gap, last = [], number
        yield gap, self._lengths[last + 1 :]


class RoamingSession:
    """Masks one file, or one session of a database."""

    def __init__(
        self,
        excluded: Callable[[], Places],
        no_longer_excluded: Callable[[], Places | None],
        roams: Callable[[bytes], bool],
        began: Callable[[], str | None],
        *,
        document: bool,
    ) -> None:
        self._excluded, self._no_longer_excluded = excluded, no_longer_excluded
        self._roams, self._began, self._document = roams, began, document
        self._steps: dict[tuple[int, Context], Step] = {}  # by a record's hash, so that each is read once
        self._hidden: set[int] = set()  # these stay masked, wherever a rewrite puts them
        self._outline = _Outline(())
        self._first_work: str | None = None

    @property
    def has_masks(self) -> bool:
        return bool(self._hidden)

    def mask(self, actual: bytes, sealed: bytes) -> Iterator[bytes]:
        """Yields `actual` with masks.

        A record that is sealed already stays, so that naming a path cannot take it back.
        """
        if not self._roams(sealed or actual):
            yield actual
            return
        before, pieces = self._pieces(sealed), self._pieces(actual)
        outline = _Outline(before)
        is_half_rewritten = self._outline.covers(outline) or (self._document and not _is_json(sealed))
        if outline.has_masks or not is_half_rewritten:
            self._outline = outline
        kept, excluded = {piece.key[0] for piece in before}, self._in_excluded_projects(pieces)
        hidden, at = set(), 0
        for piece in pieces:
            (start, text, kind, (key, _)), is_excluded = piece, piece.start in excluded
            if kind == "whole" and not _is_json(text):
                # While it is being written, the path may be yet to come.
                if not self._document and start + len(text) == len(actual) and text.lstrip(BOM_UTF8).startswith(b"{"):
                    actual = actual[:start]
                    break
                if self._document and (is_excluded or self._hidden or self._outline.has_masks):
                    yield actual[: first_difference(actual, sealed)]
                    return
            if key not in kept and (is_excluded or key in self._hidden) and len(text) > len(masks.ITEM):
                yield actual[at:start] + (b"" if kind == "whole" else masks.ITEM).ljust(len(text), masks.EXCLUDED)
                at = start + len(text)
                hidden.add(key)
        self._hidden = hidden or self._hidden
        yield actual[at:]

    def _in_excluded_projects(self, pieces: Sequence[_Piece]) -> set[int]:
        """Returns where the pieces start that are work in an excluded project."""
        places, steps = self._excluded(), dict[tuple[int, Context], Step]()

        def walk(entries: set[int]) -> tuple[set[int], set[int]]:
            """Returns the pieces that name an excluded path, and those that are inside."""
            session, naming, inside = Whereabouts(places, self._began() or self._first_work), set(), set()
            for piece in pieces:
                key = piece.key[0], session.context
                step = steps[key] = steps.get(key) or self._steps.get(key) or session.step_of(piece.text)
                if piece.start in entries:
                    session.enter()
                if step.entered:
                    naming.add(piece.start)
                if step.entered if piece.kind == "member" else session.follow(step):
                    inside.add(piece.start)
            self._first_work = session.context.began
            return naming, inside

        was_placed = self._began() or self._first_work
        naming, inside = walk(set())
        if naming and not was_placed and self._first_work:  # which also places the records that came before it
            naming, inside = walk(set())
        if entries := set(self._lost_entries(pieces, naming)):
            inside = walk(entries)[1]
        self._steps = steps
        return inside

    def _lost_entries(self, pieces: Sequence[_Piece], naming: set[int]) -> Iterator[int]:
        """Yields where the session must be taken to enter, since masks stood there and the record that did is gone."""
        if not self._outline.has_masks:
            return
        if places := self._no_longer_excluded():
            session = Whereabouts(places, self._began() or self._first_work)
            naming = naming | {piece.start for piece in pieces if session.follow(session.step_of(piece.text))}
        for gap, lengths in self._outline.gaps(pieces):
            first = next((at for at, length in enumerate(lengths) if length), None)
            if first is None or not gap:
                continue
            in_its_place = (each for at, each in enumerate(gap) if at == first or len(each.text) == lengths[first])
            if not any(each.start in naming for each in in_its_place):
                yield gap[0].start
                alike = set(lengths)  # if their neighbours changed too, the masked records lie further on
                yield from (each.start for each in gap[: len(lengths)] if len(each.text) in alike)

    def _pieces(self, content: bytes) -> list[_Piece]:
        pieces, counts, offset = [], Counter[int](), 0
        for whole in [content] if self._document else io.BytesIO(content):
            line, at = whole.rstrip(b"\r\n"), 0
            values = _values(line.removeprefix(BOM_UTF8)) if self._document or b'"requests"' in line else []
            for value, kind in values or ([(line, "whole")] if line else []):
                start = line.index(value, at)
                padding = _PADDING.match(line, start + len(value)) if value == masks.ITEM else None
                at = padding.end() if padding else start + len(value)
                key = hash(text := line[start:at])
                pieces.append(_Piece(offset + start, text, kind, (key, counts[key])))
                counts[key] += 1
            offset += len(whole)
        return pieces


def _values(text: bytes) -> list[tuple[bytes, _Kind]]:
    """The items of its lists of records, and its other members. Empty unless it has such a list."""
    with suppress(*NOT_JSON):  # then it is taken whole
        if isinstance(members := _members(text), list):
            return [(bytes(item), "item") for item in members]
        inner = {key: _values(bytes(members[key])) for key in (*_LISTS, _SNAPSHOT) if key in members}
        if any(inner.values()):
            return [each for key, value in members.items() for each in inner.get(key) or [(bytes(value), "member")]]
    return []


def _is_json(text: bytes) -> bool:
    with suppress(*NOT_JSON):
        msgspec.json.decode(text.removeprefix(BOM_UTF8), type=msgspec.Raw)
        return True
    return False
