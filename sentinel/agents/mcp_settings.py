"""Where each agent's settings list the MCP servers for all of a user's projects. None of these needs a trust prompt."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Entry = dict[str, object]


def _plain(argv: Sequence[str]) -> Entry:
    return {"command": argv[0], "args": list(argv[1:])}


@dataclass(frozen=True)
class McpSettings:
    # From the agent's folder, the home and the environment. Of several files, the first that exists is used.
    files: Callable[[Path, Path, Mapping[str, str]], list[Path]]
    table: str = "mcpServers"
    entry: Callable[[Sequence[str]], Entry] = _plain


def _in_folder(name: str) -> Callable[[Path, Path, Mapping[str, str]], list[Path]]:
    return lambda folder, _home, _environ: [folder / name]


def _of_claude_code(folder: Path, home: Path, environ: Mapping[str, str]) -> list[Path]:
    is_moved = folder != home / ".claude" or Path(environ.get("CLAUDE_CONFIG_DIR", "")) == folder
    return [(folder if is_moved else home) / ".claude.json"]


def _of_opencode(_folder: Path, home: Path, environ: Mapping[str, str]) -> list[Path]:
    folder = home / (environ.get("XDG_CONFIG_HOME") or ".config") / "opencode"
    return [folder / "opencode.json", folder / "opencode.jsonc"]


MCP_SETTINGS = {
    "claude-code": McpSettings(_of_claude_code),
    "codex": McpSettings(_in_folder("config.toml"), "mcp_servers"),
    "gemini-cli": McpSettings(_in_folder("settings.json")),
    "qwen-code": McpSettings(_in_folder("settings.json")),
    "copilot-cli": McpSettings(_in_folder("mcp-config.json"), entry=lambda argv: _plain(argv) | {"tools": ["*"]}),
    "cursor": McpSettings(_in_folder("mcp.json")),
    "opencode": McpSettings(_of_opencode, "mcp", lambda argv: {"type": "local", "command": list(argv)}),
    # Without `direct`, pi does not declare a server's tools to the model.
    "pi": McpSettings(_in_folder("mcp.json"), entry=lambda argv: _plain(argv) | {"exposure": "direct"}),
}
