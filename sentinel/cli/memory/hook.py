import os
import shlex
import sys
from pathlib import Path

import click
import msgspec

from sentinel.api.requests import Vaults
from sentinel.cli import output
from sentinel.cli.options import Target, on_store
from sentinel.memory.records import Places
from sentinel.model.errors import SentinelError, describe

_MAX_EVENT = 16 << 20


class _Event(msgspec.Struct):
    """The fields that all agents send."""

    hook_event_name: str
    session_id: str
    cwd: str
    prompt: str


@click.command()
@click.option("--install", is_flag=True, help="Add the hook to the agents' settings.")
@click.option("--uninstall", is_flag=True, help="Take it out again.")
@click.option("--agent", "agents", metavar="NAME", multiple=True, help="Such as codex. Default: each with a folder.")
@on_store
def hook(target: Target, install: bool, uninstall: bool, agents: tuple[str, ...]) -> None:
    """Add the approved skills that bear on a prompt to an agent's context.

    The agent runs this with the prompt on standard input. To set that up: --install.
    """
    if install and uninstall:
        raise click.UsageError("Give either --install or --uninstall.")
    if install or uninstall:
        _set_up(target, agents, install)
    elif agents or sys.stdin.isatty():
        raise click.UsageError("An agent runs this. Give --install or --uninstall.")
    else:
        try:
            _serve(target)
        except Exception as error:  # Whatever is wrong with Sentinel, the agent's prompt must go through.
            output.note(f"sentinel: No skill was delivered. {describe(error)}")


def _serve(target: Target) -> None:
    from sentinel.api.memory import delivery

    try:
        event = msgspec.json.decode(sys.stdin.buffer.read(_MAX_EVENT), type=_Event)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise SentinelError(f"The input is not an agent's event for a prompt: {error}.") from None
    session = event.session_id[:200]
    if found := delivery.deliver(target.store, target.settings(), Path(event.cwd), event.prompt, "hook", session):
        context = "\n\n".join(offer.guidance for offer in found)
        output.print_json(
            [{"hookSpecificOutput": {"hookEventName": event.hook_event_name, "additionalContext": context}}]
        )


def _set_up(target: Target, agents: tuple[str, ...], install: bool) -> None:
    from sentinel.install import prompt_hook

    places: Places = next(target.read(Vaults()))
    # The path by which this was started outlasts an upgrade, where the interpreter's may not.
    named = os.path.basename(sys.argv[0]) == "sentinel"
    program = [os.path.abspath(sys.argv[0])] if named else [sys.executable, "-m", "sentinel"]
    command = shlex.join([*program, "memory", "hook", *target.place.arguments()]) if install else None
    for agent, path, changed in prompt_hook.set_up(places, agents, command, os.environ):
        done = ("Added the hook to", "The hook is already in") if install else ("Took the hook out of", "No hook in")
        output.say(f"{done[not changed]} {path}.")
        if install and (advice := prompt_hook.HOOKS[agent].advice):
            output.say(advice)
