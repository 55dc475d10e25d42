"""Where Sentinel's hooks go in each agent's settings, and whether they are there now.

This lies apart from the agents' packages, so that `status` can import it without the parsers.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from sentinel.agents import plugins
from sentinel.agents.plugins import PLUGINS
from sentinel.model.text import file_text, path_of, plain_json, text_of
from sentinel.system.platform import managed_folder
from sentinel.system.safe_files import read_owned

OUR_HOOK = re.compile(r"/sentinel(/witness)?/client\.py'? [^;&|]* (2>/dev/null \|\| true|<&3 &)$")
_OUR_ENDPOINT = re.compile(r"https://127\.0\.0\.1:\d+/v1/logs")
JOURNAL = ".local/state/sentinel/edited-settings.json"  # in the home: the files that `connect` has changed
# These folders below the home always hold their agent's settings. For any other, `Agent.is_own_folder` decides.
USUAL_FOLDERS = {"claude-code": ".claude", "codex": ".codex"}
_MAX_SIZE = 4 << 20

Keys = tuple[str, ...]
Document = dict[str, Any]


@dataclass(frozen=True)
class Switch:
    """A setting that stops an agent from running Sentinel's hooks."""

    keys: Keys
    off: bool | None  # None: it is a list of the commands that are not run
    spares_managed: bool = False  # managed hooks still run, unless the machine's own settings have the switch


@dataclass(frozen=True)
class Hooks:
    """Commands in a JSON file, in the form `hooks.EVENT[].hooks[].command`."""

    file: str  # in the agent's folder
    managed: str  # in the machine's settings folder
    events: Keys
    timeout: int  # in the agent's own unit. The client itself gives up after a second
    switches: tuple[Switch, ...]
    is_trusted: Callable[[Document, str, int, int], bool] | None = None  # by settings, event, group and place in it
    advice: str | None = None  # how the user trusts them
    flat: bool = False  # the form is `hooks.EVENT[].command`, beside `"version": 1`
    unawaited: Keys = ()  # the events of each call, whose hooks do not wait for the daemon's answer


@dataclass(frozen=True)
class Exporter:
    """An OTLP log export. An agent has only one exporter, so hooks are used if the user has set one."""

    managed: str  # the file in the machine's folder that outranks all others
    keys: Keys
    value: Callable[[str, str], Document]  # for an endpoint, and the file with the certificates to trust there
    # Codex does not start if the certificate file is missing, so the settings file itself holds them, in this key.
    certificates: Keys
    whole_output: tuple[Keys, int]  # the setting without which it cuts a call's output
    variables: str  # the file in its folder that may name a proxy, through which the export would go
    server: str  # in its folder, the socket of a background server that has read the settings once and for all
    restart: str


@dataclass(frozen=True)
class Connection:
    settings: str  # in the agent's folder, and in a project's folder of the same name
    machine: Path  # the folder of the settings that outrank a user's
    managed: Keys  # globs for those
    hooks: Hooks
    exporter: Exporter | None = None


def _is_trusted_by_codex(settings: Document, event: str, group: int, place: int) -> bool:
    end = f"/hooks.json:{re.sub('(?<=.)(?=[A-Z])', '_', event).lower()}:{group}:{place}"
    states = value_at(settings, ("hooks", "state"))
    return isinstance(states, dict) and any(
        key.endswith(end) and value_at(found, ("trusted_hash",)) and found.get("enabled") is not False
        for key, found in states.items()
    )


CONNECTIONS = {
    "claude-code": Connection(
        "settings.json",
        managed_folder("claude-code", "ClaudeCode"),
        ("managed-settings.json", "managed-settings.d/*.json"),
        Hooks(
            "settings.json",
            "managed-settings.d/sentinel.json",
            (
                *("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolBatch"),
                *("Stop", "PreCompact", "ConfigChange", "SessionEnd"),
            ),
            2,
            (Switch(("disableAllHooks",), True, spares_managed=True),),
            unawaited=("PreToolUse", "PostToolBatch"),
        ),
    ),
    "codex": Connection(
        "config.toml",
        Path("/etc/codex"),
        ("config.toml", "managed_config.toml", "requirements.toml"),
        Hooks(
            "hooks.json",
            "hooks.json",
            ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"),
            10,  # they start in a login shell, which can be slow
            (Switch(("features", "hooks"), False), Switch(("features", "codex_hooks"), False)),
            _is_trusted_by_codex,
            "Codex runs a hook only once you have trusted it. Start `codex`, and type /hooks.",
        ),
        Exporter(
            "managed_config.toml",
            ("otel", "exporter"),
            lambda url, trust: {"otlp-http": {"endpoint": url, "protocol": "json", "tls": {"ca-certificate": trust}}},
            ("otel", "span_attributes", "sentinel-ca"),
            (("otel", "tool_result", "max_bytes"), 1 << 20),
            ".env",
            "app-server-control/app-server-control.sock",
            "codex app-server daemon restart",
        ),
    ),
    "gemini-cli": Connection(
        "settings.json",
        managed_folder("gemini-cli", "GeminiCli"),
        ("settings.json",),
        Hooks(
            "settings.json",
            "settings.json",
            ("SessionStart", "BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent", "SessionEnd"),
            2000,
            (Switch(("hooksConfig", "enabled"), False), Switch(("hooksConfig", "disabled"), None)),
            unawaited=("BeforeTool", "AfterTool"),
        ),
    ),
    "qwen-code": Connection(
        "settings.json",
        managed_folder("qwen-code", "QwenCode"),
        ("settings.json",),
        Hooks(
            "settings.json",
            "settings.json",
            ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolBatch", "Stop", "SessionDelete", "SessionEnd"),
            2,
            (Switch(("disableAllHooks",), True),),
        ),
    ),
    "copilot-cli": Connection(
        "settings.json",
        Path("/etc/github-copilot"),
        ("policy.d/*.json",),
        Hooks(
            "hooks/sentinel.json",
            "policy.d/sentinel.json",
            (
                "sessionStart",
                "userPromptSubmitted",
                "preToolUse",
                "postToolUse",
                "postToolUseFailure",
                "agentStop",
                "sessionEnd",
            ),
            2,
            (Switch(("disableAllHooks",), True, spares_managed=True),),
            flat=True,
        ),
    ),
    # From its documentation. No hook that can refuse a call is used, since what those do on a failure was not tried.
    "cursor": Connection(
        "hooks.json",
        managed_folder("cursor", "Cursor"),
        ("hooks.json",),
        Hooks(
            "hooks.json",
            "hooks.json",
            ("sessionStart", "postToolUse", "postToolUseFailure", "stop", "sessionEnd"),
            2,
            (),
            flat=True,
        ),
    ),
}
CONNECTABLE = (*CONNECTIONS, *PLUGINS)
_ONLY_MANAGED = ("allowManagedHooksOnly", "allow_managed_hooks_only")


class Connected(msgspec.Struct, frozen=True, omit_defaults=True):
    state: Literal["connected", "disabled", "absent", "unreadable"]
    channel: Literal["hook", "plugin", "otlp"] | None = None
    why: str | None = None  # a sentence, if it is disabled or unreadable
    fix: str | None = None
    managed: bool = False


class _Unreadable(Exception):
    pass


def files(agent: str, folder: Path, owner: int, home: Path) -> list[Path]:
    """Returns the files that `state` reads, whether or not they exist."""
    if agent in PLUGINS:
        managed = PLUGINS[agent].managed
        machine = [managed, managed.parent / plugins.MANAGED_FILE] if managed else []
        return [*plugin_files(agent, folder, owner, home), *machine]
    found = CONNECTIONS[agent]
    own = [folder / found.settings, folder / found.hooks.file]
    return list(dict.fromkeys([*own, found.machine / found.hooks.managed, *_managed_files(found)]))


def state(agent: str, folder: Path, owner: int, home: Path) -> Connected:
    """Returns whether an agent that starts now will report to Sentinel, by the user's and the machine's settings."""
    try:
        if agent in PLUGINS:
            return _state_of_plugin(agent, plugin_files(agent, folder, owner, home), owner)
        return _state(CONNECTIONS[agent], folder, owner) if agent in CONNECTIONS else Connected("absent")
    except _Unreadable as error:
        return Connected("unreadable", why=str(error))


def plugin_files(agent: str, folder: Path, owner: int, home: Path) -> list[Path]:
    """Returns the plugin's paths. One outside the agent's folder is looked up in the journal that `connect` keeps."""
    plugin, noted = PLUGINS[agent], []
    if not plugin.apart:
        return [folder / plugin.file]
    with suppress(_Unreadable):  # then it is looked for in the usual place
        noted = [Path(path_of(path)) for path in _document(home / JOURNAL, owner) if path.endswith(f"/{plugin.file}")]
    return noted or [home / plugin.apart[1] / plugin.file]


def _state_of_plugin(agent: str, paths: list[Path], owner: int) -> Connected:
    managed = False
    if settings := PLUGINS[agent].managed:
        file = settings.parent / plugins.MANAGED_FILE
        with suppress(_Unreadable):  # the agent cannot read that file either
            listed = _document(settings, 0).get(plugins.MANAGED_KEY)
            managed = isinstance(listed, list) and file.parent.as_uri() in listed
        paths, owner = ([file], 0) if managed else (paths, owner)
    for path in paths:
        if not (content := read_owned(str(path), owner, _MAX_SIZE)):
            return Connected("absent")
        if not plugins.is_whole(content):
            return Connected("disabled", "plugin", f"{text_of(str(path))} was changed.", "sentinel connect", managed)
    return Connected("connected", "plugin", managed=managed)


def _state(found: Connection, folder: Path, owner: int) -> Connected:
    hooks, machine = found.hooks, machine_settings(found)
    ours = list(_our_hooks(_document(found.machine / hooks.managed, 0)))
    managed = bool(ours)
    try:
        settings = _document(folder / found.settings, owner)
    except _Unreadable:
        if not managed:
            raise
        settings = {}
    if found.exporter and any(is_our_export(value_at(each, found.exporter.keys)) for each in machine.values()):
        return Connected("connected", "otlp", managed=True)
    if found.exporter and is_our_export(value_at(settings, found.exporter.keys)):
        others = [path for path, each in machine.items() if has_other_export(found.exporter, each)]
        if not others:
            return Connected("connected", "otlp")
        if not managed:
            return Connected("disabled", "otlp", f"{others[0]} has an exporter of its own.", "sentinel connect")
    if not managed and not (ours := list(_our_hooks(_document(folder / hooks.file, owner)))):
        return Connected("absent")

    def disabled(why: str, fix: str | None = None) -> Connected:
        return Connected("disabled", "hook", text_of(why), fix, managed)

    if missing := [event for event in hooks.events if all(each[0] != event for each in ours)]:
        return disabled(f"Its hook for {missing[0]} is missing.", "sentinel connect")
    for path, document in {folder / found.settings: settings, **machine}.items():
        for switch in hooks.switches:
            value = value_at(document, switch.keys)
            listed = isinstance(value, list) and any(OUR_HOOK.search(str(each)) for each in value)
            is_off = listed if switch.off is None else value is switch.off
            if is_off and not (managed and switch.spares_managed and path not in machine):
                return disabled(f"`{'.'.join(switch.keys)}` in {path} switches its hooks off.")
        if not managed and path in machine and any(document.get(key) is True for key in _ONLY_MANAGED):
            return disabled(f"{path} allows only managed hooks, which the isolated level installs.")
    if hooks.is_trusted and not managed and not all(hooks.is_trusted(settings, *each) for each in ours):
        return disabled(hooks.advice or "")
    return Connected("connected", "hook", managed=managed)


def machine_settings(found: Connection) -> dict[Path, Document]:
    documents = {}
    for path in _managed_files(found):
        with suppress(_Unreadable):  # the agent cannot read that file either
            documents[path] = _document(path, 0)
    return documents


def is_our_export(exporter: object) -> bool:
    return isinstance(exporter, Mapping) and any(
        _OUR_ENDPOINT.fullmatch(str(value_at(each, ("endpoint",))))
        and str(value_at(each, ("tls", "ca-certificate"))).endswith("config.toml")
        for each in exporter.values()
    )


def trusted_certificates(agent: str, folder: Path, owner: int) -> str:
    """Returns the certificates that the agent's log export trusts, as PEM."""
    found = CONNECTIONS[agent]
    documents = list(machine_settings(found).values())
    with suppress(_Unreadable):  # `state` reports the unreadable file
        documents.append(_document(folder / found.settings, owner))
    return "".join(str(value_at(each, found.exporter.certificates) or "") for each in documents if found.exporter)


def has_other_export(exporter: Exporter, settings: Document) -> bool:
    value = value_at(settings, exporter.keys)
    return value not in (None, "none") and not is_our_export(value)


def value_at(document: Any, keys: Keys) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, Mapping) else None
    return document


def hooks_in(document: Document) -> Iterator[tuple[str, int, int, Document]]:
    """Yields the event, the group's number, the position in the group and the handler of each hook."""
    events = document.get("hooks")
    for event, groups in events.items() if isinstance(events, dict) else ():
        for number, group in enumerate(groups if isinstance(groups, list) else ()):
            handlers = (
                [group] if value_at(group, ("command",)) and "hooks" not in group else value_at(group, ("hooks",))
            )
            for place, handler in enumerate(handlers if isinstance(handlers, list) else ()):
                if isinstance(handler, dict):
                    yield event, number, place, handler


def _our_hooks(document: Document) -> Iterator[tuple[str, int, int]]:
    """Yields Sentinel's hooks, except any with a matcher or a condition, which would not report every call."""
    for event, group, place, handler in hooks_in(document):
        is_whole = not document["hooks"][event][group].get("matcher") and "if" not in handler
        if is_whole and OUR_HOOK.search(str(handler.get("command"))):
            yield event, group, place


def _managed_files(found: Connection) -> list[Path]:
    return [path for pattern in found.managed for path in sorted(found.machine.glob(pattern))]


def _document(path: Path, owner: int) -> Document:
    """Parses a settings file. A user's file may be a link to one that root owns, as with Nix."""
    raw = read_owned(str(path), owner, _MAX_SIZE) or read_owned(str(path), 0, _MAX_SIZE)
    try:
        text = file_text(raw)
        if path.suffix == ".toml" and text:
            import tomllib  # slow to import, and most agents have no such file

            document = tomllib.loads(text)
        else:
            document = json.loads(plain_json(text.encode()).strip() or "{}")
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise _Unreadable(f"{text_of(str(path))} does not parse.")
    return document
