import shlex

import click
import msgspec

from sentinel.api.requests import Findings
from sentinel.cli import output
from sentinel.cli.destination import redact_option
from sentinel.cli.filters import filtered
from sentinel.cli.known_secrets import without_secrets
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.paging import paged
from sentinel.investigate.advice import next_steps
from sentinel.model.errors import SentinelError
from sentinel.model.findings import KINDS
from sentinel.model.selection import Selection
from sentinel.model.text import printable, shorten
from sentinel.model.views import FindingView, ProcessView, Remark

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

    With ID, tell that one in full, with the next steps.
    """
    if number is not None:
        _tell(target, number, redact, as_json)
        return
    found = without_secrets(list(target.read(Findings(selection=selection, everything=everything))), redact)
    if as_json:
        output.print_json(found)
        return
    for finding in found:
        output.print_finding(finding)
    if not found:
        which = "findings" if everything else "open findings"
        output.say(f"No {which}." if selection == Selection() else f"No {which} match that.")


def _tell(target: Target, number: int, redact: bool | None, as_json: bool) -> None:
    known: list[FindingView] = list(target.read(Findings(everything=True)))
    if not (finding := next((each for each in known if each.id == number), None)):
        latest = ", ".join(str(each.id) for each in known[-8:])
        raise SentinelError(
            f"There is no finding {number}.{f' The latest are: {latest}.' * bool(known)} See: sentinel findings --all"
        )
    from sentinel.agents.naming import without_wrappers  # brings in the parsers

    # Redacted as a list, so that a secret which another finding names is known here too.
    finding, plain, *_ = without_secrets([finding, without_wrappers(finding), *known], redact)
    place = "".join(f" {shlex.quote(each)}" for each in target.place.arguments())
    steps = [Remark(step.text, step.fix and step.fix + place) for step in next_steps(finding)]
    if as_json:
        output.print_json([msgspec.to_builtins(finding) | {"next": steps}])
        return
    output.print_finding(finding, records=False)
    print()
    _facts(plain)
    related = [each for each in known if each.id != finding.id and {*each.sessions} & {*finding.sessions}]
    _listed("Related", [f"{each.id}  {each.severity}  {each.kind}" for each in related])
    print("\nNext" if steps else "\nThere is nothing to do.")
    for place_in_list, step in enumerate(steps, 1):
        output.say(step.text, lead=f"  {place_in_list}.", indent=5)
        if step.fix:
            print(f"       {output.styled(printable(step.fix), bold=True)}")


def _facts(finding: FindingView) -> None:
    again = (
        f", and {finding.count:,} times in all up to {output.moment(finding.last)}"
        if finding.last and finding.count > 1
        else ""
    )
    _listed("When", [f"{output.moment(finding.time)}{again}. Raised {output.moment(finding.raised)}."])
    _listed("Agent", [finding.agent] if finding.agent else [])
    _listed("Sessions", list(finding.sessions))
    _listed("Files", list(finding.paths))
    if actor := finding.actor:
        chain = [_process(actor, actor.exe), *(f"from {_process(each)}" for each in actor.ancestors)]
        _listed("Process", chain + [f"begun by call {actor.call} of session {actor.session}"] * bool(actor.call))
    elif finding.guess:
        _listed("Process", [f"Not known. A guess, with no host evidence: {finding.guess}"])
    _listed("Calls", list(finding.calls))
    _listed("Commands", list(finding.commands))
    records = sorted(finding.records, key=lambda record: not record.calls)
    lines = [f"{record.fate}, line {record.line:,}: {record.label}" for record in records]
    _listed("Records", lines, finding.lost_records + finding.changed_records)
    _listed(
        "Evidence", [f"ledger entries {shorten(', '.join(map(str, finding.evidence)), 300)}"] * bool(finding.evidence)
    )


def _process(process: ProcessView, exe: str = "") -> str:
    return f"pid {process.pid}: {shorten(shlex.join(process.argv) or exe or 'not known', 400)}"


def _listed(label: str, lines: list[str], total: int = 0) -> None:
    more = max(total, len(lines)) - len(lines[:_LISTED]) if lines else 0
    for number, line in enumerate(lines[:_LISTED] + [f"and {more:,} more"] * (more > 0)):
        output.say(shorten(line, 1000), lead="" if number else label, indent=_INDENT)
