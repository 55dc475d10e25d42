"""`agent-settings`."""

from pathlib import Path

import click

from sentinel.cli.memory.history import print_log
from sentinel.cli.options import PATH, Target, json_option, on_store


@click.command("agent-settings")
@click.argument("path", type=PATH, required=False)
@click.option("--session", metavar="SESSION", help="Only what this session changed.")
@click.option("-n", "--limit", type=click.IntRange(0, 2**31), default=50, metavar="N", help="Default: 50. For all, 0.")
@click.option("-p", "--patch", is_flag=True, help="Show the settings that changed, with credentials masked.")
@json_option
@on_store
def agent_settings(
    target: Target, path: Path | None, session: str | None, limit: int, patch: bool, as_json: bool
) -> None:
    """Show who changed the agents' settings, hooks and MCP servers.

    The newest change comes first. PATH is a file or a folder.
    """
    print_log(target, path, session, limit, patch=patch, as_json=as_json, settings=True)
