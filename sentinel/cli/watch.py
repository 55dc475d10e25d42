import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice

import click
import msgspec

from sentinel.api.page_records import Pulse
from sentinel.api.requests import Follow, Status
from sentinel.cli import output
from sentinel.cli.columns import cut
from sentinel.cli.filters import filtered, session_argument
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.redacting import redact_option
from sentinel.model import clock
from sentinel.model.calls import ACCUSED, Verdict
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.text import printable, shorten
from sentinel.model.views import CallView, IncidentView, Selection
from sentinel.redaction.redactor import may_be_secret
from sentinel.web.masking import Masking

_REMEMBERED = 20_000  # calls, so that a later verdict is told as one
_RETRY_SECONDS = 1
_Event = tuple[str, CallView | IncidentView]


@click.command()
@session_argument()
@filtered("", (), without=("since", "until", "incident", "kind"))
@redact_option
@json_option
@on_store
def watch(target: Target, selection: Selection, redact: bool | None, as_json: bool) -> None:
    """Follow calls, verdicts and incidents as they come, until Ctrl-C.

    It begins with the incidents that are open. --verdict narrows the calls and the incidents, --severity the incidents.
    """
    running = next(target.read(Status())).running
    with suppress(KeyboardInterrupt), closing(Masking(target.read, target.store)) as masking:
        for event, row in _events(_pulses(target, selection, None if redact is False else masking, running=running)):
            if as_json:
                output.print_json([{"event": event} | msgspec.to_builtins(row)])
            elif isinstance(row, IncidentView):
                _print_incident(row)
            elif event == "call" or row.verdict is not Verdict.UNVERIFIABLE:  # which only says that it has ended
                _print_call(row)
            sys.stdout.flush()


def _pulses(target: Target, selection: Selection, masking: Masking | None, *, running: bool) -> Iterator[Pulse]:
    """It goes on from where it was when the daemon is restarted."""
    since, failure, was_wary = None, None, False
    if masking:
        masking.warm_up()
    while True:
        try:
            for pulse in target.read(Follow(since, selection)):
                if since is None or failure:
                    idle = "" if running or failure else " No daemon is running, so only a scan brings news."
                    output.note(f"Watching. Stop with Ctrl-C.{idle}")
                wary = bool(masking and _may_show_a_secret(pulse) and not masking.learn())
                if wary and not was_wary:
                    was_wary = True
                    output.note("Until the store has been read for secrets, every word that could be one is masked.")
                shown = masking.masked(pulse, wary=wary) if masking else pulse
                since, failure = pulse.entries, None
                yield shown
        except SentinelError as error:
            if since is None or isinstance(error, Tampered):
                raise
            if not failure:
                output.note(f"{error} Trying again.")
            failure = error
        time.sleep(_RETRY_SECONDS)


def _may_show_a_secret(pulse: Pulse) -> bool:
    calls = (f"{call.command or ''} {call.target or ''} {call.reason}" for call in pulse.calls)
    incidents = (f"{each.title} {each.command or ''}" for each in pulse.incidents or ())
    return any(map(may_be_secret, (*calls, *incidents)))


def _events(pulses: Iterator[Pulse]) -> Iterator[_Event]:
    verdicts: dict[int, Verdict] = {}
    incidents: dict[int, IncidentView] = {}
    for pulse in pulses:
        for call in pulse.calls:
            before = verdicts.get(key := hash((call.number, call.id)))
            verdicts[key] = call.verdict
            if before is not call.verdict:
                yield "verdict" if before else "call", call
        for key in list(islice(verdicts, max(len(verdicts) - _REMEMBERED, 0))):
            del verdicts[key]
        if pulse.incidents is None:
            continue
        known, incidents = incidents, {each.id: each for each in pulse.incidents}
        for each in reversed(pulse.incidents):
            if not (told := known.get(each.id)) or (told.severity, told.title) != (each.severity, each.title):
                yield "incident", each
        # One that was merged into another has not been closed.
        remaining = {finding for each in pulse.incidents for finding in each.findings}
        closed = (each for each in known.values() if remaining.isdisjoint(each.findings))
        yield from (("incident", msgspec.structs.replace(each, open=False)) for each in closed)


def _print_call(call: CallView) -> None:
    lead = f"{_time(call.time)}  {printable(output.session(call.session))}  "
    what = printable(f"{shorten(call.tool, 24)}: {shorten(call.command or call.target or '', 2000)}")
    room = output.width() and max(output.width() - len(lead) - 14, 20)
    print(f"{lead}{output.coloured(call.verdict.ljust(12))}  {cut(what, room) if room else what}")
    if call.verdict in ACCUSED:
        output.say(f"^ {call.reason}", indent=4)


def _print_incident(incident: IncidentView) -> None:
    state = output.coloured(incident.severity.upper()) if incident.open else "closed"
    lead = f"{_time(incident.last if incident.open else None)}  Incident {incident.id}  {state}"
    advice = f". See: sentinel incidents {incident.id}" if incident.open else "."
    output.say(incident.title + advice, lead=lead, indent=len(click.unstyle(lead)) + 2)


def _time(stamp: str | None) -> str:
    return output.moment(stamp or clock.rfc3339(clock.now()))
