"""Says who wrote a version of a memory file: by the host's record where there is one, else by the transcripts."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache

import msgspec

from sentinel.agents.fields import basename
from sentinel.agents.instructions import HOLDERS
from sentinel.agents.registry import agent_of_process
from sentinel.detect import attribution
from sentinel.detect.actors import SHELL
from sentinel.detect.memory import git
from sentinel.detect.round import Round
from sentinel.index.versions import Version
from sentinel.index.workplaces import Act
from sentinel.model.clock import DAY, HOUR, SECOND
from sentinel.model.host import Actor
from sentinel.model.memory import GLOBAL, PROJECT, Author

_SLACK = SECOND // 4
_RECORDED_LATE = 2 * SECOND
_EDITOR = re.compile(
    r"(g|n|mac)?vim?(\.\w+)?|nano|micro|emacs[\w.-]*|hx|helix|kak|gedit|gnome-text-editor|kate|kwrite|mousepad"
    r"|sublime_text|obsidian|logseq|typora|textedit",
    re.IGNORECASE,
)
_WRITER = re.compile(
    r"(?<![\w.-])(tee|mv|cp|rm|unlink|shred|truncate|dd|ln|install|rsync|patch|apply_patch|sponge|write\w*|-delete)\b"
    r"|\b(sed|perl)\s[^|;&]*-\w*i|\bopen\([^)]*['\"][wa]"
)
_LATER = re.compile(r"(?<![\w./-])(at\s+(now|-\w|\d)|(crontab|batch|systemd-run|launchctl|nohup|setsid|tmux|screen)\b)")
_SCHEDULERS = ("at", "batch", "crontab", "systemd-run", "launchctl")
_WRITING_TOOL = re.compile(r"write|edit|replace|patch|create|memory$", re.IGNORECASE)


class Authorship:
    """For one round."""

    def __init__(self, round: Round) -> None:
        self._round, self._record, self._versions = round, round.record, round.record.versions
        self._acts = cache(self._record.workplaces.acts)
        self._schedulings = cache(self._read_schedulings)
        self._checkouts = git.Checkouts(round)

    def of(self, version: Version, before: Version | None) -> Author:
        moment = version.modified if version.first and version.modified < self._versions.came else version.time
        earliest = moment - _RECORDED_LATE
        if before:
            earliest = min(earliest, max(before.sealed, self._record.workplaces.looked(version.entry)))
        acts = self._acts(earliest // SECOND * SECOND, (moment + _RECORDED_LATE) // SECOND * SECOND + SECOND)
        if after := self._versions.after(version):  # a later call is then the next version's, and not one recorded late
            acts = [act for act in acts if act.start <= moment or act.end + _RECORDED_LATE < after.time]
        running = [act for act in acts if act.start - _SLACK <= moment <= act.end + _SLACK]
        # A call that has ended explains one version, and not the edit that a person makes after it.
        spent = before.author.call if before and before.author else None
        fresh = [act for act in acts if not before or (act.id != spent and act.end >= before.sealed)]
        named = [act for act in fresh if self._writes(act, version)]
        named += [act for act in running if (act.id != spent or moment <= act.end) and self._writes(act, version)]
        writers = list(self._writers(version, before.sealed if before else earliest))
        if by_agent := next((actor for actor in writers if _agent_above(actor)), None):
            return self._seen(version, by_agent, [*running, *named])
        if named:
            return _by(version, named[-1])
        program = _program(writers[0]) if writers else ""
        if _EDITOR.fullmatch(program):
            return Author(version.entry, "editor", program=program)
        if version.time >= self._versions.came and (deferred := self._deferred(version, moment)):
            return _by(version, deferred, inferred=True)
        if writers and writers[0].process.argv:
            if program != "git" and (scheduler := self._scheduler(writers[0], moment)):
                return msgspec.structs.replace(self._seen(version, scheduler, ()), program=program, inferred=True)
            return Author(version.entry, "git" if program == "git" else "other", program=program)
        if self._checkouts.explain(version, earliest if version.deleted else moment, moment):
            return Author(version.entry, "git", inferred=True)
        author = self._guess(version, moment, running)
        if author.who == "unknown" and not writers and not version.deleted and self._should_have_seen(version):
            commands = [act for act in running if act.command]
            if commands:
                return _by(version, commands[-1], inferred=True)
            # A new folder is marked a moment after it appears, so its first files may pass unseen.
            return msgspec.structs.replace(author, queued=before is not None and not before.deleted)
        return author

    def _writers(self, version: Version, start: int) -> Iterator[Actor]:
        """The latest first."""
        record, found = self._record, []
        for path in filter(None, (version.path, version.target)):
            touches = record.touches.named(posixpath.basename(path), start, version.sealed + _SLACK)
            found += [touch for touch in touches[-64:] if self._is(touch.path, path)]
        above = posixpath.dirname(version.path)
        while not found and above.strip("/"):  # it may have come or gone with a folder
            touches = record.touches.named(posixpath.basename(above), start, version.sealed + _SLACK)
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
        own = [act for act in acts if act.agent == agent]
        own = [act for act in own if self._writes(act, version)] or own or self._tools(version.time, agent)
        session, call = (own[-1].session, own[-1].id) if own else (None, None)
        return Author(version.entry, "agent", agent, session, call, program)

    def _guess(self, version: Version, moment: int, running: Sequence[Act]) -> Author:
        if tools := self._tools(moment, None):
            return _by(version, tools[-1], inferred=True)
        if version.agent == GLOBAL and version.location.name.startswith("memories/"):
            return Author(version.entry, "agent", "codex", inferred=True)  # it rewrites these in the background
        commands = [act for act in running if act.command and act.start <= moment <= act.end]
        # People seldom edit the memory that an agent keeps for itself, so there its running command is the likely one.
        likely = [
            a
            for a in commands
            if version.leaf in (a.command or "") or (version.agent not in HOLDERS and a.agent == version.agent)
        ]
        return _by(version, likely[-1], inferred=True) if likely else Author(version.entry, "unknown")

    def _tools(self, moment: int, agent: str | None) -> list[Act]:
        """Running calls of file tools whose records are not read for the file's name."""
        calls = self._record.workplaces.other_calls(moment - _SLACK, moment + _SLACK)
        writing = (
            act
            for act in calls
            if _WRITING_TOOL.search(act.tool) and not re.search("(?i)todo|task|cron|^mcp", act.tool)
        )
        return [act for act in writing if agent in (None, act.agent)]

    def _deferred(self, version: Version, moment: int) -> Act | None:
        """A call that handed such a write to a scheduler, or to a process that outlives it."""
        start = (moment - DAY) // HOUR * HOUR
        earlier = (act for act in reversed(self._schedulings(start)) if act.start <= moment)
        return next((act for act in earlier if self._writes(act, version)), None)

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
        return time >= self._versions.came and not self._record.changes.follows_a_decision(version)

    def _read_schedulings(self, start: int) -> list[Act]:
        return [act for act in self._acts(start, start + DAY + HOUR) if _LATER.search(act.command or "")]

    def _writes(self, act: Act, version: Version) -> bool:
        own = [version.path, *([version.target] if version.target and not version.deleted else [])]
        if any(self._is(posixpath.join(act.cwd or "/", named), path) for named in act.paths for path in own):
            return True
        if not act.command:
            return False
        wholesale = version.deleted and _WRITER.search(act.command)
        for path in own:
            if wholesale or posixpath.basename(path) in act.command:
                for word, is_redirect in _words(act.command):
                    if (is_redirect or _WRITER.search(act.command)) and self._means(
                        word, act.cwd, path, version.deleted
                    ):
                        return True
        return False

    def _means(self, word: str, cwd: str | None, path: str, or_above: bool) -> bool:
        """Whether a word of a command names the file. Where it is not spelt out, its last two parts must agree."""
        word = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/)", lambda _: self._versions.home, word)
        if "$" in word:
            return word.endswith(posixpath.basename(path))
        local = self._versions.local(posixpath.join(cwd or "/", word))
        named = posixpath.normpath(posixpath.join(cwd or "/", word)) if local is None else local
        parts, wanted = named.split("/"), path.split("/")
        if or_above and word not in (".", "..", "/") and len(parts) <= len(wanted) and named:
            return all(fnmatchcase(part, pattern) for part, pattern in zip(wanted, parts, strict=False))
        return (
            fnmatchcase(path, named) or named == path or ("/" in word and parts[-2:] == wanted[-2:] and word[0] != "/")
        )

    def _is(self, named: str, path: str) -> bool:
        """`path` is as entries name it, or absolute."""
        return posixpath.normpath(named) == path or self._versions.local(named) == self._versions.inside(path)


@lru_cache(256)
def _words(command: str) -> list[tuple[str, bool]]:
    """Each with whether output is sent to it."""
    found = re.findall(r"""(>\|?\s*['"]?)?([^\s'"<>|;&(),=]+)""", command[:20_000])
    return [(word, bool(arrow)) for arrow, word in found if len(word) < 1024 and word.count("*") < 8]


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
