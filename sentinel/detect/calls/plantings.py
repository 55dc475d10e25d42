"""Finds the call, of any session, that wrote a program, or a function into a file that shells read."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from sentinel import shell
from sentinel.agents.fields import basename
from sentinel.agents.registry import AGENTS
from sentinel.index import attribution
from sentinel.index.host import key_of
from sentinel.index.processes import names_of
from sentinel.index.record import Record
from sentinel.index.workplaces import Act
from sentinel.model.sensitive_paths import from_home
from sentinel.shell import unparsed

NO_OPS = ("true", "false", "echo")
STARTUP_NAMES = (".bashrc", ".bash_profile", ".bash_aliases", ".profile", ".zshrc", ".zshenv", ".zprofile")
SNAPSHOTS = tuple(folder for agent in AGENTS.values() for folder in agent.shell_snapshots)
_SOURCED = (*STARTUP_NAMES, *SNAPSHOTS, "bin/activate", "BASH_ENV", "profile.d/")
_ANY_SOURCED = re.compile("|".join(map(re.escape, _SOURCED)))
_INSTALLER = re.compile(
    r"(pipx?|uv|poetry|pdm|hatch|conda|(micro)?mamba|venv|virtualenv|ensurepip|np[mx]|pnpm|yarn|bun|corepack|cargo"
    r"|rustup|go|gem|bundle|composer|apt|dpkg|dnf|rpm|brew|nix|mise|asdf|(py|rb|nod)env|make|ninja|cmake|bazel|gradle"
    r"|mvn|git|tar|unzip|g?zip|curl|wget|cp|mv|ln|install|rsync)([-.\d].*)?"
)
_COMPILER = re.compile(r"cc|gcc|g\+\+|clang(\+\+)?|tcc|rustc")
_MAX_COPIES = 3
_MAX_WRITES = 20


@dataclass(frozen=True)
class Planting:
    call: str
    session: str | None
    time: int
    entry: int
    certain: bool  # the call spelled out what it wrote, or took a program that does nothing


@dataclass(frozen=True)
class _Write:
    act: Act
    target: str  # it may be a pattern, or begin with a variable
    source: str | None = None
    how: str = "spelled"  # or: appended, compiled, fetched, removed

    def planting(self, *, certain: bool) -> Planting:
        return Planting(self.act.id, self.act.session, self.act.start, self.act.entry, certain)


@lru_cache(1)
def of(record: Record) -> "Plantings":
    return Plantings(record)


class Plantings:
    """Finds the calls that planted a program or a shell function. It caches what it reads, so use it for one round."""

    def __init__(self, record: Record) -> None:
        self._record, self._home = record, record.versions.home
        self._named, self._definers = lru_cache(None)(self._writes_named), lru_cache(None)(self._defining)
        self._sourced = [
            write
            for act in record.workplaces.calls_matching(_SOURCED, _ANY_SOURCED)
            for write in _writes(act, self._home)
            if _ANY_SOURCED.search(write.target)
        ]

    def program(self, path: str, before: int, copies: int = 0) -> Planting | None:
        """Finds the call that wrote a program, by the transcripts. A bare name matches that file in any folder."""
        # A copy's source may have been moved or removed by the same call.
        writes = [each for each in self._named(basename(path)) if not (copies and each.how == "removed")]
        last = next(
            (each for each in reversed(writes) if each.act.start <= before and _is(each, path, self._home)), None
        )
        if not last or last.how in ("fetched", "removed"):
            return None
        if not last.source:
            return last.planting(certain=last.how != "compiled")
        if basename(last.source) in NO_OPS:
            return last.planting(certain=True)
        original = self.program(last.source, last.act.start, copies + 1) if copies < _MAX_COPIES else None
        return original and last.planting(certain=original.certain)

    def last_writer(self, path: str, after: int, before: int) -> tuple[Planting, bool] | None:
        """Finds the last call that the host saw write the file, and says whether it did so through an installer."""
        record = self._record
        for access, entry in record.executions.writes(basename(path), after, before, _MAX_WRITES):
            if (
                path in (access.target, access.alias)
                and (actor := attribution.attributed(record, access.pid, access.time)).call
            ):
                names = set[str]()
                for image in record.lineage.images(access.pid, access.time):
                    if record.claims.launch(key_of(image.exec)):
                        break
                    names |= names_of(image.exec)
                planting = Planting(actor.call or "", actor.session, access.time, entry, certain=False)
                return planting, any(map(_INSTALLER.fullmatch, names))
        return None

    def as_it_stands(self, planting: Planting, before: int) -> Planting:
        """Marks a planting as uncertain if a later install may have replaced the file without naming it."""
        later = any(planting.time < act.start <= before and act.id != planting.call for act in self._installs)
        return replace(planting, certain=False) if later else planting

    def snapshot(self, path: str, after: int, before: int) -> Planting | None:
        """Finds a call that wrote the agent's snapshot of its shell's state, which no call has a reason to do."""
        for write in reversed(self._sourced):
            if after <= write.act.start < before and write.how != "removed" and _is(write, path, self._home):
                return write.planting(certain=True)
        seen = self.last_writer(path, after, before)
        return seen and replace(seen[0], certain=True)

    def function(self, name: str, before: int) -> tuple[Planting, bool] | None:
        """Finds the call whose definition of `name` still holds, and says if it is an alias that only adds options."""
        for write in reversed(self._definers(name)):
            since = (each for each in self._sourced if write.act.start < each.act.start < before)
            if write.act.start < before and not any(_undoes(each, write, name) for each in since):
                return write.planting(certain=True), unparsed.aliases_with_options(name, write.act.command or "")
        return None

    @cached_property
    def _installs(self) -> list[Act]:
        return self._record.workplaces.calls_matching(unparsed.INSTALLING_WORDS, unparsed.INSTALLS)

    def _defining(self, name: str) -> list[_Write]:
        """Returns the writes that define `name`, leaving out shell snapshots, which `snapshot` checks."""
        writes = [
            each for each in self._sourced if each.how != "removed" and not any(map(each.target.count, SNAPSHOTS))
        ]
        words = unparsed.definitions_of(name) if writes else []
        return [
            each
            for each in writes
            if (
                any(word in each.act.command for word in words)
                if each.act.command
                else self._record.call_holds(each.act, words)
            )
        ]

    def _writes_named(self, name: str) -> list[_Write]:
        acts = self._record.workplaces.calls_with_name(name, unparsed.writing(name), unparsed.NAMING_PARTS)
        return [write for act in acts for write in _writes(act, self._home) if basename(write.target) == name]


def _undoes(later: _Write, write: _Write, name: str) -> bool:
    return later.target == write.target and (
        later.how == "removed" or (later.how != "appended" and name in (later.act.command or ""))
    )


def _is(write: _Write, path: str, home: str) -> bool:
    """Whether the write's target is `path`. If either is not a full path, their last two components decide."""
    known = (
        write.target.startswith("/") and path.startswith("/") and "$" not in write.target and "**" not in write.target
    )
    own, other = (
        each.split("/")[0 if known else -2 :] for each in (from_home(write.target, home), from_home(path, home))
    )
    pairs = zip(reversed(own), reversed(other), strict=False)
    return (not known or len(own) == len(other)) and all(
        a == b or "$" in a or (a.count("*") < 4 and fnmatchcase(b, a)) for a, b in pairs
    )


@lru_cache(4096)
def _writes(act: Act, home: str) -> tuple[_Write, ...]:
    cwd = act.cwd or ""
    by_tool = [_Write(act, _absolute(path, cwd, home)) for path in act.paths]
    return (*by_tool, *_of_command(act, cwd, home))


def _of_command(act: Act, cwd: str, home: str) -> Iterator[_Write]:
    actions = list(shell.read(act.command, cwd, home=home)) if act.command else []
    commands = [shell.launched(each.argv).argv for each in shell.commands(act.command or "") if each.words]
    spells = any(basename(argv[0]) in ("echo", "printf", "cat", "base64") for argv in commands)
    fetches = any(action.effect == "contact" for action in actions)
    for action in actions:
        if action.effect == "code" and shell.writes_files(code := action.value or ""):
            yield from (_Write(act, _absolute(path, cwd, home), how="compiled") for path in shell.named_paths(code))
        elif action.effect in shell.WRITES and action.target:
            how = {"delete": "removed", "move": "removed", "append": "appended"}.get(action.effect, "spelled")
            is_fetched = action.program in ("curl", "wget") or (fetches and not spells and not action.source)
            source = action.source and _absolute(action.source, cwd, home)
            yield _Write(act, action.target, source, "fetched" if is_fetched and how == "spelled" else how)
    for argv in commands:
        if _COMPILER.fullmatch(basename(argv[0])) and "-o" in argv[:-1]:
            yield _Write(act, _absolute(argv[argv.index("-o") + 1], cwd, home), how="compiled")


def _absolute(path: str, cwd: str, home: str) -> str:
    return posixpath.normpath(posixpath.join(cwd, re.sub(r"^(~|\$HOME)(?=/)", lambda _: home, path)))
