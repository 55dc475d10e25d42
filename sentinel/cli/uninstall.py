import os

import click

from sentinel.cli import output
from sentinel.cli.install import dry_run_option
from sentinel.cli.options import Place, placed
from sentinel.model.errors import SentinelError


@click.command()
@click.option("--user", metavar="NAME", help="As root, whose isolated service to remove.")
@dry_run_option
@placed
def uninstall(place: Place, user: str | None, dry_run: bool) -> None:
    """Remove the service. The store stays."""
    from sentinel.service import installation
    from sentinel.service.install import isolated, steps, watched
    from sentinel.service.install import user as user_level

    if user_level.is_installed() and not user:
        plan, store = user_level.uninstall(), None
        if installation.user_record().exists():
            store = installation.load(installation.user_record()).store
    else:
        found = place.target().installation
        if user:
            record = installation.isolated_record(watched.account_for(user, None).pw_uid)
            found = installation.load(record) if record.exists() else None
        if found is None:
            output.say("Sentinel is not installed as a service.")
            return
        if os.geteuid() != 0 and not dry_run:
            raise SentinelError("The isolated level is removed by root. Try again with sudo.")
        plan, store = isolated.uninstall(watched.account_for(str(found.uid), None)), found.store
    steps.carry_out(plan, output.step, dry_run=dry_run)
    if dry_run:
        output.say("That is the plan. Nothing was changed.")
    else:
        output.say("The service is removed." + (f" The store stays in {store.path}." if store else ""))
