"""Puts Sentinel's hook into an agent's settings, or takes it out, and leaves all else there as it was."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sentinel.agents.registry import AGENTS
from sentinel.memory import home_files
from sentinel.memory.records import Places
from sentinel.model.errors import SentinelError
from sentinel.model.text import file_text, path_of, plain_json
from sentinel.system.accounts import as_user

_OURS = re.compile(r"sentinel\S* memory hook\b")


HOOKS = {name: agent.prompt_hook for name, agent in AGENTS.items() if agent.prompt_hook}


def set_up(
    places: Places, agents: Sequence[str], command: str | None, environ: Mapping[str, str]
) -> list[tuple[str, Path, bool]]:
    """Each agent, its file, and whether that changed. With none named, those that have a folder.

    No file is written unless all can be edited.
    """
    if unknown := [agent for agent in agents if agent not in HOOKS]:
        raise SentinelError(f"There is no hook for {unknown[0]}. --agent takes {', '.join(HOOKS)}.")
    files = {agent: _settings_file(agent, Path(path_of(places.home)), environ) for agent in agents or HOOKS}
    with as_user(places.owner):
        files = {agent: path for agent, path in files.items() if agents or path.parent.is_dir()}
        saved = {agent: home_files.read(path) or b"" for agent, path in files.items()}
    if not files:
        *first, last = (AGENTS[agent].title for agent in HOOKS)
        raise SentinelError(f"{', '.join(first)} and {last} have no folder in this home. Name one with --agent.")
    contents = {agent: edited(agent, path, saved[agent], command) for agent, path in files.items()}
    with as_user(places.owner):
        for agent, content in contents.items():
            if content is not None:
                home_files.write(files[agent].resolve(), content)
    return [(agent, path, contents[agent] is not None) for agent, path in files.items()]


def _settings_file(agent: str, home: Path, environ: Mapping[str, str]) -> Path:
    moved = AGENTS[agent].moved_folders(environ) if environ.get("HOME") == str(home) else []
    return Path(moved[0] if moved else home / AGENTS[agent].folder) / HOOKS[agent].file


def edited(agent: str, path: Path, saved: bytes, command: str | None) -> bytes | None:
    """The file with that command as Sentinel's one hook, or with none. None if it is so already."""
    hook_place = HOOKS[agent]
    own = {"hooks": [{"type": "command", "command": command, "timeout": hook_place.timeout}]}
    try:
        text = file_text(saved)
        plain = plain_json(text.encode())
        settings = json.loads(plain) if plain.strip() else {}
        hooks = settings.setdefault("hooks", {})
        before = hooks.get(hook_place.event, [])
        after = [kept for group in before if (kept := _without_ours(group))] + ([own] if command else [])
    except (ValueError, AttributeError, TypeError, RecursionError) as error:
        why = f"is not valid JSON ({error})" if isinstance(error, ValueError) else "has hooks in an unknown form"
        raise SentinelError(f"{path} {why}, so it was left alone.") from None
    if len(after) == len(before) and all(group in before for group in after):
        return None
    if plain != text.encode():
        what = f"Add this to hooks.{hook_place.event}: {json.dumps(own)}" if command else "Take the hook out by hand."
        raise SentinelError(f"{path} has comments, which rewriting it would lose. {what}")
    hooks[hook_place.event] = after
    if not after:
        del hooks[hook_place.event]
    if not hooks:
        del settings["hooks"]
    return (json.dumps(settings, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def _without_ours(group: dict[str, Any]) -> dict[str, Any] | None:
    hooks = group.get("hooks", [])
    kept = [hook for hook in hooks if not _OURS.search(str(hook.get("command")))]
    return group if kept == hooks else group | {"hooks": kept} if kept else None
