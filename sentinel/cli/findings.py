"""`findings` and `ack`."""

import shlex
from pathlib import Path

import click
import msgspec

from sentinel.api.requests import Findings, Incidents
from sentinel.cli import output
from sentinel.cli.filters import filtered
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.paging import paged
from sentinel.cli.passphrase import asker, passphrase_option
from sentinel.cli.redacting import redact_option, said_around, without_secrets
from sentinel.investigate.wording import next_steps
from sentinel.model.errors import SentinelError
from sentinel.model.findings import KINDS
from sentinel.model.text import counted, printable, shorten, text_of
from sentinel.model.views import FindingView, ProcessView, Remark, Selection

_LISTED, _INDENT = 20, 11


@click.command()
@click.argument("number", metavar="[ID]", type=int, required=False)
@click.option("--all", "everything", is_flag=True, help="Also list `info` and acknowledged findings.")
@filtered("Such as fabricated-call or transcript-deleted.", KINDS)
@redact_option
@json_option
@paged
@on_store
def findings(
    target: Target, number: int | None, selection: Selection, everything: bool, redact: bool | None, as_json: bool
) -> None:
    """List the open warnings and critical findings.

    With ID, show that one in full, with the next steps.
    """
    if number is not None:
        _print_in_full(target, number, redact, as_json)
        return
    found = list(target.read(Findings(selection=selection, everything=everything)))
    found = without_secrets(found, redact, said_around(target, found))
    if as_json:
        output.print_json(found)
        return
    for finding in found:
        output.print_finding(finding)
    if not found:
        which = "findings" if everything else "open findings"
        output.say(f"No {which}." if selection == Selection() else f"No {which} match that.")


def _print_in_full(target: Target, number: int, redact: bool | None, as_json: bool) -> None:
    known: list[FindingView] = list(target.read(Findings(everything=True)))
    if not (finding := next((each for each in known if each.id == number), None)):
        latest = ", ".join(str(each.id) for each in known[-8:])
        hint = f" The latest are: {latest}." if known else ""
        raise SentinelError(f"There is no finding {number}.{hint} See: sentinel findings --all")
    from sentinel.agents.naming import without_wrappers  # brings in the parsers

    # Redacted as a list, so that a secret which another finding names is known here too.
    finding, plain, *_ = without_secrets(
        [finding, without_wrappers(finding), *known], redact, said_around(target, [finding])
    )
    place = target.place.suffix()
    steps = [Remark(step.text, step.fix and step.fix + place) for step in next_steps(finding)]
    if as_json:
        output.print_json([msgspec.to_builtins(finding) | {"next": steps}])
        return
    output.print_finding(finding, records=False)
    print()
    _print_facts(plain)
    related = [each for each in known if each.id != finding.id and {*each.sessions} & {*finding.sessions}]
    _print_list("Related", [f"{each.id}  {each.severity}  {each.kind}" for each in related])
    print("\nNext" if steps else "\nThere is nothing to do.")
    for place_in_list, step in enumerate(steps, 1):
        output.say(step.text, lead=f"  {place_in_list}.", indent=5)
        if step.fix:
            print(f"       {output.styled(printable(step.fix), bold=True)}")


def _print_facts(finding: FindingView) -> None:
    again = (
        f", and {finding.count:,} times in all up to {output.moment(finding.last)}"
        if finding.last and finding.count > 1
        else ""
    )
    _print_list("When", [f"{output.moment(finding.time)}{again}. Raised {output.moment(finding.raised)}."])
    _print_list("Agent", [finding.agent] if finding.agent else [])
    _print_list("Sessions", list(finding.sessions))
    _print_list("Files", list(finding.paths))
    if actor := finding.actor:
        chain = [_process(actor, actor.exe), *(f"from {_process(each)}" for each in actor.ancestors)]
        if actor.call:
            chain.append(f"begun by call {actor.call} of session {actor.session}")
        _print_list("Process", chain)
    elif finding.guess:
        _print_list("Process", [f"Not known. A guess, with no host evidence: {finding.guess}"])
    _print_list("Calls", list(finding.calls))
    _print_list("Commands", list(finding.commands))
    records = sorted(finding.records, key=lambda record: not record.calls)
    lines = [f"{record.fate}, line {record.line:,}: {record.label}" for record in records]
    _print_list("Records", lines, finding.lost_records + finding.changed_records)
    if finding.evidence:
        _print_list("Evidence", [f"ledger entries {shorten(', '.join(map(str, finding.evidence)), 300)}"])


def _process(process: ProcessView, exe: str = "") -> str:
    return f"pid {process.pid}: {shorten(shlex.join(process.argv) or exe or 'not known', 400)}"


def _print_list(label: str, lines: list[str], total: int = 0) -> None:
    shown = lines[:_LISTED]
    if shown and (more := max(total, len(lines)) - len(shown)):
        shown.append(f"and {more:,} more")
    for number, line in enumerate(shown):
        output.say(shorten(line, 1000), lead="" if number else label, indent=_INDENT)


@click.command()
@click.argument("ids", metavar="[ID]...", type=int, nargs=-1)
@click.option(
    "--incident", "incidents", metavar="ID", type=click.IntRange(0, 2**62), multiple=True, help="May be repeated."
)
@click.option("--all", "everything", is_flag=True, help="Everything that is open.")
@click.option("--kind", metavar="KIND", help="Every open finding of this kind.")
@click.option("--session", metavar="SESSION", help="Every open finding on this session.")
@click.option("--note", default="", metavar="TEXT", help="Why. It is sealed with the acknowledgement.")
@click.option("--false-alarm", is_flag=True, help="Record that nothing was wrong.")
@passphrase_option
@json_option
@on_store
def ack(
    target: Target,
    ids: tuple[int, ...],
    incidents: tuple[int, ...],
    everything: bool,
    kind: str | None,
    session: str | None,
    note: str,
    false_alarm: bool,
    passphrase_file: Path | None,
    as_json: bool,
) -> None:
    """Acknowledge incidents or single findings, so that they are no longer open.

    A finding opens again if it happens again or gets worse, and its incident with it.
    """
    from sentinel.api import actions, operator_key

    if [bool(ids), bool(incidents), everything, kind is not None or session is not None].count(True) != 1:
        raise click.UsageError("Give one of: the ids of findings; --incident; --all; --kind, --session or both.")
    operator_key.check_rights(target.store)
    chosen = _of_incidents(target, incidents) if incidents else _chosen(target, ids, kind, session)
    if not chosen and not (everything or incidents):
        raise SentinelError("No open finding matches that. See: sentinel findings")
    if not chosen:
        _print_acknowledged([], [], false_alarm, as_json)
        return
    actions.acknowledge(target.store, chosen, note, false_alarm, asker(passphrase_file))
    still_open = sorted({finding.id for finding in chosen} & {finding.id for finding in target.read(Findings())})
    done = [finding.id for finding in chosen if finding.id not in still_open]
    _print_acknowledged(done, still_open, false_alarm, as_json)


def _chosen(target: Target, ids: tuple[int, ...], kind: str | None, session: str | None) -> list[FindingView]:
    selection = Selection(sessions=(text_of(session),) if session is not None else ())
    found: list[FindingView] = list(target.read(Findings(selection=selection, everything=bool(ids))))
    if missing := sorted(set(ids) - {finding.id for finding in found}):
        raise SentinelError(f"There is no finding {missing[0]}. See: sentinel findings")
    return [finding for finding in found if finding.id in ids or (not ids and kind in (None, finding.kind))]


def _of_incidents(target: Target, numbers: tuple[int, ...]) -> list[FindingView]:
    opened: list[FindingView] = list(target.read(Findings()))
    chosen = (each for number in numbers for each in target.read(Incidents(selection=Selection(incident=number))))
    wanted = {number for incident in chosen for number in incident.findings}
    return [finding for finding in opened if finding.id in wanted]


def _print_acknowledged(done: list[int], still_open: list[int], false_alarm: bool, as_json: bool) -> None:
    if as_json:
        output.print_json([{"acknowledged": done, "still_open": still_open}])
        return
    if not (done or still_open):
        output.say("Nothing of that is open.")
        return
    output.say(f"Acknowledged {counted(len(done), 'finding')}{' as a false alarm' if false_alarm else ''}.")
    for number in still_open:
        output.say(f"Finding {number} is still open, because it has happened again since.")
