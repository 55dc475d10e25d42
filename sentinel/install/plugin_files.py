"""The steps that put Sentinel's plugin among an agent's files, and take it out again."""

import os
from functools import partial
from pathlib import Path

from sentinel.agents import plugins
from sentinel.agents.registry import AGENTS
from sentinel.install import json_edits
from sentinel.install.settings_editor import Edit, Editor, check_form
from sentinel.install.steps import Step
from sentinel.model.errors import SentinelError
from sentinel.system.accounts import as_user
from sentinel.system.safe_files import read_owned
from sentinel.witness.address import Address

_MAX_SIZE = 1 << 20


def put(editor: Editor, name: str, path: Path, address: Address | None) -> list[Step]:
    """Returns the steps that write the plugin, or with no address remove it. Refuses to replace another's file."""
    with as_user(editor.owner):
        present, exists = read_owned(str(path), editor.owner, _MAX_SIZE), os.path.lexists(path)
        folder = next(each for each in path.parents if os.path.isdir(each))
        is_writable = os.access(folder, os.W_OK, effective_ids=True)
    if not address:
        return [Step(f"Remove {path}", partial(editor.put, name, path, None))] if plugins.is_ours(present) else []
    if present == (wanted := _source(name, address)):
        return []
    if exists and not plugins.is_ours(present) and (present or (name, path) not in editor.edited()):
        raise SentinelError(f"{path} is not Sentinel's, so it was left alone. Rename it, then run: sentinel connect")
    if not is_writable and editor.owner != 0:
        raise SentinelError(f"{folder} is read-only, so it was left alone.")
    text = f"Connect {AGENTS[name].title}: write Sentinel's plugin to {path}"
    return [Step(text, partial(editor.put, name, path, wanted))]


def put_managed(editor: Editor, name: str, settings: Path, address: Address | None) -> list[Step]:
    """The plugin lies beside the machine's settings, which list it."""
    file = settings.parent / plugins.MANAGED_FILE
    take_out = _listing(entry := file.parent.as_uri(), listed=False)
    edit, undo = (_listing(entry, listed=True), take_out) if address else (take_out, None)
    text = f"List Sentinel's plugin in {settings}" if address else f"Take Sentinel's plugin out of {settings}"
    plan = put(editor, name, file, address)
    if editor.would_change(settings, edit):
        plan.insert(len(plan) if address else 0, Step(text, partial(editor.change, name, settings, edit, undo)))
    return plan


def _listing(entry: str, *, listed: bool) -> Edit:
    key = (plugins.MANAGED_KEY,)

    def edit(text: str) -> str:
        check_form(document := json_edits.parse(text), key, list)
        if (entry in (entries := document.get(plugins.MANAGED_KEY, []))) == listed:
            return text
        if listed:
            return json_edits.add(text, key, entry, to_list=True)
        return json_edits.remove(text, (*key, entries.index(entry)))

    return edit


def _source(name: str, address: Address) -> bytes:
    if address.lookup:  # one file may serve all users, of whom only some are watched
        return plugins.source(name, f"{address.socket.parent}/{{uid}}.sock", f"{address.folder.parent}/{{uid}}")
    return plugins.source(name, str(address.socket), str(address.client))
