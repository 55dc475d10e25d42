import os
from contextlib import suppress

import click

from sentinel.cli import output
from sentinel.cli.install import dry_run_option
from sentinel.cli.options import Place, placed
from sentinel.config import installation
from sentinel.config.installation import Installation
from sentinel.model.errors import SentinelError
from sentinel.model.text import path_of


@click.command()
@click.option("--user", metavar="NAME", help="As root, whose isolated service to remove.")
@dry_run_option
@placed
def uninstall(place: Place, user: str | None, dry_run: bool) -> None:
    """Remove the service. The store stays."""
    from sentinel.install import isolated, steps, watched_user
    from sentinel.install import user as user_level

    if user or place.store or place.home or not user_level.is_installed():
        if (found := _named(place, user)) is None:
            hint = " One at the user level is removed without sudo." * ("SUDO_UID" in os.environ and os.geteuid() == 0)
            output.say(f"Sentinel is not installed as a service.{hint}")
            return
    else:
        found = None
        with suppress(SentinelError):  # a record that is damaged or gone must not keep the service in place
            found = installation.load(installation.user_record())
    store = found.store if found else None
    if found and found.protection == "isolated":
        if os.geteuid() != 0 and not dry_run:
            raise SentinelError("The isolated level is removed by root. Try again with sudo.")
        plan = isolated.uninstall(watched_user.account_for(str(found.uid), None))
    else:
        plan = user_level.uninstall(store)
    steps.carry_out(plan, output.step, dry_run=dry_run)
    if dry_run:
        output.say("That is the plan. Nothing was changed.")
    else:
        output.say("The service is removed." + (f" The store stays in {store.path}." if store else ""))


def _named(place: Place, user: str | None) -> Installation | None:
    """Unlike a command that reads, this never falls back on the service of somebody who was not named."""

    if user:
        from sentinel.install import watched_user

        record = installation.isolated_record(watched_user.account_for(user, None).pw_uid)
        return installation.load(record) if record.exists() else None
    found = place.target().installation
    if found and place.home and path_of(found.home) != os.path.realpath(place.home):
        return None
    caller = os.environ.get("SUDO_UID", "0") if os.geteuid() == 0 else "0"
    if found and not (place.store or place.home) and caller not in ("0", str(found.uid)):
        raise SentinelError(f"You are not watched, and uid {found.uid} is. To remove that, add: --user {found.uid}")
    return found
