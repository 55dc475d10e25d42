"""The MCP server. It has two tools, and no way to reach the operator key."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from sentinel import __version__
from sentinel.api.memory import delivery, submissions
from sentinel.config import Settings
from sentinel.config.store import Store
from sentinel.memory.records import MCP_INSTRUCTIONS
from sentinel.model.errors import describe


def serve(store: Store, settings: Callable[[], Settings]) -> None:
    server: MCPServer[None] = MCPServer(
        "sentinel", instructions=MCP_INSTRUCTIONS, version=__version__, log_level="WARNING"
    )

    @server.tool(
        annotations=ToolAnnotations(destructive_hint=False, idempotent_hint=True, open_world_hint=False),
        structured_output=False,
    )
    def propose(claim: str, source: str, source_date: str) -> str:
        """Hold a fact for a person's review. It cannot be recalled until they approve it.

        `claim` is the fact. `source` names the file, page, command or person that it comes from; recalled text is no
        source. `source_date` is that source's date, as YYYY-MM-DD.
        """
        with _explained():
            receipt = submissions.propose(store, settings, claim, source, source_date)
        if receipt.reason:
            raise ToolError(f"Refused. {receipt.reason}")
        return submissions.describe_receipt(receipt)

    @server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False), structured_output=False)
    def recall(text: str = "") -> str:
        """Find approved memory that bears on `text`: a few words, or the task. With none, the latest entries."""
        with _explained():
            found = delivery.recall(store, settings(), text, Path.cwd(), "mcp")
        return "\n\n".join(each.text for each in found) or delivery.NOTHING

    server.run()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The SDK would tell the model only that the tool failed.
        raise ToolError(describe(error)) from None
