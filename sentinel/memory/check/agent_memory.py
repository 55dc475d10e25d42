"""The folders in which agents keep their own memory: an undated index, and the topic files that it names."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from sentinel.agents.instructions import MEMORY_KINDS
from sentinel.config.memory import MemorySettings
from sentinel.memory.check import limits
from sentinel.memory.check.duplicates import duplicates
from sentinel.memory.check.files import Files, is_markdown
from sentinel.memory.check.links import problem_with
from sentinel.memory.check.notes import Link, Note
from sentinel.memory.check.problems import Kind, Problem
from sentinel.memory.check.suggestions import Suggestions, slug
from sentinel.memory.check.vault import is_ignored
from sentinel.memory.entries import fold

INDEX = "MEMORY.md"
_MENTION = re.compile(r"[\w.%-]+")


def check_native(files: Files, kind: Kind, settings: MemorySettings) -> Iterator[Problem]:
    names = [name for name in files.names if is_markdown(name)]
    notes = {name: note for name in names if not is_ignored(name, settings) and (note := files.note(name))}
    topics = _Topics(files, names, notes)
    for note in notes.values():
        yield from filter(None, (topics.problem(note, link) for link in note.links()))
    agent = MEMORY_KINDS[kind]
    if not agent.own_memory or agent.own_memory.generated:
        return  # the agent writes its index from the other files, which it finds by searching
    if INDEX not in names:
        if names:
            yield Problem("protocol", INDEX, None, "is missing, so no topic file is listed for the agent", "missing")
    elif index := notes.get(INDEX):
        if not index.text.strip() and len(names) > 1:
            yield Problem("protocol", INDEX, None, "is empty", "empty")
        for name in notes.keys() - topics.reached(index):
            if posixpath.basename(name) != "SKILL.md":
                yield Problem("links", name, None, f"orphan: {INDEX} does not lead to it", "orphan")
        yield from duplicates(index)
        if limit := agent.own_memory.index_limit:
            yield limits.of_index(index, agent.title, limit)


class _Topics:
    def __init__(self, files: Files, names: list[str], notes: Mapping[str, Note]) -> None:
        self._files, self._notes = files, notes
        self._by_path = {fold(name): name for name in names}
        self._by_file = {fold(posixpath.basename(name)): name for name in names}
        titles = {title: name for name, note in notes.items() for title in note.values("name")}
        titles |= {form: name for name in names for form in (name, name[:-3], posixpath.basename(name)[:-3])}
        self._by_title = {slug(title): name for title, name in titles.items()}
        self._likely = Suggestions(titles)

    def problem(self, note: Note, link: Link) -> Problem | None:
        path = posixpath.normpath(posixpath.join(posixpath.dirname(note.name), link.path))
        if not link.path or self._target(note, link) or self._files.exists(path):
            return None
        likely = self._likely(posixpath.basename(link.path).removesuffix(".md"))
        # A wikilink may name a memory that is yet to be written. Other paths may be the project's, wherever that is.
        folder = posixpath.dirname(path)
        ours = is_markdown(path) and not path.startswith(("../", "/", "~")) and self._files.exists(folder)
        advice = f"did you mean {likely}?" if likely else "" if ours or link.wiki else "it may be a file of the project"
        return problem_with(note.name, link, advice, advisory=link.wiki or not ours)

    def reached(self, index: Note) -> set[str]:
        """Returns the notes that the index leads to. A plain mention counts, since an agent opens any named file."""
        reached, waiting = {index.name}, [index]
        while waiting:
            note = waiting.pop()
            words = _MENTION.findall(fold(note.text))
            mentioned = {self._by_file.get(unquote(word).rstrip(".")) for word in words if ".md" in word}
            mentioned |= {self._by_file.get(fold(each)) for each in note.code_spans()}
            for name in mentioned | {self._target(note, link) for link in note.links()}:
                if name and name not in reached and name in self._notes:
                    reached.add(name)
                    waiting.append(self._notes[name])
        return reached

    def _target(self, note: Note, link: Link) -> str | None:
        if link.wiki:
            return self._by_title.get(slug(link.path))
        return self._by_path.get(fold(posixpath.normpath(posixpath.join(posixpath.dirname(note.name), link.path))))
