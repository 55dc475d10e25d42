"""The MCP server that needs no daemon. It has two tools, and no way to reach the operator key."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from sentinel import __version__
from sentinel.api.memory import delivery
from sentinel.config import Settings
from sentinel.config.store import Store
from sentinel.memory.records import MCP_INSTRUCTIONS
from sentinel.model.errors import describe
from sentinel.witness.memory_client import PROPOSE, RECALL


def serve(store: Store, settings: Callable[[], Settings]) -> None:
    server: MCPServer[None] = MCPServer(
        "sentinel", instructions=MCP_INSTRUCTIONS, version=__version__, log_level="WARNING"
    )

    @server.tool(
        description=PROPOSE,
        annotations=ToolAnnotations(destructive_hint=False, idempotent_hint=True, open_world_hint=False),
        structured_output=False,
    )
    def propose(claim: str, source: str, source_date: str) -> str:
        with _explained():
            return delivery.propose_tool(store, settings(), Path.cwd(), claim, source, source_date)

    @server.tool(
        description=RECALL,
        annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False),
        structured_output=False,
    )
    def recall(text: str = "") -> str:
        with _explained():
            return delivery.recall_tool(store, settings(), Path.cwd(), text)

    server.run()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The SDK would tell the model only that the tool failed.
        raise ToolError(describe(error)) from None
