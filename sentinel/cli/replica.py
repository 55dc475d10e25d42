import os
from pathlib import Path

import click

from sentinel.cli import output
from sentinel.cli.groups import Group
from sentinel.cli.options import PATH, Target, json_option, on_store
from sentinel.cli.output import counting
from sentinel.cli.replica_options import replica_option, replica_settings
from sentinel.model import clock
from sentinel.model.errors import SentinelError
from sentinel.system.platform import HERE


@click.group(cls=Group)
def replica() -> None:
    """Keep a write-once copy in an S3 bucket."""


@replica.command()
@click.argument("file", type=PATH)
@json_option
def keygen(file: Path, as_json: bool) -> None:
    """Write a new private key to FILE, and print the public key for `replica.encrypt_to`.

    Do this on a machine other than the watched one. If you lose FILE, nobody can read the replica's content.
    """
    from sentinel.replica.encryption import Identity

    recipient = Identity.create(file).recipient
    if as_json:
        output.print_json([{"encrypt_to": recipient}])
    else:
        print(recipient)
        output.note(f"The private key is in {file}. Keep it off the watched hosts, and do not lose it.")


@replica.command()
@replica_option
@click.option("--again", is_flag=True, help="Send all content afresh, as it is now, so that older copies can go.")
@json_option
@on_store
def send(target: Target, url: str | None, again: bool, as_json: bool) -> None:
    """Upload what the replica lacks. The daemon does this by itself."""
    from sentinel.api import uploader
    from sentinel.install import steps
    from sentinel.replica import progress, status

    store = target.store
    is_uploader = target.place.service or (HERE.services == "launchd" and os.geteuid() == 0)
    if store.isolated_for is not None and not is_uploader:
        if not again or os.geteuid() != 0:
            advice = "Try again with sudo." if again else f"To have it try now: {status.retry_command(store)}"
            raise SentinelError(f"At the isolated level the service uploads, under its own account. {advice}")
        uploader.ask_again(store)
        steps.call("systemctl", "restart", f"sentinel-replica@{store.isolated_for}")
        output.say("The service will send all content afresh. See how far it is with: sentinel status")
        return
    settings = replica_settings(target, url)
    if settings.url is None and target.place.service:
        progress.give_up(store)
        return
    if again and not settings.encrypt_to:
        raise SentinelError("There is no content to send again, since `replica.encrypt_to` is not set.")
    os.umask(0o077)
    with counting("Sending") as tell:
        known = uploader.send(store, settings, again=again, tell=lambda now: tell(now.settled, now.entries))
    warnings = [*uploader.seal_disputes(store, known), *status.lock_problems(known, clock.now())]
    warnings += filter(None, [known.omission])
    if as_json:
        sent = {"url": known.url, "host": known.host, "entries": known.entries, "content": bool(known.recipient)}
        output.print_json([sent | {"warnings": warnings}])
        return
    what = "checkpoints, findings and content" if known.recipient else "checkpoints and findings"
    output.say(f"{known.url} has the {what} of {known.entries:,} entries, as the host {known.host}.")
    for warning in warnings:
        output.note(warning)
