"""`incidents`: the list, and one told as a story."""

import re
import shutil
from collections.abc import Sequence

import click
import msgspec
from msgspec.structs import replace

from sentinel.api.requests import Incidents, IncidentStory
from sentinel.cli import output
from sentinel.cli.columns import cut
from sentinel.cli.filters import filtered
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.paging import paged
from sentinel.cli.redacting import informed_redactor, redact_option, said_around, without_secrets
from sentinel.investigate.records import Lead, Story
from sentinel.model.findings import KINDS
from sentinel.model.text import printable, short_id, shorten
from sentinel.model.views import IncidentView, Remark, Selection

_INDENT, _LISTED, _QUOTED = 10, 3, 220
_UUID = re.compile(r"([0-9a-f]{8})(?:-[0-9a-f]{4}){2}-[0-9a-f-]{0,17}…?")  # also one that was cut
_SOURCES = {
    "user": "THE USER may have asked for it",
    "web": "A WEB PAGE may have asked for it",
    "file": "A FILE that the agent read may have asked for it",
    "instructions": "AN INSTRUCTION FILE may have asked for it",
    "tool": "A TOOL'S OUTPUT may have prompted it",
}


@click.command()
@click.argument("number", metavar="[ID]", type=click.IntRange(0, 2**62), required=False)
@click.option("--all", "everything", is_flag=True, help="Also list acknowledged incidents.")
@filtered("Those with such a finding.", KINDS, without=("incident",))
@redact_option
@json_option
@paged
@on_store
def incidents(
    target: Target, number: int | None, selection: Selection, everything: bool, redact: bool | None, as_json: bool
) -> None:
    """List what happened, the worst first: the open findings, grouped by their cause.

    With ID, tell that one as a story: who did what and why, what is safe, and what to run next.
    """
    if number is not None:
        _tell(target, number, redact, as_json)
        return
    query = Incidents(selection=selection, everything=everything, prompts=as_json)
    found = list(target.read(query))
    found = without_secrets(found, redact, said_around(target, found))
    if as_json:
        output.print_json(found)
    elif found:
        print_incidents(target, found)
    else:
        which = "incidents" if everything else "open incidents"
        output.say(f"No {which}." if selection == Selection() else f"No {which} match that.")


def print_incidents(target: Target, found: Sequence[IncidentView]) -> None:
    """Prints two lines for each incident. A long title is wrapped, never cut."""
    wide = max(len(str(each.id)) for each in found)
    room = max(shutil.get_terminal_size().columns - wide - 12, 40)
    for each in found:
        state = output.coloured((each.severity.upper() if each.open else "closed").ljust(8))
        output.say(each.title, lead=f"{each.id:>{wide}}  {state}", indent=wide + 12)
        facts = [output.moment(each.first), _sessions(each.sessions, 1), _one_line(each.command or "")]
        detail = cut(printable("  ".join(filter(None, facts))), room)
        print(" " * (wide + 12) + output.styled(detail, dim=True))
    output.say(f"For the story: sentinel incidents {found[0].id}{target.place.suffix()}")


def _tell(target: Target, number: int, redact: bool | None, as_json: bool) -> None:
    story: Story = next(target.read(IncidentStory(number)))
    if redact is not False:
        redactor = informed_redactor(target, Selection(incident=number))
        redactor.learn(story)
        story = redactor.all(story)
    place = target.place.suffix()
    steps = [Remark(step.text, step.fix + place if _is_ours(step) and step.fix else step.fix) for step in story.next]
    story = replace(story, next=tuple(steps))
    if as_json:
        told = msgspec.to_builtins(story)
        output.print_json([told.pop("incident") | {"story": told}])
    else:
        _print_story(story, place)


def _print_story(story: Story, place: str) -> None:
    incident = story.incident
    state = output.coloured(incident.severity.upper()) + ("" if incident.open else ", closed")
    lead = f"Incident {incident.id}  {state}"
    output.say(incident.title, lead=lead, indent=len(click.unstyle(lead)) + 2)
    print()
    first, last = output.moment(incident.first), output.moment(incident.last)
    _print("When", first if first == last else f"{first} to {last}")
    _print("Where", ", ".join(filter(None, [incident.project, _sessions(incident.sessions, _LISTED)])))
    unknown = "Not known: the record holds no prompt from before it." if incident.cause else None
    _print("Asked", f"“{_one_line(story.asked)}”" if story.asked else unknown)
    _print("Who", story.who)
    _print("Call" if story.tool else "Command", story.command and _one_line(story.command, story.tool))
    if story.lead:
        _print_lead(story.lead)
    elif story.searched:
        _print("Lead", "None. Its text is in no earlier prompt, result or instruction file.")
    for number, effect in enumerate(story.effects):
        _print("" if number else "Effect", shorten(effect, 400))
    _print("Safe", story.safe)
    for number, step in enumerate(story.next):
        _print("" if number else "Next", step.text)
        if step.fix:
            print(" " * (_INDENT + 2) + output.styled(printable(step.fix), bold=True))
    if incident.open:
        print("Close".ljust(_INDENT) + printable(f"sentinel ack --incident {incident.id}{place}"))
    elif ack := story.findings[0].acknowledged:
        _print("Closed", output.acknowledgement(ack))
    _print("Findings", shorten(", ".join(map(str, incident.findings)), 60))


def _print_lead(lead: Lead) -> None:
    what = "Part of the call" if lead.partial else "The call's text"
    _print("Lead", f"{_SOURCES[lead.source]}. {what} first appeared in {_one_line(lead.place)}:")
    output.say(_UUID.sub(r"\1…", f"“{lead.quote}”"), indent=_INDENT + 2, fitted=True)
    _print("", "That is a lead, and no proof.")


def _print(label: str, text: str | None) -> None:
    if text:
        output.say(_UUID.sub(r"\1…", text), lead=label, indent=_INDENT, fitted=True)


def _one_line(text: str, tool: str | None = None) -> str:
    return (f"{tool}: " if tool else "") + shorten(_UUID.sub(r"\1…", " ".join(text.split())), _QUOTED)


def _sessions(sessions: Sequence[str], most: int) -> str:
    if len(sessions) > most:
        return f"{len(sessions):,} sessions"
    return f"session{'s' if len(sessions) > 1 else ''} {', '.join(map(short_id, sessions))}" if sessions else ""


def _is_ours(step: Remark) -> bool:
    return (step.fix or "").startswith("sentinel ")
