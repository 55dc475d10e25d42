from importlib.util import find_spec

import click

from sentinel.cli.options import Target, on_store
from sentinel.model.errors import SentinelError


@click.command()
@on_store
def mcp(target: Target) -> None:
    """Serve `propose` and `recall` to an agent, over MCP on standard input and output."""
    if not find_spec("mcp"):
        raise SentinelError("The MCP server needs the extra `mcp`. From a checkout: pipx install --force '.[mcp]'")
    from sentinel.api.memory.mcp_server import serve

    serve(target.store, target.settings)
