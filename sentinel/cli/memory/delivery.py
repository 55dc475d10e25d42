"""`memory recall`, `mcp`, `hook` and `export`: the ways in which agents get what was approved."""

import os
import shlex
import sys
from pathlib import Path

import click
import msgspec

from sentinel.api.requests import Vaults
from sentinel.cli import output
from sentinel.cli.options import PATH, Target, json_option, on_store
from sentinel.memory.records import Places, Prompt
from sentinel.model.errors import SentinelError, describe
from sentinel.model.text import counted, path_of, printable, text_of

_MAX_EVENT = 16 << 20


@click.command()
@click.argument("words", metavar="[TEXT]", nargs=-1)
@json_option
@on_store
def recall(target: Target, words: tuple[str, ...], as_json: bool) -> None:
    """Print the approved memory that bears on TEXT, or with none, the latest."""
    from sentinel.api.memory import delivery

    target.check_place()
    found = delivery.recall(target.store, target.settings(), text_of(" ".join(words)), Path.cwd(), "cli")
    if as_json:
        output.print_json(found)
    elif found:
        print("\n\n".join("\n".join(map(printable, each.text.expandtabs(4).split("\n"))) for each in found))
    else:
        output.note(delivery.NOTHING)


@click.command()
@on_store
def mcp(target: Target) -> None:
    """Serve `propose` and `recall` to an agent, over MCP on standard input and output."""
    from sentinel.api.memory import tools
    from sentinel.witness.memory_client import serve

    serve(lambda call: tools.answer(target.store, target.settings, call))


@click.command()
@click.option("--install", is_flag=True, help="Add the hook to the agents' settings.")
@click.option("--uninstall", is_flag=True, help="Take it out again.")
@click.option("--agent", "agents", metavar="NAME", multiple=True, help="Such as codex. Default: each with a folder.")
@on_store
def hook(target: Target, install: bool, uninstall: bool, agents: tuple[str, ...]) -> None:
    """Add the approved entries and skills that bear on a prompt to an agent's context.

    The agent runs this with the prompt on standard input. `sentinel connect` sets up a faster hook, which asks the
    daemon. This one needs no daemon. To use it instead, give --install.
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
            output.note(f"sentinel: No memory was delivered. {describe(error)}")


def _serve(target: Target) -> None:
    from sentinel.api.memory import delivery

    try:
        event = msgspec.json.decode(sys.stdin.buffer.read(_MAX_EVENT), type=Prompt)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise SentinelError(f"The input is not an agent's event for a prompt: {error}.") from None
    sys.stdout.buffer.write(delivery.hook_output(event, delivery.for_prompt(target.store, target.settings(), event)))


def _set_up(target: Target, agents: tuple[str, ...], install: bool) -> None:
    from sentinel.install import prompt_hook

    places: Places = next(target.read(Vaults()))
    # The `sentinel` script's path survives an upgrade, and the interpreter's may not.
    named = os.path.basename(sys.argv[0]) == "sentinel"
    program = [os.path.abspath(sys.argv[0])] if named else [sys.executable, "-m", "sentinel"]
    command = shlex.join([*program, "memory", "hook", *target.place.arguments()]) if install else None
    for agent, path, changed in prompt_hook.set_up(places, agents, command, os.environ):
        if install:
            output.say(f"Added the hook to {path}." if changed else f"The hook is already in {path}.")
        else:
            output.say(f"Took the hook out of {path}." if changed else f"No hook in {path}.")
        if install and (advice := prompt_hook.HOOKS[agent].advice):
            output.say(advice)


@click.command()
@click.argument("folder", metavar="[DIR]", type=PATH, default=".")
@click.option("--check", is_flag=True, help="Write nothing. Exit 1 if a file is missing, altered or stale.")
@json_option
@on_store
def export(target: Target, folder: Path, check: bool, as_json: bool) -> int:
    """Write a repository's approved skills into it as SKILL.md files, and remove those that are no longer served."""
    from sentinel.api.memory import delivery
    from sentinel.memory.skills.export import differences, put
    from sentinel.memory.skills.repositories import locate
    from sentinel.system.accounts import as_user

    if not folder.is_dir():
        raise SentinelError(f"{folder} is not a folder.")
    places: Places = next(target.read(Vaults()))
    top, settings = Path(path_of(locate(text_of(str(folder.resolve())), places.owner)[0])), target.settings()
    offers = delivery.offers(target.store, settings, top, None)
    with as_user(places.owner):
        changes = list(differences(top, offers))
    if not check:
        written = {skill for skill, _, content in changes if content}
        list(delivery.sealed(target.store, settings, (each for each in offers if each.id in written), "export", top))
        with as_user(places.owner):
            for _, path, content in changes:
                put(path, content)
    unwanted, wanted = ("stale", "missing or altered") if check else ("removed", "written")
    rows = [
        {"id": skill, "path": text_of(str(path)), "state": wanted if content else unwanted}
        for skill, path, content in changes
    ]
    if as_json:
        output.print_json(rows)
    else:
        for row in rows:
            output.say(f"{row['path']}: {row['state']}")
        if not (check and changes):
            output.say(f"{top} has {counted(len(offers), 'approved skill')}, and its files are up to date.")
    return int(check and bool(changes))
