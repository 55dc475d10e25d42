"""`connect` and `disconnect`."""

import os
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sentinel.agents.connections import CONNECTABLE
from sentinel.cli import output
from sentinel.cli.install import PLANNED, dry_run_option
from sentinel.cli.main import FAILED
from sentinel.cli.options import Target, on_store
from sentinel.config import installation
from sentinel.model.errors import SentinelError

if TYPE_CHECKING:
    from sentinel.install.connecting import User

agents_option = click.option(
    "--agent", "agents", type=click.Choice(list(CONNECTABLE)), multiple=True, help="Only this agent. May be repeated."
)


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
        output.say(PLANNED)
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
        output.say(PLANNED)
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
