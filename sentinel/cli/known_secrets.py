"""Redaction for the commands whose output is passed on."""

from typing import TYPE_CHECKING, TypeVar

import click
from msgspec.structs import replace

from sentinel.api.requests import Sessions, Unread
from sentinel.cli.options import Target
from sentinel.model.views import Selection

if TYPE_CHECKING:
    from sentinel.redaction.redactor import Redactor

redact_option = click.option("--redact/--no-redact", default=None, help="Take out secrets, which is the default.")

_Value = TypeVar("_Value")
_IDS = ("kind", "agent", "session", "sessions", "call", "calls")  # which scripts hand to other commands
_SESSIONS = 50


def without_secrets(value: _Value, redact: bool | None) -> _Value:
    """For findings and remarks. `redact` is the option as it was given."""
    if redact is False or not value:
        return value
    from sentinel.redaction.redactor import Redactor  # slow to import

    redactor = Redactor(_IDS)
    redactor.learn(value)
    return redactor.all(value)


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
