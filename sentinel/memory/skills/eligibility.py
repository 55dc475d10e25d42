"""Decides from the rest of the record whether a session may be a skill's source, and whether it may confirm one."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from sentinel.agents.loading import INSTRUCTION_FILE
from sentinel.agents.registry import AGENTS
from sentinel.index.memory_versions import Versions
from sentinel.memory.entries import decode
from sentinel.memory.skills.habits import Habit
from sentinel.memory.skills.lessons import Lesson, Source, traced_to
from sentinel.memory.skills.origins import Passage, Sort, origin_of_command
from sentinel.memory.skills.pins import SHORT_DIGEST, Pins, form_of
from sentinel.memory.skills.verification_runs import Run
from sentinel.model.clock import readable
from sentinel.model.text import short_id

_IMPORT = re.compile(r"(?<!\S)@[~\w./-]+\.\w+")


@dataclass(eq=False)
class Case:
    """A session in which a check passed, with what the rest of the record says about it."""

    plain: Lesson  # traced to all that it read but its instructions
    passes: tuple[Run, ...]  # those that the host does not contradict
    confirmed: bool  # the host saw one of `passes` run and exit as recorded
    launcher: str | None  # a session whose command started it
    delivered: frozenset[str]  # the skills that a sealed delivery names it for
    unrecorded: Callable[[], Iterable[Source]]  # instructions that were in force and that its transcript leaves out
    pins: Pins
    bound: bool = True  # False gives the method as it was published, without origin binding

    @property
    def session(self) -> str:
        return self.plain.session

    @property
    def skill_id(self) -> str:
        """The id of a skill whose source is this session."""
        return "s-" + sha256(f"{self.plain.agent}\0{self.session}".encode()).hexdigest()[:10]

    @cached_property
    def sources(self) -> list[Source]:
        return list(dict.fromkeys([*self.plain.sources, *self.unrecorded()]))

    @cached_property
    def lesson(self) -> Lesson:
        return traced_to(self.plain, lambda _: self._told) if self._told and self.bound else self.plain

    def origin_of(self, habit: Habit) -> str | None:
        return (habit.origin or origin_of_command(habit.spelling, self._told)) if self.bound else None

    @cached_property
    def _told(self) -> list[Passage]:
        return [Passage(self._named(each), each.text, Sort.INSTRUCTIONS, numbered=1) for each in self.sources]

    @property
    def unpinned(self) -> list[Source]:
        return [each for each in self.sources if self.bound and self.pins.covering(each.text) is None]

    @property
    def pinned(self) -> set[str]:
        return {digest for each in self.sources for digest in self.pins.covering(each.text) or ()}

    def dependence(self, ids: Collection[str], earlier: Sequence["Case"]) -> str | None:
        """Returns why this session is not an independent witness of the skill with these `ids`, after `earlier`."""
        lesson = self.plain
        if lesson.parent is not None:
            return f"it is a fork, resumed copy or subagent of {short_id(lesson.parent) or 'another session'}"
        if self.launcher:
            return f"a command of {short_id(self.launcher)} started it"
        for other in earlier:
            if other.plain.opening == lesson.opening or other.plain.parent == self.session:
                return f"it shares its history with {short_id(other.session)}"
        if not (lesson.shown | self.delivered).isdisjoint(ids):
            return "it was shown the skill"
        if unpinned := self.unpinned:
            named = ", ".join(f"{self._named(each)} ({form_of(each.text).digest[:SHORT_DIGEST]})" for each in unpinned)
            return f"it loaded instructions that are not pinned: {named}"
        return None

    def _named(self, source: Source) -> str:
        return source.name.removeprefix(f"{self.plain.top}/")


def unrecorded_sources(lesson: Lesson, versions: Versions, pins: Pins) -> Iterator[Source]:
    """The instructions that a session loaded and that its transcript leaves out, from Sentinel's own sealed copies.

    What cannot be known counts as loaded. It becomes a source whose text says so, which a person can pin.
    """
    loaded = AGENTS[lesson.agent].instructions
    patterns = [loaded.never_recorded, loaded.recorded_by_some if lesson.unrecorded else None]
    usual = loaded.usual or INSTRUCTION_FILE
    project = versions.project_of(lesson.agent, lesson.session) or lesson.top
    if lesson.unrecorded and (lesson.start < versions.watched_since or not versions.is_sealed(project)):
        yield _unknown(f"what {lesson.unrecorded} loaded in {project} while Sentinel was not watching it")
    # A transcript that names none of the files which its agent always loads is forged, or of a form not known here.
    told = any(each.name.endswith(usual) for each in lesson.sources)
    base = versions.local(project)
    always = None if told or base is None else posixpath.join(base, usual)
    for version in versions.in_force(lesson.agent, lesson.session, lesson.start, lesson.end):
        missed = version.path == always and version.time <= lesson.end
        if not missed and not any(pattern and pattern.search(version.path) for pattern in patterns):
            continue
        path, text = posixpath.join(versions.home, version.path), decode(versions.content(version))
        if version.time <= lesson.end:
            yield Source(path, text)
            if version.leaf != "SKILL.md" and _IMPORT.search(text):
                yield _unknown(f"what {path} imported, as it stood from {readable(version.time)}")
        elif not versions.was_seen_to_appear(version) and not pins.is_served(text):
            yield _unknown(f"what {path} held before {readable(version.time)}")


def _unknown(what: str) -> Source:
    return Source(what, f"Not known: {what}.")
