"""The instructions that a session loaded and that its transcript leaves out, from Sentinel's own sealed copies.

What cannot be known counts as loaded. It becomes a source whose text says so, which a person can pin.
"""

import posixpath
import re
from collections.abc import Iterator

from sentinel.agents.loading import INSTRUCTION_FILE
from sentinel.agents.registry import AGENTS
from sentinel.index.memory_versions import Versions
from sentinel.memory.entries import decode
from sentinel.memory.skills.lessons import Lesson, Source
from sentinel.memory.skills.pins import Pins
from sentinel.model.clock import readable

_IMPORT = re.compile(r"(?<!\S)@[~\w./-]+\.\w+")


def unrecorded(lesson: Lesson, versions: Versions, pins: Pins) -> Iterator[Source]:
    loaded = AGENTS[lesson.agent].instructions
    patterns = [loaded.never_recorded, loaded.recorded_by_some if lesson.unrecorded else None]
    usual = loaded.usual or INSTRUCTION_FILE
    project = versions.project_of(lesson.agent, lesson.session) or lesson.top
    if lesson.unrecorded and (lesson.start < versions.came or not versions.is_sealed(project)):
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
