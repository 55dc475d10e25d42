"""The steps that make agents report their calls to Sentinel, and those that undo that.

A file that cannot be edited gives a step that failed, and keeps no other agent from being connected.
"""

import os
import pwd
import re
import shutil
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sentinel.agents import connections
from sentinel.agents.connections import (
    CONNECTABLE,
    CONNECTIONS,
    OUR_HOOK,
    Connection,
    Document,
    Exporter,
    value_at,
)
from sentinel.agents.plugins import PLUGINS
from sentinel.agents.registry import AGENTS
from sentinel.config.installation import ETC, Installation
from sentinel.install import memory_settings, plugin_files
from sentinel.install.settings_editor import Edit, Editor, with_hooks, with_toml_value
from sentinel.install.steps import Step
from sentinel.model.errors import SentinelError
from sentinel.model.runs import Base
from sentinel.model.text import path_of, to_text
from sentinel.system.accounts import as_user
from sentinel.system.safe_files import read_owned
from sentinel.witness import files
from sentinel.witness.address import Address

_MACHINE = Editor(0, ETC / "edited-settings.json", 0o644)
_MAX_SIZE = 4 << 20
_NO_HOOKS = with_hooks(OUR_HOOK)
_MOST_MACHINES = 8
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\n")
_VARIABLE = re.compile(r"""^\s*(?:export\s+)?(\w+)\s*=\s*["']?([^"'\s]*)""", re.MULTILINE)


@dataclass(frozen=True)
class User:
    home: Path
    uid: int
    bases: Sequence[Base]  # the agents' folders that are watched, besides the usual ones
    environ: Mapping[str, str]  # empty if it is somebody else's

    @classmethod
    def of(cls, service: Installation, environ: Mapping[str, str]) -> "User":
        return cls(Path(path_of(service.home)), service.uid, service.bases, environ)

    @property
    def editor(self) -> Editor:
        return Editor.of_home(self.home, self.uid)

    def folders(self, name: str, *, wanted: bool = False) -> list[Path]:
        """Returns the agent's folders. An agent on the PATH that has never run gets the folder that it would make."""
        agent = AGENTS[name]
        usual, moved = self.home / agent.folder, agent.moved_folders(self.environ)
        current = Path(os.path.abspath(re.sub("^~(?=/)", lambda _: str(self.home), moved[0]))) if moved else usual
        known = [current, usual, *(self.home / path_of(base.path) for base in self.bases if base.agent == name)]
        known += [_folder_of(name, path) or current for edited, path in self.editor.edited() if edited == name]
        with as_user(self.uid):
            wanted = wanted or bool(shutil.which(agent.program or "", path=self.environ.get("PATH", "")))
            own = {each for each in known if agent.is_own_folder(str(each))} | ({current} if moved else set())
            there = [each for each in known if (each in own and os.path.isdir(each)) or (wanted and each == current)]
            return list({os.path.realpath(each): each for each in reversed(there)}.values())[::-1]

    def plugin_files(self, name: str, *, wanted: bool = False) -> list[Path]:
        plugin, folders = PLUGINS[name], self.folders(name, wanted=wanted)
        if not plugin.apart:
            return [folder / plugin.file for folder in folders]
        variable, usual = plugin.apart
        noted = [path for edited, path in self.editor.edited() if edited == name]
        current = self.home / (self.environ.get(variable) or usual) / plugin.file
        with as_user(self.uid):
            is_used = folders or os.path.isdir(current.parents[1])
        return list(dict.fromkeys([current, *noted] if is_used else noted))


def _folder_of(name: str, edited: Path) -> Path | None:
    """The agent's folder, from a file that `connect` has written for it."""
    if name in PLUGINS and PLUGINS[name].apart:
        return None
    file = PLUGINS[name].file if name in PLUGINS else CONNECTIONS[name].hooks.file if name in CONNECTIONS else ""
    return edited.parents[file.count("/") if edited.match(file or "*") else 0]


def connect(user: User, agents: Sequence[str] = ()) -> list[Step]:
    refused = set()  # the folders whose settings are left alone
    address, exports = Address.of_home(user.home), False
    plan: list[Step] = []
    for name in agents or CONNECTABLE:
        if not (found := CONNECTIONS.get(name)):
            plan += _plugins(user, name, address, wanted=bool(agents))
            continue
        for folder in user.folders(name, wanted=bool(agents)):
            try:
                obstacle = _obstacle_to_export(user, found, folder)
                changes = _export(user.editor, name, folder / found.settings, None if obstacle else address)
                hooks = _hooks(user.editor, name, folder / found.hooks.file, address if obstacle else None)
            except SentinelError as error:
                plan.append(_failure(name, error))
                refused.add(folder)
                continue
            exports = exports or not obstacle
            plan += [*changes, *hooks, *(_advice(name, folder, obstacle) if changes or hooks else ())]
            if not changes and not hooks:
                plan.append(Step(f"{AGENTS[name].title} has Sentinel in its settings already, in {folder}"))
    plan += _give_memory(user, agents, address, refused)
    return [Step(f"Write the hook's client to {address.folder}", partial(_write_files, user, exports)), *plan]


def disconnect(user: User, agents: Sequence[str] = (), *, keep_files: bool = False) -> list[Step]:
    address = Address.of_home(user.home)
    plan = [*_take_memory(user, agents), *_out_of_own_settings(user, agents or CONNECTABLE)]
    # Settings that could not be edited may still name these files.
    if not (agents or keep_files or any(step.failed for step in plan)) and os.path.lexists(address.client):
        plan.append(Step(f"Remove the hook's client from {address.folder}", partial(_remove_files, user)))
    return plan


def connect_machine(users: Sequence[User], agents: Sequence[str] = ()) -> list[Step]:
    """Connects all users watched at the isolated level, by managed settings that also cover later installs."""
    plan = []
    for name in agents or CONNECTABLE:
        try:
            plan += (
                _connect_managed(users, name) if name in CONNECTIONS else _managed_plugins(users, name, bool(agents))
            )
        except SentinelError as error:
            plan.append(_failure(name, error))
    plan += [step for user in users for step in _give_memory(user, agents, Address.isolated(user.uid))]
    addresses = [Address.isolated(user.uid) for user in users]
    return [
        *(Step(f"Write the hook's client, and a key in {each.folder}", partial(_share, each)) for each in addresses),
        *plan,
    ]


def disconnect_machine(leaving: User, staying: Sequence[User], agents: Sequence[str] = ()) -> list[Step]:
    plan = [*_take_memory(leaving, agents), *_out_of_own_settings(leaving, agents or CONNECTABLE)]
    for name in () if staying else agents or CONNECTABLE:
        try:
            if not (found := CONNECTIONS.get(name)):
                managed = PLUGINS[name].managed
                plan += plugin_files.put_managed(_MACHINE, name, managed, None) if managed else []
                continue
            plan += _export(_MACHINE, name, found.machine / found.exporter.managed, None) if found.exporter else []
            plan += _hooks(_MACHINE, name, found.machine / found.hooks.managed, None)
        except SentinelError as error:
            plan.append(Step(str(error), failed=True))
    return plan


def _connect_managed(users: Sequence[User], name: str) -> list[Step]:
    """Connects an agent by managed settings. An export has one address, so it is machine-wide only for a sole user."""
    found, plan = CONNECTIONS[name], []
    places = {
        (user.uid, folder): _obstacle_to_export(user, found, folder) if found.exporter else "it has none"
        for user in users
        for folder in user.folders(name, wanted=bool(found.exporter))
    }
    needs_hooks = not found.exporter or any(places.values())
    shared = not needs_hooks and len(users) == 1 and not _has_other_users(name, users[0])
    if found.exporter:
        address = Address.isolated(users[0].uid) if shared else None
        plan += _export(_MACHINE, name, found.machine / found.exporter.managed, address)
    hooks_address = Address.isolated(users[0].uid) if needs_hooks else None
    plan += _hooks(_MACHINE, name, found.machine / found.hooks.managed, hooks_address)
    for user in users:
        for folder in user.folders(name, wanted=bool(found.exporter)):
            own = Address.isolated(user.uid) if not shared and not places[user.uid, folder] else None
            try:
                plan += _export(user.editor, name, folder / found.settings, own)
                plan += _hooks(user.editor, name, folder / found.hooks.file, None)
            except SentinelError as error:
                plan.append(Step(str(error)))  # the managed settings hold all the same
            plan += _advice(name, folder, None) if plan else []
    return plan


def _managed_plugins(users: Sequence[User], name: str, wanted: bool) -> list[Step]:
    """An agent with no managed settings keeps its plugin where the user can remove it."""
    if not (managed := PLUGINS[name].managed):
        return [step for user in users for step in _plugins(user, name, Address.isolated(user.uid), wanted=wanted)]
    plan = plugin_files.put_managed(_MACHINE, name, managed, Address.isolated(users[0].uid))
    return [*plan, *(step for user in users for step in _plugins(user, name, None))]


def _plugins(user: User, name: str, address: Address | None, *, wanted: bool = False) -> Iterator[Step]:
    for path in user.plugin_files(name, wanted=wanted):
        try:
            yield from (plan := plugin_files.put(user.editor, name, path, address))
        except SentinelError as error:
            yield _failure(name, error)
            continue
        if address and not plan:
            yield Step(f"{AGENTS[name].title} has Sentinel's plugin already, in {path.parent}")


def _give_memory(user: User, agents: Sequence[str], address: Address, refused: Collection[Path] = ()) -> list[Step]:
    folders = {
        name: [each for each in user.folders(name, wanted=bool(agents)) if each not in refused]
        for name in agents or CONNECTABLE
    }
    return memory_settings.register(user.editor, user.home, user.environ, folders, address)


def _take_memory(user: User, agents: Sequence[str]) -> list[Step]:
    folders = {name: user.folders(name) for name in agents or CONNECTABLE}
    return memory_settings.unregister(user.editor, user.home, user.environ, folders, whole=not agents)


def _has_other_users(name: str, user: User) -> bool:
    others = (account.pw_dir for account in pwd.getpwall() if account.pw_uid != user.uid)
    return any(os.path.isdir(os.path.join(home, AGENTS[name].folder)) for home in others)


def _out_of_own_settings(user: User, agents: Iterable[str]) -> Iterator[Step]:
    for name in agents:
        if not (found := CONNECTIONS.get(name)):
            yield from _plugins(user, name, None)
            continue
        for folder in user.folders(name):
            for change, file in ((_export, found.settings), (_hooks, found.hooks.file)):
                try:
                    yield from change(user.editor, name, folder / file, None)
                except SentinelError as error:
                    if b"sentinel" in read_owned(str(folder / file), user.uid, _MAX_SIZE):
                        yield Step(f"{error} Mend it, then run: sentinel disconnect", failed=True)


def _hooks(editor: Editor, name: str, path: Path, address: Address | None) -> list[Step]:
    hooks = CONNECTIONS[name].hooks
    if not address:
        return _change(editor, name, path, "hooks", _NO_HOOKS, None)
    command = address.hook_command(name, piped=AGENTS[name].reporting.piped)
    brief = dict.fromkeys(hooks.unawaited, address.hook_command(name, awaited=False))
    edit = with_hooks(OUR_HOOK, hooks.events, command, hooks.timeout, flat=hooks.flat, except_for=brief)
    return _change(editor, name, path, "hooks", edit, _NO_HOOKS)


def _export(editor: Editor, name: str, path: Path, address: Address | None) -> list[Step]:
    if not (exporter := CONNECTIONS[name].exporter):
        return []
    limit, size = exporter.whole_output

    def take_out(text: str) -> str:
        text = with_toml_value(exporter.certificates, None)(text) if "sentinel-ca" in text else text
        settings = tomllib.loads(text)
        if not connections.is_our_export(value_at(settings, exporter.keys)):
            return text
        text = with_toml_value(limit, None)(text) if value_at(settings, limit) == size else text
        return with_toml_value(exporter.keys, None)(text)

    def put_in(text: str) -> str:
        assert address
        itself = str(path) if editor is _MACHINE else path.name  # a user's may be mounted or copied elsewhere
        text = with_toml_value(exporter.keys, exporter.value(address.endpoint, itself))(text)
        settings = tomllib.loads(text)
        trusted = _with_certificate(str(value_at(settings, exporter.certificates)), address)
        text, own = with_toml_value(exporter.certificates, trusted)(text), value_at(settings, limit)
        return text if isinstance(own, int) and own >= size else with_toml_value(limit, size)(text)

    if not address:
        return _change(editor, name, path, "log export", take_out, None)
    return _change(editor, name, path, "log export", put_in, take_out)


def _with_certificate(trusted: str, address: Address) -> str:
    """Adds our certificate to those of other machines that share the file. During planning it may not exist yet."""
    ours = address.certificate.read_text() if files.has_certificate(address) else "To be made.\n"
    found = list(dict.fromkeys([*_CERTIFICATE.findall(trusted), ours]))
    return "The export goes only to a Sentinel that has one of these.\n" + "".join(found[-_MOST_MACHINES:])


def _change(editor: Editor, name: str, path: Path, what: str, edit: Edit, undo: Edit | None) -> list[Step]:
    if not editor.would_change(path, edit):
        return []
    title = AGENTS[name].title
    text = f"Connect {title}: add Sentinel's {what} to {path}" if undo else f"Take Sentinel's {what} out of {path}"
    return [Step(text, partial(editor.change, name, path, edit, undo))]


def _obstacle_to_export(user: User, found: Connection, folder: Path) -> str | None:
    if not (exporter := found.exporter):
        return "it has none"
    settings: dict[Path, Document] = {folder / found.settings: user.editor.read(folder / found.settings)}
    for path, document in (settings | connections.machine_settings(found)).items():
        if connections.has_other_export(exporter, document):
            return f"{path} has an exporter already"
    return _proxy(user, exporter, folder) if shutil.which("openssl") else "there is no openssl to make a certificate"


def _proxy(user: User, exporter: Exporter, folder: Path) -> str | None:
    saved = _VARIABLE.findall(to_text(read_owned(str(folder / exporter.variables), user.uid, _MAX_SIZE)))
    variables = {name.upper(): value for name, value in (*user.environ.items(), *saved) if value}
    if {"*", "127.0.0.1", "127.0.0.0/8"} & {each.strip() for each in variables.get("NO_PROXY", "").split(",")}:
        return None
    named = next((name for name in ("HTTPS_PROXY", "ALL_PROXY", "HTTP_PROXY") if name in variables), None)
    return named and f"{named} is set, and NO_PROXY does not name 127.0.0.1"


def _advice(name: str, folder: Path, obstacle: str | None) -> Iterator[Step]:
    found, title = CONNECTIONS[name], AGENTS[name].title
    if found.exporter and obstacle:
        yield Step(f"{title} gets hooks in the place of a log export, since {obstacle}")
    if found.exporter and os.path.exists(folder / found.exporter.server):
        yield Step(f"{title}'s background server reports nothing until you run: {found.exporter.restart}")


def _failure(name: str, error: SentinelError) -> Step:
    return Step(f"{AGENTS[name].title} is not connected. {error}", failed=True)


def _write_files(user: User, export: bool) -> None:
    with as_user(user.uid):
        files.write(Address.of_home(user.home), export=export)


def _remove_files(user: User) -> None:
    with as_user(user.uid):
        files.remove(Address.of_home(user.home))


def _share(address: Address) -> None:
    files.write(address, export=bool(shutil.which("openssl")))
