"""The files that hold each agent's settings, hooks and MCP servers. A name may have `*` in its last part."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from glob import escape, iglob
from itertools import islice

from sentinel.agents.connections import CONNECTIONS
from sentinel.agents.plugins import PLUGINS
from sentinel.agents.registry import AGENTS
from sentinel.model.files import Location
from sentinel.model.memory import GLOBAL, PROJECT
from sentinel.model.runs import Base
from sentinel.model.text import path_of, text_of

_IN_AGENTS_FOLDER = {
    "claude-code": ("settings.json", "settings.local.json", ".claude.json"),
    "codex": ("config.toml", "hooks.json", ".env", "rules/*.rules"),
    "gemini-cli": ("settings.json", "trustedFolders.json", ".env", "policies/*.toml"),
    "qwen-code": ("settings.json", "trustedFolders.json", ".env"),
    "copilot-cli": ("config.json", "settings.json", "mcp-config.json", "hooks/*.json"),
    "cursor": ("cli-config.json", "hooks.json", "mcp.json"),
    "pi": ("settings.json", "models.json", "mcp.json"),
}
_IN_HOME = (
    ".claude.json",
    *(f".config/opencode/{name}" for name in ("config.json", "opencode.json", "opencode.jsonc")),
)
_ALSO_MANAGED = {  # beside the files that decide whether an agent is connected
    "claude-code": ("managed-mcp.json",),
    "codex": ("rules/*.rules",),
    "gemini-cli": ("system-defaults.json", "policies/*.toml"),
    "qwen-code": ("system-defaults.json",),
}
MANAGED = {  # the machine's settings, by folder
    **{
        str(each.machine): (*each.managed, each.hooks.managed, *_ALSO_MANAGED.get(agent, ()))
        for agent, each in CONNECTIONS.items()
    },
    **{str(each.managed.parent): (each.managed.name,) for each in PLUGINS.values() if each.managed},
}
_IN_PROJECT = (
    *(".claude/settings.json", ".claude/settings.local.json", ".mcp.json"),
    *(".codex/config.toml", ".codex/hooks.json"),
    *(".gemini/settings.json", ".gemini/.env", ".qwen/settings.json", ".qwen/.env"),
    *(".github/hooks/*.json", ".github/copilot/settings.json", ".github/mcp.json"),
    *(".cursor/cli.json", ".cursor/hooks.json", ".cursor/mcp.json", ".pi/settings.json"),
    *("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"),
)
# Of files that mostly hold the agent's own state or its login, only the values beneath these keys are settings.
ONLY_KEYS = {
    ".claude.json": frozenset(
        "mcpServers allowedTools enabledMcpjsonServers disabledMcpjsonServers enableAllProjectMcpServers"
        " bypassPermissionsModeAccepted env".split()
    )
}
_MAX_MATCHES = 50
NAMES = (  # how the path of such a file ends
    *(f"{AGENTS[agent].folder}/{name}" for agent, names in _IN_AGENTS_FOLDER.items() for name in names),
    *(f"{agent.folder}/{name}" for agent in AGENTS.values() for name in agent.settings_files),
    *_IN_HOME,
    *_IN_PROJECT,
    "managed-settings.json",
    *(".vscode/settings.json", "Code/User/settings.json"),  # mostly the editor's own, so they are not sealed
)
LEAVES = tuple(sorted({posixpath.basename(name) for name in NAMES if "/." not in f"/{name}"}))  # in no hidden folder
_NAMED = re.compile("/({})$".format("|".join(re.escape(name).replace(r"\*", "[^/]*") for name in NAMES)))


def is_settings(path: str) -> bool:
    return bool(_NAMED.search("/" + path[-400:]))


def files(home: str, bases: Iterable[Base], projects: Iterable[str], *, managed: bool = False) -> Iterator[Location]:
    """Yields each place where a settings file may be; most do not exist. `projects` are written like `Base.path`."""
    places = [(GLOBAL, "", _IN_HOME), *((GLOBAL, each.path, _IN_AGENTS_FOLDER.get(each.agent, ())) for each in bases)]
    places += [(GLOBAL, folder, names) for folder, names in MANAGED.items() if managed and os.path.isdir(folder)]
    for holder, base, names in (*places, *((PROJECT, project, _IN_PROJECT) for project in projects)):
        for name in names:
            folder = posixpath.join(home, path_of(base))
            matches = islice(iglob(f"{escape(folder)}/{name}"), _MAX_MATCHES) if "*" in name else ()
            found = [text_of(posixpath.relpath(each, folder)) for each in matches] if "*" in name else [name]
            yield from (Location(holder, base, each) for each in found)
