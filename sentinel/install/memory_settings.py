"""The steps that register Sentinel's MCP server and prompt hook with the agents, and those that undo that.

At both levels they go into the user's own settings. An agent that takes them out loses its memory, and hides nothing.
"""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import resources
from pathlib import Path

from sentinel.agents.connections import Keys, value_at
from sentinel.agents.mcp_settings import MCP_SETTINGS, Entry
from sentinel.agents.registry import AGENTS
from sentinel.install import json_edits
from sentinel.install.prompt_hook import HOOKS, OUR_PROMPT_HOOK
from sentinel.install.settings_editor import Edit, Editor, with_hooks, with_toml_value
from sentinel.install.steps import Step
from sentinel.memory.home_files import line_end
from sentinel.model.errors import SentinelError
from sentinel.system.accounts import as_user
from sentinel.system.safe_files import read_owned
from sentinel.witness.address import Address

_CLIENT = ".local/state/sentinel/memory/client.py"
_OUR_SERVER = re.compile(r"/sentinel/memory/client\.py")
_NAME = "sentinel"
# The editor's notes name an agent so that its folder can be found again. These files need not lie in that folder.
_NO_AGENT = ""
_MAX_SIZE = 64 << 20

Folders = Mapping[str, Sequence[Path]]  # by agent


def register(editor: Editor, home: Path, environ: Mapping[str, str], folders: Folders, address: Address) -> list[Step]:
    """Returns the steps that register memory. A file that cannot be edited is no failure: witnessing still works."""
    client, plan = home / _CLIENT, []
    hook, server = ([address.python, "-I", "-S", str(client), job, str(address.socket)] for job in ("hook", "mcp"))
    for name, folder in ((name, folder) for name, found in folders.items() for folder in found):
        title, wanted = AGENTS[name].title, []
        if name in MCP_SETTINGS:
            with as_user(editor.owner):
                paths = MCP_SETTINGS[name].files(folder, home, environ)
                path = next(filter(os.path.exists, paths), paths[0])
            wanted.append(("memory tools", path, _with_server(name, path, server), _with_server(name, path, None)))
        if found := HOOKS.get(name):
            command = f"{shlex.join(hook)} 2>/dev/null || true"
            edit = with_hooks(OUR_PROMPT_HOOK, (found.event,), command, found.timeout)
            wanted.append(("prompt hook", folder / found.file, edit, with_hooks(OUR_PROMPT_HOOK)))
        for what, path, edit, undo in wanted:
            try:
                if editor.would_change(path, edit):
                    change = partial(editor.change, _NO_AGENT, path, edit, undo)
                    plan.append(Step(f"Give {title} Sentinel's {what}, in {path}", change))
                    plan += [Step(found.advice)] if found and found.advice and what == "prompt hook" else []
            except SentinelError as error:
                plan.append(Step(f"{title} does not get the {what}. {error}"))
    content = resources.files("sentinel.witness").joinpath("memory_client.py").read_bytes()
    if any(folders.values()) and read_owned(str(client), editor.owner, _MAX_SIZE) != content:
        plan.insert(0, Step(f"Write the memory client to {client}", partial(editor.put, _NO_AGENT, client, content)))
    return plan


def unregister(editor: Editor, home: Path, environ: Mapping[str, str], folders: Folders, *, whole: bool) -> list[Step]:
    """Returns the steps that unregister memory. With `whole`, every agent goes, so the client is removed too."""
    noted = [path for agent, path in editor.edited() if agent == _NO_AGENT] if whole else []
    edits: dict[tuple[str, Path], Edit] = {}
    for name, found in folders.items():
        for folder in found or ([home / AGENTS[name].folder] if whole else []):
            usual = MCP_SETTINGS[name].files(folder, home, environ) if name in MCP_SETTINGS else []
            for path in (*usual, *(each for each in noted if any(each.name == other.name for other in usual))):
                edits["memory tools", path] = _with_server(name, path, None)
            if name in HOOKS:
                edits["prompt hook", folder / HOOKS[name].file] = with_hooks(OUR_PROMPT_HOOK)
    plan = [step for (what, path), edit in edits.items() for step in _taking_out(editor, what, path, edit)]
    if whole and not any(step.failed for step in plan) and os.path.lexists(client := home / _CLIENT):
        plan.append(Step(f"Remove {client}", partial(editor.put, _NO_AGENT, client, None)))
    return plan


def _taking_out(editor: Editor, what: str, path: Path, edit: Edit) -> Iterator[Step]:
    try:
        if editor.would_change(path, edit):
            yield Step(f"Take Sentinel's {what} out of {path}", partial(editor.change, _NO_AGENT, path, edit, None))
    except SentinelError as error:
        if _OUR_SERVER.search(read_owned(str(path), editor.owner, _MAX_SIZE).decode(errors="replace")):
            yield Step(f"{error} Mend it, then run: sentinel disconnect", failed=True)


def _with_server(name: str, path: Path, argv: Sequence[str] | None) -> Edit:
    """Returns an edit that sets or removes our MCP server. A user's own server or added fields are not changed."""
    settings = MCP_SETTINGS[name]
    keys, entry = (settings.table, _NAME), settings.entry(argv) if argv else None

    def edit(text: str) -> str:
        document = tomllib.loads(text) if path.suffix == ".toml" else json_edits.parse(text)
        if entry and not isinstance(document.get(settings.table, {}), dict):
            raise SentinelError(f"{path} has `{settings.table}` in an unknown form, so it was left alone.")
        old = value_at(document, keys)
        if old is not None and not (isinstance(old, dict) and _OUR_SERVER.search(str(old))):
            return text
        new = entry and (
            entry | old | {key: entry[key] for key in entry.keys() & {"command", "args"}} if old else entry
        )
        if new == old:
            return text
        if path.suffix == ".toml":
            return _in_toml(text, keys, old, new)
        text = json_edits.remove(text, keys) if old else text
        return json_edits.add(text, keys, new, to_list=False) if new else text

    return edit


def _in_toml(text: str, keys: Keys, old: Entry | None, new: Entry | None) -> str:
    """Writes the server as a table at the end, which can be removed exactly. Other forms use `with_toml_value`."""

    def table(entry: Entry) -> str:
        values = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in entry.items())
        return line_end(text).join(["", f"[{'.'.join(keys)}]", *values, ""])

    with suppress(tomllib.TOMLDecodeError, TypeError):
        simply = text.replace(table(old), table(new) if new else "") if old else text + table(new or {})
        if value_at(tomllib.loads(simply), keys) == new:
            return simply
    return with_toml_value(keys, new)(text)
