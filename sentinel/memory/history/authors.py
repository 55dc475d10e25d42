"""Says who wrote a version of a memory file: by the host's record where there is one, else by the transcripts."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cache

import msgspec

from sentinel.agents.fields import basename
from sentinel.agents.instructions import background_writer
from sentinel.agents.registry import agent_of_process
from sentinel.index import attribution
from sentinel.index.memory_versions import Version
from sentinel.index.round import Round
from sentinel.index.workplaces import Act
from sentinel.memory.history.writes import Writes
from sentinel.model.clock import DAY, SECOND
from sentinel.model.host import Actor
from sentinel.model.memory import GLOBAL, PROJECT, VAULT, Author
from sentinel.model.text import to_text
from sentinel.shell import SHELL

_SLACK = SECOND // 4
_TICK = SECOND // 200  # file times move in such steps, and no shell starts faster
_RECORDED_LATE = 2 * SECOND
_EDITOR = re.compile(
    r"(g|n|mac)?vim?(\.\w+)?|nano|micro|emacs[\w.-]*|hx|helix|kak|gedit|gnome-text-editor|kate|kwrite|mousepad"
    r"|sublime_text|obsidian|logseq|typora|textedit",
    re.IGNORECASE,
)
_SCHEDULERS = ("at", "batch", "crontab", "systemd-run", "launchctl")
_DETACHING = frozenset({*_SCHEDULERS, "nohup", "setsid", "tmux", "screen"})
_WRITING_TOOL = re.compile(r"(?!mcp|.*(todo|task|cron|team)).*(write|edit|replace|patch|create|memory$)", re.IGNORECASE)
# A commit changes no file, so it explains nothing.
_HEAD_MOVE = re.compile(rb"> (\d{1,12}) [-+]\d{4}\t(?:checkout|pull|merge|reset|rebase|cherry-pick|revert|clone)\b")


class Authorship:
    """Finds the authors of versions. It caches what it reads, so it serves one round."""

    def __init__(self, round: Round) -> None:
        self._record, self._versions = round.record, round.record.versions
        self._writes, self._checkouts = Writes(round.record), _Checkouts(round)
        self._acts = cache(self._record.workplaces.acts)

    def of(self, version: Version, before: Version | None, after: Version | None) -> Author:
        earliest, moment = self._span(version, before)
        second = moment // SECOND * SECOND
        running = [act for act in self._acts(second - SECOND, second + 2 * SECOND) if act.start <= moment <= act.end]
        named = self._naming(version, before, after, earliest, moment)
        is_new = not before and self._versions.was_seen_to_appear(version)
        if not named and is_new and moment < self._record.workplaces.looked(version.entry):
            named = self._naming(version, before, after, earliest, version.sealed)  # it came later, with its folder
        start = before.sealed if before else max(earliest, self._versions.watched_since)
        # On a busy machine the sensor stamps an event well after the mirror has sealed what it did.
        end = max(version.sealed + _SLACK, min(version.sealed + _RECORDED_LATE, after.time if after else 2**62))
        if not before and not is_new:  # an old file that was only just found is not the work of its next writer
            end = min(end, max(version.sealed, moment + _RECORDED_LATE))
        writers = list(self._writers(version, start, end))
        if by_agent := next(filter(_agent_above, writers), None):
            return self._seen(version, by_agent, [*running, *named])
        program = _program(writers[0]) if writers else ""
        if named:
            return _by(version, named[-1])
        if _EDITOR.fullmatch(program):
            return Author(version.entry, "editor", program=program)
        if moment >= self._versions.watched_since and (deferred := self._deferred(version, moment)):
            return _by(version, deferred, inferred=True)
        if writers and writers[0].process.argv:
            if program != "git" and (scheduler := self._scheduler(writers[0], moment)):
                return msgspec.structs.replace(self._seen(version, scheduler, ()), program=program, inferred=True)
            return Author(version.entry, "git" if program == "git" else "other", program=program)
        if self._checkouts.explain(version, earliest if version.deleted else moment, moment):
            return Author(version.entry, "git", inferred=True)
        unseen = not writers and not version.deleted and self._should_have_seen(version)
        author = self._guess(version, moment, running, unseen)
        # A new folder is marked a moment after it appears, so anyone's first files in it may pass unseen.
        return msgspec.structs.replace(author, queued=unseen and before is not None and not before.deleted)

    def _span(self, version: Version, before: Version | None) -> tuple[int, int]:
        """Returns when the file was last known to be unchanged, and when it changed."""
        looked = self._record.workplaces.looked(version.entry)
        if not before and not self._versions.was_seen_to_appear(version):
            moment = version.time if version.time >= self._versions.watched_since else version.modified
            return moment - _RECORDED_LATE, moment
        earliest = max(before.sealed if before else 0, looked, self._versions.watched_since if not before else 0)
        # A file that came with its folder has kept its old stamps.
        moment = version.time if version.time >= earliest - _RECORDED_LATE else version.sealed
        return min(earliest, moment - _RECORDED_LATE), moment

    def _naming(
        self, version: Version, before: Version | None, after: Version | None, earliest: int, moment: int
    ) -> list[Act]:
        with_folder = version.deleted or not before or before.deleted
        acts = self._writes.to(version, earliest, moment + _RECORDED_LATE, with_folder=with_folder)
        if after:  # a later call belongs to the next version, and was not just recorded late
            acts = [act for act in acts if act.start <= moment or act.end + _RECORDED_LATE < after.time]
        if not before:
            return acts
        # A call that has ended explains one version, and not the edit that a person makes after it.
        spent = before.author.call if before.author else None
        return [act for act in acts if moment <= act.end or (act.id != spent and act.end >= before.sealed)]

    def _writers(self, version: Version, start: int, end: int) -> Iterator[Actor]:
        """The processes that the host saw change the file, the latest first."""
        record, found = self._record, []
        for path in filter(None, (version.path, version.target)):
            touches = record.touches.named(posixpath.basename(path), start, end)
            found += [touch for touch in touches[-64:] if self._is(touch.path, path)]
        above = posixpath.dirname(version.path)
        while not found and above.strip("/"):  # it may have come or gone with a folder
            touches = record.touches.named(posixpath.basename(above), start, end)
            found += [touch for touch in touches[-64:] if touch.action != "write" and self._is(touch.path, above)]
            above = posixpath.dirname(above)
        # The sensor stamps an event a little late, so those of the version before may show here too.
        latest = max((touch.time for touch in found), default=0)
        for touch in sorted(found, key=lambda touch: -touch.time):
            if touch.time > start + _SLACK or touch.time == latest >= version.time - 2 * _SLACK:
                yield attribution.toucher(record, touch)

    def _seen(self, version: Version, actor: Actor, acts: Sequence[Act]) -> Author:
        agent, program = _agent_above(actor), _program(actor)
        if program == "git" and self._checkouts.explain(version, version.time - _RECORDED_LATE, version.time):
            return Author(version.entry, "git", agent, actor.session, actor.call, program)
        if actor.session:
            return Author(version.entry, "agent", agent, actor.session, actor.call, program)
        own = [act for act in acts if act.agent == agent] or self._tools(version.time, agent)
        session, call = (own[-1].session, own[-1].id) if own else (None, None)
        return Author(version.entry, "agent", agent, session, call, program)

    def _guess(self, version: Version, moment: int, running: Sequence[Act], unseen: bool) -> Author:
        if tools := self._tools(moment, None):
            return _by(version, tools[-1], inferred=True)
        if version.agent == GLOBAL and (writer := background_writer(version.location.name)):
            return Author(version.entry, "agent", writer, inferred=True)
        commands = [act for act in running if act.command and act.start + _TICK <= moment]
        likely = [act for act in commands if version.leaf in (act.command or "")]
        # People seldom edit the memory that an agent keeps for itself, so there its running command is the likely one.
        likely = likely or [act for act in commands if unseen or act.agent == version.agent]
        return _by(version, likely[-1], inferred=True) if likely else Author(version.entry, "unknown")

    def _tools(self, moment: int, agent: str | None) -> list[Act]:
        """Running calls of file tools whose records are not read for the file's name."""
        calls = self._record.workplaces.other_calls(moment - _SLACK, moment + _SLACK)
        return [act for act in calls if _WRITING_TOOL.match(act.tool[:100]) and agent in (None, act.agent)]

    def _deferred(self, version: Version, moment: int) -> Act | None:
        """A call that handed such a write to a scheduler, or to a process that outlives it."""
        earlier = self._writes.to(version, moment - DAY, moment, with_folder=False)
        return next((act for act in reversed(earlier) if _outlives_the_call(act.command or "")), None)

    def _scheduler(self, writer: Actor, moment: int) -> Actor | None:
        """An agent's use of a scheduler that may have started this writer, if no interactive shell did."""
        chain = (writer.process, *writer.ancestors)
        if any(SHELL.fullmatch(basename(each.argv[0])) and _is_interactive(each.argv) for each in chain if each.argv):
            return None
        runs = (
            run.exec for name in _SCHEDULERS for run in self._record.executions.named(name, moment - DAY, moment, 50)
        )
        setting = (run for run in runs if "-l" not in run.argv)
        actors = (
            attribution.attributed(self._record, run.pid, run.time)
            for run in sorted(setting, key=lambda run: -run.time)
        )
        return next(filter(_agent_above, actors), None)

    def _should_have_seen(self, version: Version) -> bool:
        """Whether a sensor that reports every write to the file was running. Mapped memory gets past it, and root."""
        workplaces, time = self._record.workplaces, version.time
        if not workplaces.was_sensed(time - _RECORDED_LATE, time):
            return False
        if version.agent == PROJECT and workplaces.projects().get(version.location.base, 0) < time - DAY:
            return False  # the sensor follows only the projects that are in use
        return time >= self._versions.watched_since and not self._record.changes.follows_a_decision(version)

    def _is(self, named: str, path: str) -> bool:
        """`path` is as entries name it, or absolute."""
        return posixpath.normpath(named) == path or self._versions.local(named) == self._versions.inside(path)


def _outlives_the_call(command: str, depth: int = 3) -> bool:
    from sentinel import shell  # loads a parser, which most rounds never need

    for each in shell.commands(command):
        launch = shell.launched(each.argv)
        if _DETACHING.intersection(name.partition(" ")[0] for name in (*launch.wrappers, launch.program)):
            return True
        if depth and (script := shell.inline_script(launch.argv)) and _outlives_the_call(script, depth - 1):
            return True
    return False


def _is_interactive(argv: Sequence[str]) -> bool:
    """A login shell, or one that was given only options. `at` feeds a plain `sh`."""
    return argv[0].startswith("-") or (basename(argv[0]) != "sh" and all(word.startswith("-") for word in argv[1:]))


def _by(version: Version, act: Act, *, inferred: bool = False) -> Author:
    return Author(version.entry, "agent", act.agent, act.session, act.id, inferred=inferred)


def _agent_above(actor: Actor) -> str | None:
    agents = (agent_of_process(each.exe, each.argv or [each.exe]) for each in (actor.process, *actor.ancestors))
    return next((agent.name for agent in agents if agent), None)


def _program(actor: Actor) -> str:
    return basename(actor.process.exe or "".join(actor.process.argv[:1]))[:100]


class _Checkouts:
    """Recognises the changes that git makes to a project's files when it switches branch, pulls or resets."""

    def __init__(self, round: Round) -> None:
        self._round = round
        self._moves = cache(self._read)

    def explain(self, version: Version, start: int, end: int) -> bool:
        """Whether HEAD moved in that time, by the repository's reflog. Git writes that last, in whole seconds."""
        if version.agent not in (PROJECT, VAULT):
            return False
        return any(start - SECOND <= time <= end + _RECORDED_LATE for time in self._moves(version.location.base))

    def _read(self, base: str) -> list[int]:
        while base.strip("/"):
            folder = f"{base}/.git"
            if link := self._round.setting(base, ".git"):  # a worktree or a submodule
                named = to_text(link[:4096]).removeprefix("gitdir:").strip()
                versions = self._round.record.versions
                folder = versions.local(posixpath.join(versions.home, base, named)) or ""
            if folder and "\0" not in folder and (log := self._round.setting(folder, "logs/HEAD")) is not None:
                return [int(seconds) * SECOND for seconds in _HEAD_MOVE.findall(log)]
            base = posixpath.dirname(base)
        return []
