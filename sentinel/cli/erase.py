import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sentinel.api.requests import Identify, Secrets
from sentinel.cli import output
from sentinel.cli.options import PATH, Target, json_option, on_store
from sentinel.cli.passphrase import asker, can_ask, passphrase_option
from sentinel.config import decode_text, read_text
from sentinel.model.entries import Kind
from sentinel.model.errors import SentinelError
from sentinel.model.text import byte_size, counted, short_id, text_of

if TYPE_CHECKING:
    from sentinel.erasure.plan import Plan
    from sentinel.erasure.secrets import Secret

_LISTED = 10
_LONGEST_INPUT = 1 << 20
_NOUNS: dict[int, tuple[str, str]] = {
    Kind.HOST: ("batch of host events", "batches of host events"),
    Kind.WITNESS: ("agent's report", "agent's reports"),
    Kind.VERDICT: ("verdict", "verdicts"),
    Kind.FINDING: ("finding", "findings"),
    Kind.PROCESSES: ("list of processes", "lists of processes"),
    Kind.OPERATOR: ("operator's action", "operator's actions"),
}


@click.command()
@click.argument("session", required=False)
@click.option("--secret", is_flag=True, help="The records that hold a secret. It is asked for, or read from a pipe.")
@click.option("--secret-file", type=PATH, metavar="FILE", help="The same, with a secret on each line of this file.")
@click.option("--secret-id", metavar="ID", help="The same, for one that `sentinel secrets` lists.")
@click.option("--note", default="", metavar="TEXT", help="Why. It is sealed with the erasure.")
@click.option("--dry-run", is_flag=True, help="Say what would be erased, and erase nothing.")
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
@passphrase_option
@json_option
@on_store
def erase(
    target: Target,
    session: str | None,
    secret: bool,
    secret_file: Path | None,
    secret_id: str | None,
    note: str,
    dry_run: bool,
    yes: bool,
    passphrase_file: Path | None,
    as_json: bool,
) -> None:
    """Remove a session, or the records that hold a secret, from the store for good.

    The erasure is sealed, and `verify` lists it. Your own files are left as they are.
    """
    from sentinel.api import actions, erasures, operator_key

    if session is not None and secret:
        raise click.UsageError("--secret takes no value, since a command line is recorded. Run it alone, to be asked.")
    if [session is not None, secret, secret_file is not None, secret_id is not None].count(True) != 1:
        raise click.UsageError("Give one of SESSION, --secret, --secret-file and --secret-id.")
    actions.check_note(note)
    store = target.store
    operator_key.check_rights(store)
    erasures.make_room(store)
    next(target.read(Identify()))  # refuses a wrong store, home or settings file
    if not (dry_run or yes or sys.stdin.isatty()):
        raise SentinelError("Erasing cannot be undone. Run it in a terminal to confirm, or add --yes.")
    if not dry_run and store.isolated_for is None and not can_ask(passphrase_file):
        asker(None)(False)  # raises the error for a missing passphrase now, before the slow search
    wanted = text_of(session) if session is not None else _secret(target, secret_file, secret_id, note)
    prepared = erasures.prepare(store, wanted)
    plans, scrubbed = [prepared.plan], True
    if not as_json and (dry_run or not yes or not prepared.plan.entries):
        _print(plans, "Would erase" if dry_run else "This erases", prepared.open_findings)
    if not dry_run:
        if prepared.plan.entries:
            if not yes:
                click.confirm("Erase it for good?", abort=True, err=True)
            erasures.make_room(store)
            plans = erasures.erase(store, actions.unlock(store, asker(passphrase_file)), prepared, text_of(note))
        scrubbed = erasures.finish_scrubbing(store)
    remains = erasures.remains(store, plans)
    if as_json:
        output.print_json([_summary(plans) | {"dry_run": dry_run, "scrubbed": scrubbed, "remains": remains}])
    else:
        if not dry_run and prepared.plan.entries:
            _print(plans, "Erased", 0)
        for number, text in enumerate(remains):
            output.say(text, lead="" if number else "Remains:", indent=9)
    if not scrubbed:
        raise SentinelError(
            "Copies may linger in the store's files, because it is being read or is damaged, or its disk refuses"
            " writes. Put that right, and run this again."
        )


def _secret(target: Target, file: Path | None, listed: str | None, note: str) -> "Secret":
    from sentinel.api import actions
    from sentinel.erasure.secrets import Secret

    if listed is not None:
        if not (found := next(target.read(Secrets(wanted=text_of(listed))), None)):
            raise SentinelError("No credential has that id. See: sentinel secrets")
        output.note(f"That is the {found.kind} {found.masked}.")
        text = found.value
    elif file:
        text = read_text(file)
    elif sys.stdin.isatty():
        text = click.prompt("The secret", hide_input=True, err=True)
    else:
        text = decode_text(sys.stdin.buffer.read(_LONGEST_INPUT + 1), "The secret")
    secret = Secret(text)
    if secret.is_in(note) or secret.is_in(actions.who()):
        raise SentinelError(
            "The note and your user name are sealed with the erasure, and one of them holds the secret."
        )
    return secret


def _summary(plans: list["Plan"]) -> dict[str, object]:
    kinds = sum((plan.kinds for plan in plans), Counter[int]())
    return {
        "entries": len({entry for plan in plans for entry in plan.entries}),
        "kinds": {_name(kind): count for kind, count in sorted(kinds.items())},
        "bytes": sum(plan.bytes for plan in plans),
        "paths": sorted({path for plan in plans for path in plan.paths}),
        "sessions": sorted({session for plan in plans for session in plan.sessions}),
    }


def _name(kind: int) -> str:
    return next((each.name.lower() for each in Kind if each == kind), str(kind))


def _print(plans: list["Plan"], verb: str, open_findings: int) -> None:
    first, kinds = plans[0], sum((plan.kinds for plan in plans), Counter[int]())
    if not kinds:
        output.say("Nothing of that session is left." if first.session else "The store does not hold that secret.")
        return
    paths = sorted({path for plan in plans for path in plan.paths})
    output.say(f"{verb} {f'session {short_id(first.session)}' if first.session else 'the secret'}:")
    if paths:
        output.say(f"{byte_size(sum(plan.bytes for plan in plans))} of {counted(len(paths), 'file')}", indent=2)
    for path in paths[:_LISTED]:
        output.say(path, indent=4)
    if len(paths) > _LISTED:
        output.say(f"and {len(paths) - _LISTED:,} more", indent=4)
    named: Counter[tuple[str, str]] = Counter()
    for kind, count in kinds.items():
        if kind != Kind.DATA:
            named[_NOUNS.get(kind, ("other record", "other records"))] += count
    for (singular, plural), count in named.items():
        output.say(f"text in {count:,} {singular if count == 1 else plural}", indent=2)
    if open_findings:
        output.say(f"This takes evidence from {counted(open_findings, 'open finding')}. See: sentinel findings")
