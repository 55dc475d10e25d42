"""Puts the hook that delivers memory into agents' settings, or takes it out."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from sentinel.agents.registry import AGENTS
from sentinel.install.settings_editor import Editor, with_hooks
from sentinel.memory.records import Places
from sentinel.model.errors import SentinelError
from sentinel.model.text import path_of
from sentinel.system.accounts import as_user

# `connect` installs the second form. Either replaces the other, so that nothing is delivered twice.
OUR_PROMPT_HOOK = re.compile(r"sentinel\S* memory hook\b|/sentinel/memory/client\.py\S* hook ")

HOOKS = {name: agent.prompt_hook for name, agent in AGENTS.items() if agent.prompt_hook}


def set_up(
    places: Places, agents: Sequence[str], command: str | None, environ: Mapping[str, str]
) -> list[tuple[str, Path, bool]]:
    """Returns each agent, its file, and whether that changed. With no `agents`, all that have a folder are set up.

    No file is written unless all can be edited.
    """
    if unknown := [agent for agent in agents if agent not in HOOKS]:
        raise SentinelError(f"There is no hook for {unknown[0]}. --agent takes {', '.join(HOOKS)}.")
    home = Path(path_of(places.home))
    files = {agent: _settings_file(agent, home, environ) for agent in agents or HOOKS}
    with as_user(places.owner):
        files = {agent: path for agent, path in files.items() if agents or path.parent.is_dir()}
    if not files:
        *first, last = (AGENTS[agent].title for agent in HOOKS)
        raise SentinelError(f"{', '.join(first)} and {last} have no folder in this home. Name one with --agent.")
    editor, removal = Editor.of_home(home, places.owner), with_hooks(OUR_PROMPT_HOOK)
    edits = {
        agent: with_hooks(OUR_PROMPT_HOOK, (hook.event,), command, hook.timeout) if command else removal
        for agent, hook in HOOKS.items()
    }
    for agent, path in files.items():
        editor.would_change(path, edits[agent])
    undo = removal if command else None
    return [(agent, path, editor.change(agent, path, edits[agent], undo)) for agent, path in files.items()]


def _settings_file(agent: str, home: Path, environ: Mapping[str, str]) -> Path:
    moved = AGENTS[agent].moved_folders(environ) if environ.get("HOME") == str(home) else []
    return Path(moved[0] if moved else home / AGENTS[agent].folder) / HOOKS[agent].file
