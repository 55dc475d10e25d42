import os
from pathlib import Path

import click

from sentinel.cli import output
from sentinel.cli.options import Place, placed
from sentinel.cli.passphrase import asker, can_ask, passphrase_option
from sentinel.model.errors import SentinelError

dry_run_option = click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")


@click.command()
@click.option("--isolated", is_flag=True, help="Run under an account that the agent cannot touch. Needs sudo.")
@click.option("--user", metavar="NAME", help="With --isolated, the user to watch. Default: the one who ran sudo.")
@dry_run_option
@passphrase_option
@placed
def install(place: Place, isolated: bool, user: str | None, dry_run: bool, passphrase_file: Path | None) -> None:
    """Set up the service and start it, or upgrade it in place."""
    from sentinel.config import installation
    from sentinel.install import isolated as isolated_level
    from sentinel.install import steps, watched_user
    from sentinel.install import user as user_level

    if isolated:
        if place.store:
            raise click.UsageError("The isolated level keeps its store in a fixed place, so --store does not apply.")
        if os.geteuid() != 0 and not dry_run:
            raise SentinelError(f"The isolated level is installed by root: {installation.isolate_command()}")
        plan = isolated_level.install(watched_user.account_for(user, place.home), place.home, place.config)
    elif user:
        raise click.UsageError("--user goes with --isolated.")
    else:
        if passphrase_file:
            asker(passphrase_file)(True)  # a file that cannot be used is refused before anything is changed
        passphrase = asker(passphrase_file) if can_ask(passphrase_file) else None
        plan = user_level.install(place.target().options(), place.config, passphrase)
    os.umask(0o022)
    steps.carry_out(plan, output.step, dry_run=dry_run)
    if dry_run:
        output.say("That is the plan. Nothing was changed.")
    else:
        output.say(
            f"Sentinel is running at the {'isolated' if isolated else 'user'} level. Try it with: sentinel drill"
        )
