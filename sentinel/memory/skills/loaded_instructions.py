"""The instructions that a session loaded and that its transcript leaves out, from Sentinel's own sealed copies.

What cannot be known counts as loaded. It becomes a source whose text says so, which a person can pin.
"""

import posixpath
import re
from collections.abc import Iterator

from sentinel.index.memory_versions import Versions
from sentinel.memory.entries import decode
from sentinel.memory.skills.lessons import Lesson, Source
from sentinel.memory.skills.pins import Pins
from sentinel.model.clock import readable

# The description of each skill, command and subagent is put before the model, whether or not it is used.
_NEVER_RECORDED = {
    "claude-code": re.compile(r"(^|/)\.claude[^/]*/(skills/.*/SKILL|(commands|agents)/.*)\.md$"),
    "codex": re.compile(r"(^|/)\.(agents|codex[^/]*)/(skills/.*/SKILL|memories/memory_summary)\.md$"),
    "gemini-cli": re.compile(r"(^|/)\.(agents|gemini)/(skills/.*/SKILL|GEMINI|tmp/[^/]+/memory/MEMORY)\.md$"),
}
_RECORDED_BY_SOME = {
    "claude-code": re.compile(r"(^|/)(CLAUDE(\.local)?|\.claude[^/]*/rules/.*|memory/MEMORY)\.md$"),
    "gemini-cli": re.compile(r"(^|/)GEMINI\.md$"),
}
_ALWAYS = {"claude-code": "CLAUDE.md", "codex": "AGENTS.md", "gemini-cli": "GEMINI.md"}
_IMPORT = re.compile(r"(?<!\S)@[~\w./-]+\.\w+")


def unrecorded(lesson: Lesson, versions: Versions, pins: Pins) -> Iterator[Source]:
    patterns = [_NEVER_RECORDED[lesson.agent], *([_RECORDED_BY_SOME[lesson.agent]] if lesson.unrecorded else [])]
    project = versions.project_of(lesson.agent, lesson.session) or lesson.top
    if lesson.unrecorded and (lesson.start < versions.came or not versions.is_sealed(project)):
        yield _unknown(f"what {lesson.unrecorded} loaded in {project} while Sentinel was not watching it")
    # A transcript that names none of the files which its agent always loads is forged, or of a form not known here.
    told = any(each.name.endswith(_ALWAYS[lesson.agent]) for each in lesson.sources)
    base = versions.local(project)
    always = None if told or base is None else posixpath.join(base, _ALWAYS[lesson.agent])
    for version in versions.in_force(lesson.agent, lesson.session, lesson.start, lesson.end):
        missed = version.path == always and version.time <= lesson.end
        if not missed and not any(pattern.search(version.path) for pattern in patterns):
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
