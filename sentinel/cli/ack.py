from pathlib import Path

import click

from sentinel.api.requests import Findings
from sentinel.cli import output
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.passphrase import asker, passphrase_option
from sentinel.model.errors import SentinelError
from sentinel.model.selection import Selection
from sentinel.model.text import counted, text_of
from sentinel.model.views import FindingView


@click.command()
@click.argument("ids", metavar="[ID]...", type=int, nargs=-1)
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
    kind: str | None,
    session: str | None,
    note: str,
    false_alarm: bool,
    passphrase_file: Path | None,
    as_json: bool,
) -> None:
    """Acknowledge findings, so that they are no longer open.

    A finding opens again if it happens again or gets worse.
    """
    from sentinel.api import actions, operator_key

    if bool(ids) == (kind is not None or session is not None):
        raise click.UsageError("Give either the ids of findings, or --kind, --session or both.")
    operator_key.check_rights(target.store)
    selection = Selection(sessions=(text_of(session),) if session is not None else ())
    found: list[FindingView] = list(target.read(Findings(selection=selection, everything=bool(ids))))
    if missing := sorted(set(ids) - {finding.id for finding in found}):
        raise SentinelError(f"There is no finding {missing[0]}. See: sentinel findings")
    chosen = [finding for finding in found if finding.id in ids or (not ids and kind in (None, finding.kind))]
    if not chosen:
        raise SentinelError("No open finding matches that. See: sentinel findings")
    actions.acknowledge(target.store, chosen, note, false_alarm, asker(passphrase_file))
    still_open = sorted({finding.id for finding in chosen} & {finding.id for finding in target.read(Findings())})
    done = [finding.id for finding in chosen if finding.id not in still_open]
    if as_json:
        output.print_json([{"acknowledged": done, "still_open": still_open}])
        return
    output.say(f"Acknowledged {counted(len(done), 'finding')}{' as a false alarm' * false_alarm}.")
    for number in still_open:
        output.say(f"Finding {number} is still open, because it has happened again since.")
