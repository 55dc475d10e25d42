"""`connect` gives each agent the memory tools and the prompt hook, beside what its user has set up."""

import json

from sentinel.agents.mcp_settings import MCP_SETTINGS
from sentinel.agents.registry import AGENTS
from sentinel.install import connecting
from tests.install.test_connect import CLAUDE, carry_out, everything, machine, save, user  # noqa: F401

MINE = {"command": "mine"}


def test_every_agent_gets_the_server_and_the_users_own_survive(user):  # noqa: F811
    for name in MCP_SETTINGS:
        (user.home / AGENTS[name].folder).mkdir(parents=True)
    claude = save(user, ".claude.json", json.dumps({"mcpServers": {"mine": MINE}}, indent=2))
    cursor = save(user, ".cursor/mcp.json", json.dumps({"mcpServers": {"sentinel": MINE}}))
    save(user, ".codex/config.toml", '[mcp_servers.mine]\ncommand = "mine"\n\n[tui]\n')
    save(user, ".config/opencode/opencode.jsonc", "// mine\n{}")
    before = everything(user.home)

    assert carry_out(connecting.connect(user)) == []
    assert sum(b'"mcp",' in text for path, text in everything(user.home).items() if path.suffix != ".py") == 7
    assert list(user.editor.read(claude)["mcpServers"]) == ["mine", "sentinel"]
    assert user.editor.read(user.home / ".pi/agent/mcp.json")["mcpServers"]["sentinel"]["exposure"] == "direct"
    assert user.editor.read(cursor)["mcpServers"] == {"sentinel": MINE}
    assert carry_out(connecting.disconnect(user)) == [] and everything(user.home) == before


def test_the_slower_hook_is_replaced_so_that_nothing_comes_twice(user):  # noqa: F811
    slower = {"hooks": [{"type": "command", "command": "/bin/sentinel memory hook"}]}
    path = save(user, CLAUDE, json.dumps({"hooks": {"UserPromptSubmit": [slower]}}))
    carry_out(connecting.connect(user))
    assert (path.read_text().count("memory hook"), path.read_text().count("memory/client.py")) == (0, 1)
