from pathlib import Path

import click

from sentinel.api.requests import Holds
from sentinel.cli import output
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.passphrase import asker, passphrase_option
from sentinel.model.erasure import HoldView
from sentinel.model.errors import SentinelError
from sentinel.model.text import counted, short_id, text_of


@click.command()
@click.argument("sessions", metavar="[SESSION]...", nargs=-1)
@click.option("--release", is_flag=True, help="Lift the hold on these sessions.")
@click.option("--note", default="", metavar="TEXT", help="Why. It is sealed with the hold.")
@passphrase_option
@json_option
@on_store
def hold(
    target: Target, sessions: tuple[str, ...], release: bool, note: str, passphrase_file: Path | None, as_json: bool
) -> None:
    """Keep sessions from expiring or being erased.

    With no SESSION, list the holds.
    """
    from sentinel.api import actions, erasures, operator_key

    if not sessions and (release or note):
        raise click.UsageError("Name at least one session.")
    held: list[HoldView] = list(target.read(Holds()))
    if not sessions:
        if as_json:
            output.print_json(held)
        elif held:
            rows = ((output.session(each.session), output.moment(each.time), each.by, each.note) for each in held)
            output.table(("SESSION", "SINCE", "BY", "NOTE"), rows)
        else:
            output.say("No session is on hold.")
        return
    actions.check_note(note)
    operator_key.check_rights(target.store)
    chosen = erasures.resolve_sessions(target.store, map(text_of, sessions))
    if release and (free := sorted(set(chosen) - {each.session for each in held})):
        raise SentinelError(f"Session {short_id(free[0])} is not on hold. See: sentinel hold")
    signer = actions.unlock(target.store, asker(passphrase_file))
    erasures.sign_holds(target.store, signer, chosen, text_of(note), release=release)
    late = [] if release else erasures.too_late_to_hold(target.store, chosen)
    if as_json:
        output.print_json([{"released": chosen} if release else {"held": chosen, "already_gone": late}])
    else:
        output.say(f"{'Released' if release else 'Holding'} {counted(len(chosen), 'session')}.")
    for session in late:
        output.note(
            f"Warning: Session {short_id(session)} had already expired or been erased. The hold keeps only what it has"
            " written since, or writes later."
        )
