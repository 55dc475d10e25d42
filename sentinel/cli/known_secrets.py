"""Redaction for the commands whose output is passed on."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

import click
from msgspec.structs import replace

from sentinel.api.requests import Sessions, Unread
from sentinel.cli.options import Target
from sentinel.investigate.records import Said
from sentinel.model.views import FindingView, IncidentView, Selection

if TYPE_CHECKING:
    from sentinel.redaction.redactor import Redactor

redact_option = click.option("--redact/--no-redact", default=None, help="Take out secrets, which is the default.")

_Value = TypeVar("_Value")
_IDS = ("kind", "agent", "session", "sessions", "call", "calls")  # which scripts hand to other commands
_SESSIONS = 50
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_WORD = re.compile(r"[^\s/]{8,}")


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
    """Yields the text of the sessions whose quoted commands may hold a secret that only a tool's output names."""
    sessions = dict.fromkeys(session for row in rows if _may_quote_secret(row) for session in row.sessions)
    if sessions:
        yield from target.read(Unread(tuple(sessions)[-_SESSIONS:], interim=True))


def _may_quote_secret(row: FindingView | IncidentView) -> bool:
    commands = row.commands if isinstance(row, FindingView) else (row.command or "",)
    return any(re.search(r"\d", word) for command in commands for word in _WORD.findall(_UUID.sub(" ", command)))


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
