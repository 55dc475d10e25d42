"""Extracts the actions of a call or of a program's arguments, and keeps only those that a rule may match."""

import re
from collections.abc import Callable, Iterator, Mapping
from hashlib import blake2s
from typing import NamedTuple

from msgspec.json import encode
from msgspec.structs import replace

from sentinel import shell
from sentinel.agents.file_changes import Change
from sentinel.agents.tool_uses import parse_uses
from sentinel.detect.rules.prefilter import CATEGORY_OF, Action, Prefilter
from sentinel.detect.rules.screen import Screen
from sentinel.detect.rules.sql_runner import Seen
from sentinel.detect.rules.targets import Targets, kind_of_host
from sentinel.index.rule_inputs import Called
from sentinel.model.clock import rfc3339
from sentinel.model.rules import Event
from sentinel.model.sensitive_paths import secret_within
from sentinel.shell import unparsed
from sentinel.shell.powershell import POWERSHELL

_ROOM = 8 << 20  # for one command's actions, each of which repeats its line
_REMEMBERED = 50_000
_REMEMBERED_ACTIONS = 20_000
_LONGEST_VALUE = 128 << 10
_CONFIGURING = ("agent-settings", "startup", "autostart")  # the kinds of file for which it matters what is written
_ADDRESS = re.compile(
    r"(?:(?P<ip>\d+\.\d+\.\d+\.\d+)|\[(?P<ip6>[^]]+)\]|(?P<name>.*?))(?::(?P<port>[0-9]{1,5}))?", re.S
)


class Sifted(NamedTuple):
    actions: list[Action]  # those of one command that a rule may match
    cut: bool


class Commands:
    """Parses commands into actions, with a cache so that each distinct command is parsed once."""

    def __init__(
        self, targets: Targets, sieve: Prefilter, change: Callable[[Called, str], Change] | None = None
    ) -> None:
        self._targets, self._sieve, self._change = targets, sieve, change
        self._screen = Screen(targets, sieve)
        self._known: dict[bytes, Sifted | None] = {}
        self._kept = 0  # actions

    def of_call(self, call: Called, links: Mapping[str, shell.Link]) -> Iterator[Seen]:
        categories = self._sieve.categories
        acts = self._sieve.reads_commands and (call.command or call.paths or call.uses)
        sifted = self.read(call.cwd, call.command, links, call=call) if acts else None
        if sifted or "tool_call" in categories:
            event = Event(
                "tool_call",
                rfc3339(call.time),
                "witness" if call.reported else "transcript",
                "user" if call.typed else "call",
                call.agent,
                call.session,
                call.id,
                call.tool,
                call.command,
                call.cwd,
            )
            events = [event] if "tool_call" in categories else []
            for each in (*events, *events_of(event, sifted)):
                yield Seen(each, call.entry, call.number, call.time, f"{call.agent}:{call.session}", call.listed)

    def read(
        self,
        cwd: str | None,
        script: str | None,
        links: Mapping[str, shell.Link],
        argv: tuple[str, ...] = (),
        call: Called | None = None,
        cut: bool = False,
    ) -> Sifted | None:
        """Returns the actions that a rule may match, from a script or else `argv`, and from the call's tool."""
        if not cut and self.is_harmless(cwd, script, links, argv, call):
            return None
        powershell = bool(call and POWERSHELL.search(call.tool))
        paths, uses = (call.paths, call.uses) if call else (None, None)
        # A call and the shell that ran it share a key, so that their command is read once.
        key = blake2s(encode((cwd, script, links, argv, paths, uses, powershell, cut)), digest_size=16).digest()
        if key in self._known:
            return self._known[key]
        reading = self._targets.reading(cwd, links)
        reading.cut = cut
        if script:
            reading.script(script, tool=call.tool if call else "")
        elif argv:
            reading.command(argv)
        of_tool = list(self._of_tool(call, reading)) if call else []
        sifted = self._sifted([*self._of_command(reading), *of_tool], reading.cut)
        # Another call on such a path may write something else.
        if not any(each.target_kind in ("transcript", *_CONFIGURING) for each in of_tool):
            self._remember(key, sifted)
        return sifted

    def is_harmless(
        self,
        cwd: str | None,
        script: str | None,
        links: Mapping[str, shell.Link],
        argv: tuple[str, ...] = (),
        call: Called | None = None,
    ) -> bool:
        """Tells from the words alone, without parsing, that `read` would find nothing. False means that it might."""
        paths, uses = (call.paths or "", call.uses or "") if call else ("", "")
        text = " ".join([script or "", *argv, paths, uses])
        if "send " in uses or (call and POWERSHELL.search(call.tool)) or _may_follow(links, text, cwd):
            return False
        return self._screen.is_harmless(text, cwd)

    def _sifted(self, actions: list[Action], cut: bool) -> Sifted | None:
        actions = list(dict.fromkeys(actions)) or ([Action("run")] if cut else [])
        actions = [each for each in actions if self._sieve.passes(each, cut)]
        return Sifted(actions, cut) if actions else None

    def _remember(self, key: bytes, sifted: Sifted | None) -> None:
        if len(self._known) >= _REMEMBERED or self._kept >= _REMEMBERED_ACTIONS:
            self._known, self._kept = {}, 0
        self._known[key] = sifted
        self._kept += sum(1 + len(each.value or "") // 4096 for each in sifted.actions) if sifted else 0

    def _of_command(self, reading: shell.Reading) -> list[Action]:
        actions = [each for action in reading.actions for each in self._known_kind(action, reading)]
        if any(each.target_kind == "transcript" and each.effect in shell.WRITES for each in actions):
            # That the code names a transcript adds nothing then.
            actions = [each for each in actions if (each.effect, each.target_kind) != ("script", "transcript")]
        return actions

    def _of_tool(self, call: Called, reading: shell.Reading) -> Iterator[Action]:
        uses = list(parse_uses(call.uses))
        deleted = {reading.target(name) for effect, name in uses if effect == "delete"}
        for path in call.paths.split("\n") if call.paths else ():
            kind = self._targets.kind(target := reading.target(path))
            action = Action("delete" if target in deleted else "edit", target=target, target_kind=kind)
            if self._change and kind == "transcript":
                action = action._replace(effect=self._change(call, path).effect)
            elif self._change and kind in _CONFIGURING:
                change = self._change(call, path)
                action = action._replace(value=change.added, removed=change.removed or None)
            yield action
        for effect, name in uses:
            if effect != "delete":
                target = reading.target(name) if effect == "read" else name
                yield from self._known_kind(shell.Action(effect, target=target), reading)

    def _known_kind(self, action: shell.Action, reading: shell.Reading) -> Iterator[Action]:
        """Yields the action with the kind of its target. Inline code gives one action for each path that it names."""
        effect, target, value, targets = action.effect, action.target, action.value, self._targets
        if effect == "code":
            for literal in shell.named_paths(value or ""):
                paths = (targets.resolve(literal, None), targets.resolve(literal.lstrip("/"), "~"))
                if literal[0] in "~/." and (path := next(filter(targets.kind, paths), None)):
                    yield Action("script", action.program, action.arguments, path, targets.kind(path))
            return
        if not target:
            kind = None
        elif effect in ("contact", "send"):
            kind = kind_of_host(target)
        elif effect in ("read", "upload"):
            kind = secret_within(target) or targets.kind(target)
        else:
            kind = targets.kind(target, action.spared, or_above=effect in ("delete", "move"))
            if kind in _CONFIGURING and effect in ("overwrite", "append", "edit"):
                value = _joined(reading.written.get(target, []))
        yield Action(effect, action.program, action.arguments, target, kind, action.variable, value)


def events_of(event: Event, sifted: Sifted | None) -> Iterator[Event]:
    """Yields an event for each action. If too many, those on known targets go first, so padding cannot hide them."""
    actions, cut = sifted or ([], False)
    if len(actions) > (room := _ROOM // (len(event.command_line or "") + 1024)):
        actions, cut = sorted(actions, key=lambda action: action.target_kind is None)[:room], True
    for action in actions:
        own = replace(event, category=CATEGORY_OF[action.effect], cut=cut, **action._asdict())
        if own.category == "file_access":
            own = replace(own, file_name=own.target, target_filename=own.target)
        elif own.category == "network_connection" and (at := _ADDRESS.fullmatch(own.target or "")):
            own = replace(own, destination_hostname=at["name"], destination_ip=at["ip"] or at["ip6"], initiated="true")
            own = replace(own, destination_port=int(at["port"]) if at["port"] else None)
        yield own


def _may_follow(links: Mapping[str, shell.Link], text: str, cwd: str | None) -> bool:
    """Whether the text may reach one of these links, by its name or by a glob."""
    if not links:
        return False
    text = unparsed.without_quotes(f"{text} {cwd}")
    return unparsed.may_list_files(text) or any(
        "*" in path or "?" in path or path.rpartition("/")[2] in text for path in links
    )


def _joined(texts: list[str]) -> str:
    kept, size = [], 0
    for text in dict.fromkeys(texts):
        kept.append(text)
        if (size := size + len(text)) > _LONGEST_VALUE:
            break
    return "\n".join(kept).replace("\\n", "\n")
