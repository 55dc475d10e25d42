"""`install`, `uninstall`, `connect`, `disconnect` and `drill`."""

import os
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sentinel.agents.connections import CONNECTABLE
from sentinel.cli import output
from sentinel.cli.main import FAILED
from sentinel.cli.options import Place, Target, json_option, on_store, placed
from sentinel.cli.passphrase import asker, can_ask, passphrase_option
from sentinel.config import installation
from sentinel.config.installation import Installation
from sentinel.model.errors import SentinelError
from sentinel.model.text import path_of
from sentinel.witness.address import Address

if TYPE_CHECKING:
    from sentinel.install.connecting import User

agents_option = click.option(
    "--agent", "agents", type=click.Choice(list(CONNECTABLE)), multiple=True, help="Only this agent. May be repeated."
)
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
        output.say("That is the plan. Nothing was changed.")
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
        output.say("That is the plan. Nothing was changed.")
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


@click.command()
@agents_option
@dry_run_option
@on_store
def connect(target: Target, agents: tuple[str, ...], dry_run: bool) -> int:
    """Have each agent report its calls to Sentinel, so that a forged one is caught.

    It edits the agents' settings, and keeps all else in them. Exits 3 if an agent could not be connected.
    """
    from sentinel.agents import connections
    from sentinel.agents.registry import AGENTS
    from sentinel.install import connecting, steps

    user, others = _watched(target, "connect", dry_run)
    plan = connecting.connect(user, agents) if others is None else connecting.connect_machine([user, *others], agents)
    steps.carry_out(plan, output.step, dry_run=dry_run)
    failed = any(step.failed for step in plan)
    if dry_run:
        output.say("That is the plan. Nothing was changed.")
        return FAILED if failed else 0
    states = [
        (AGENTS[name].title, connections.state(name, folder, user.uid, user.home))
        for name in agents or CONNECTABLE
        for folder in user.folders(name)
    ]
    for title, found in states:
        if found.state == "disabled":
            output.say(f"{title} does not report yet. {found.why}")
    if connected := dict.fromkeys(title for title, found in states if found.state == "connected"):
        output.say(f"Connected: {', '.join(connected)}. A session that is open now reports once it is restarted.")
    elif not states:
        output.say("No agent that can be connected is installed. To connect one beforehand, name it with --agent.")
    return FAILED if failed else 0


@click.command()
@agents_option
@dry_run_option
@on_store
def disconnect(target: Target, agents: tuple[str, ...], dry_run: bool) -> int:
    """Take Sentinel out of each agent's settings again."""
    from sentinel.install import connecting, steps

    user, others = _watched(target, "disconnect", dry_run)
    if others:
        raise SentinelError("The managed settings serve other watched users too. To stop watching one, uninstall.")
    if others is None:
        plan = connecting.disconnect(user, agents, keep_files=bool(target.installation))  # systemd holds the socket
    else:
        plan = connecting.disconnect_machine(user, [], agents)
    steps.carry_out(plan, output.step, dry_run=dry_run)
    if any(step.failed for step in plan):
        return FAILED
    if dry_run:
        output.say("That is the plan. Nothing was changed.")
    else:
        output.say("Disconnected." if plan else "No agent was connected.")
    return 0


def _watched(target: Target, command: str, dry_run: bool) -> tuple["User", list["User"] | None]:
    """Returns the watched user and, at the isolated level, the others who share the machine's managed settings."""
    from sentinel.install import watched_user
    from sentinel.install.connecting import User
    from sentinel.ledger import earlier_runs
    from sentinel.ledger.reader import Reader
    from sentinel.scope.plan import make_plan

    service = target.installation
    if service and service.protection == "isolated":
        if os.geteuid() != 0 and not dry_run:
            raise SentinelError(f"At the isolated level the settings are root's: sudo sentinel {command}")
        os.umask(0o022)
        environ = watched_user.environment_of(watched_user.account_for(str(service.uid), None))
        others = [User.of(each, {}) for each in installation.isolated_ones() if each.uid != service.uid]
        return User.of(service, environ), others
    earlier = None
    if target.store.ledger.exists():
        with suppress(SentinelError), closing(Reader.open(target.store.path)) as ledger:  # this needs no sound store
            earlier = earlier_runs.last_start(ledger)
    plan = make_plan(target.options(), earlier, live=True)
    if plan.homes:
        raise SentinelError("This store holds many homes. Name another with --store, and one home with --home.")
    if plan.owner == 0 and os.environ.get("SUDO_UID", "0") != "0":
        raise SentinelError(f"With sudo this would {command} root's agents. Leave out sudo.")
    is_own = os.path.realpath(Path.home()) == plan.home
    bases = (*plan.bases, *(service.bases if service else ()))
    return User(Path(plan.home), plan.owner, bases, os.environ if is_own else {}), None


@click.command()
@json_option
@on_store
def drill(target: Target, as_json: bool) -> int:
    """Stage harmless tamperings, and show which the running daemon catches.

    Exits 3 if it missed one that it should have caught.
    """
    from sentinel.api import client
    from sentinel.api.drill import Patience, stage

    missed = False
    for outcome in stage(target.read, Patience(lambda: client.probe(target.store), output.note)):
        missed = missed or outcome.result == "missed"
        if as_json:
            output.print_json([outcome])
        elif outcome.result == "caught":
            output.say(f"caught in {outcome.seconds:.1f} s (finding {outcome.finding})", lead=outcome.stage, indent=13)
        else:
            verb = "MISSED" if outcome.result == "missed" else "cannot be caught"
            output.say(f"{verb}: {outcome.reason}", lead=outcome.stage, indent=13)
    if not as_json:
        output.say("The drill's findings are filed as `info`, and its alerts say that they are a drill.")
    return FAILED if missed else 0
