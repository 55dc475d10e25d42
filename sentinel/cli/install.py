"""`install` and `uninstall`."""

import os
from contextlib import suppress
from pathlib import Path

import click

from sentinel.cli import output
from sentinel.cli.options import Place, placed
from sentinel.cli.passphrase import asker, can_ask, passphrase_option
from sentinel.config import installation
from sentinel.config.installation import Installation
from sentinel.model.errors import SentinelError
from sentinel.model.text import path_of
from sentinel.witness.address import Address

PLANNED = "That is the plan. Nothing was changed."
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")


@click.command()
@click.option("--isolated", is_flag=True, help="Run under an account that the agent cannot touch. Needs sudo.")
@click.option("--user", metavar="NAME", help="With --isolated, the user to watch. Default: the one who ran sudo.")
@click.option("--no-connect", is_flag=True, help="Leave the agents' settings alone.")
@dry_run_option
@passphrase_option
@placed
def install(
    place: Place, isolated: bool, user: str | None, no_connect: bool, dry_run: bool, passphrase_file: Path | None
) -> None:
    """Set up the service, connect the agents to it and start it. Or upgrade it in place."""
    from sentinel.install import isolated as isolated_level
    from sentinel.install import steps, watched_user
    from sentinel.install import user as user_level

    if isolated:
        if place.store:
            raise click.UsageError("The isolated level keeps its store in a fixed place, so --store does not apply.")
        if os.geteuid() != 0 and not dry_run:
            raise SentinelError(f"The isolated level is installed by root: {installation.isolate_command()}")
        plan = isolated_level.install(
            watched_user.account_for(user, place.home), place.home, place.config, connect=not no_connect
        )
    elif user:
        raise click.UsageError("--user goes with --isolated.")
    else:
        if passphrase_file:
            asker(passphrase_file)(True)  # a file that cannot be used is refused before anything is changed
        passphrase = asker(passphrase_file) if can_ask(passphrase_file) else None
        plan = user_level.install(place.target().options(), place.config, passphrase, connect=not no_connect)
    if (obstacle := (isolated_level if isolated else user_level).obstacle()) and not dry_run:
        raise SentinelError(obstacle)
    os.umask(0o022)
    steps.carry_out(plan, output.step, dry_run=dry_run)
    if dry_run:
        output.say(PLANNED)
        if obstacle:
            output.say(f"It cannot be carried out here. {obstacle}")
    else:
        if any(step.failed for step in plan):
            output.say(
                f"Not every agent is connected. Mend the file, then run: {'sudo ' if isolated else ''}sentinel connect"
            )
        output.say(
            f"Sentinel is running at the {'isolated' if isolated else 'user'} level. Try it with: sentinel drill"
        )


@click.command()
@click.option("--user", metavar="NAME", help="As root, whose isolated service to remove.")
@dry_run_option
@placed
def uninstall(place: Place, user: str | None, dry_run: bool) -> None:
    """Remove the service, and disconnect the agents. The store stays."""
    from sentinel.install import isolated, steps, watched_user
    from sentinel.install import user as user_level

    if user or place.store or place.home or not user_level.is_installed():
        if (found := _named(place, user)) is None:
            under_sudo = "SUDO_UID" in os.environ and os.geteuid() == 0
            hint = " One at the user level is removed without sudo." if under_sudo else ""
            output.say(f"Sentinel is not installed as a service.{hint}")
            if os.path.lexists(Address.of_home(place.home or Path.home()).client):
                output.say("Agents are connected all the same. To undo that: sentinel disconnect")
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
        plan = user_level.uninstall(found)
    steps.carry_out(plan, output.step, dry_run=dry_run)
    if dry_run:
        output.say(PLANNED)
    else:
        output.say("The service is removed." + (f" The store stays in {store.path}." if store else ""))


def _named(place: Place, user: str | None) -> Installation | None:
    """Finds the service to remove. Unlike a reading command, it never falls back on another user's service."""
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
