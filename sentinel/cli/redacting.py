"""Redaction for the commands whose output is passed on."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

import click
from msgspec.structs import replace

from sentinel.api.requests import Sessions, Unread
from sentinel.cli.options import Target
from sentinel.investigate.records import Said
from sentinel.model.text import UUID
from sentinel.model.views import FindingView, IncidentView, Selection

if TYPE_CHECKING:
    from sentinel.redaction.redactor import Redactor

redact_option = click.option("--redact/--no-redact", default=None, help="Take out secrets, which is the default.")

_Value = TypeVar("_Value")
_IDS = ("kind", "agent", "session", "sessions", "call", "calls")  # which scripts hand to other commands
_SESSIONS = 50
_WORD, _DIGIT, _PIECE = re.compile(r"[^\s/]{8,}"), re.compile(r"\d"), 8
_MOST_PIECES = 100_000  # that one pattern can hold. With more, no text is dropped
_SESSIONS_ASKED = 1000  # at a time, since a daemon limits a request's size


def without_secrets(value: _Value, redact: bool | None, said: Iterable[Said] = ()) -> _Value:
    """For findings and remarks. `redact` is the option as it was given, and `said` is more to learn secrets from."""
    if redact is False or not value:
        return value
    from sentinel.redaction.redactor import Redactor  # slow to import

    redactor = Redactor(_IDS)
    redactor.learn(value)
    for each in said:
        redactor.remember(each.secrets)
        redactor.learn(each.texts)
    return redactor.all(value)


def said_around(target: Target, rows: Iterable[FindingView | IncidentView]) -> Iterator[Said]:
    """Yields the kept secrets, and the texts of the rows' sessions that may name a secret which a row quotes bare.

    To look for secrets in a text takes far longer than to read it. So texts that share no piece with a row are dropped.
    """
    pieces, sessions = set[str](), dict[str, None]()
    for row in rows:
        if own := {piece for text in _quoted(row) for piece in _pieces(text)}:
            pieces |= own
            sessions |= dict.fromkeys(row.sessions)
    if not pieces:
        return
    from sentinel.redaction.redactor import any_of  # slow to import

    shared = any_of(piece.encode() for piece in pieces).search if len(pieces) <= _MOST_PIECES else bool
    for at in range(0, len(names := tuple(sessions)) or 1, _SESSIONS_ASKED):
        for said in target.read(Unread(names[at : at + _SESSIONS_ASKED], interim=True)):
            yield replace(said, texts=tuple(text for text in said.texts if shared(text.encode(errors="replace"))))


def _quoted(row: FindingView | IncidentView) -> Iterable[str]:
    if isinstance(row, FindingView):
        return row.commands
    return filter(None, (row.command, row.cause.prompt if row.cause else None))


def _pieces(text: str) -> Iterator[str]:
    """Yields each run of eight characters that has a digit. Any secret that can be learned holds such a run."""
    for word in _WORD.findall(UUID.sub(" ", text)):
        yield from filter(_DIGIT.search, (word[at : at + _PIECE] for at in range(len(word) - _PIECE + 1)))


def informed_redactor(target: Target, selection: Selection) -> "Redactor":
    """It has learned from all that the latest of the chosen sessions say, and the secrets that the store has kept.

    A secret is often named only in a tool's output, which a report or an export leaves out, and then used bare.
    """
    from sentinel.redaction.redactor import Redactor

    wanted = Selection(agents=selection.agents, projects=selection.projects, sessions=selection.sessions)
    wanted = replace(wanted, incident=selection.incident)
    found = sorted(target.read(Sessions(selection=wanted)), key=lambda each: each.last_active or "")
    redactor, latest = Redactor(), tuple(dict.fromkeys(each.id for each in reversed(found)))[:_SESSIONS]
    for said in target.read(Unread(latest)):
        redactor.remember(said.secrets)
        redactor.learn(said.texts)
    return redactor
