"""A secret is often named only in a tool's output, which a report or an export leaves out, and then used bare."""

from itertools import islice

from sentinel.cli.options import Target
from sentinel.model.selection import Selection
from sentinel.report.redaction import Redactor
from sentinel.service.requests import Sessions, Show

_SESSIONS = 50
_BATCH = 5000


def informed_redactor(target: Target, selection: Selection) -> Redactor:
    """It has learned from all that the latest of the chosen sessions say, whenever they said it."""
    wanted = Selection(agents=selection.agents, projects=selection.projects, sessions=selection.sessions)
    found = sorted(target.read(Sessions(selection=wanted)), key=lambda each: each.last_active or "")
    redactor, latest = Redactor(), tuple(dict.fromkeys(each.id for each in reversed(found)))[:_SESSIONS]
    texts = (turn.text for turn in target.read(Show(selection=Selection(sessions=latest))))
    while batch := list(islice(texts, _BATCH)):
        redactor.learn(batch)
    return redactor
