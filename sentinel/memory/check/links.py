"""Links that are dead by Obsidian's rules, which docs/memory-check-reference.md lists."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from sentinel.memory.check.files import Files, is_markdown
from sentinel.memory.check.notes import Link, Note
from sentinel.memory.check.problems import Problem
from sentinel.memory.check.suggestions import Suggestions, slug
from sentinel.memory.entries import fold
from sentinel.memory.markdown import shown_text

_HABIT = 10  # this many missing notes named in properties show a habit of placeholder links
_FILE_OR_PATH = re.compile(r"/|\.[A-Za-z][A-Za-z0-9]{1,5}$")
_Anchors = tuple[list[tuple[int, str]], list[str]]  # the headings with their levels, and the ids of blocks


class Resolver:
    def __init__(self, names: Sequence[str]) -> None:
        self._by_name: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for name in names:
            self._by_name[posixpath.basename(_plain(name))][_plain(name)] = name
        self._unique: dict[str, list[str]] = {}  # the bare names that mean one file from anywhere

    def __call__(self, path: str, source: str) -> list[str]:
        """The files that a link may open: several where only the order of a listing decides."""
        if not path:
            return [source]
        if found := self._unique.get(path):
            return found
        plain = _plain(path)
        found = ("." in plain.rpartition("/")[2] and self._find(plain, source)) or self._find(f"{plain}.md", source)
        if len(self._by_name.get(plain) or self._by_name.get(f"{plain}.md", ())) == 1:
            self._unique[path] = found
        return found

    def _find(self, path: str, source: str) -> list[str]:
        name = path.rpartition("/")[2]
        if not (named := self._by_name.get(name)):
            return []
        if name == path and len(named) == 1:
            return list(named.values())
        folder = posixpath.dirname(_plain(source))
        if path.startswith(("./", "../")):
            path = posixpath.normpath(posixpath.join(folder, path))
        if exact := named.get(path.removeprefix("/")):
            return [exact]
        if beside := named.get(f"{folder}/{path}"):
            return [beside]
        ending = [each for each in named if each.endswith(f"/{path}")]
        ending = [each for each in ending if each.startswith(f"{folder}/")] or ending
        shortest = min(map(len, ending), default=0)
        return [named[each] for each in ending if len(each) == shortest]


class Links:
    def __init__(self, files: Files, *, obsidian: bool) -> None:
        self._files, self._obsidian = files, obsidian
        self._resolve = Resolver(files.names)
        self._with_aliases: list[Note] = []
        self._dead: list[tuple[str, Link]] = []
        self._resolved: list[tuple[str, Link, list[str]]] = []  # judged last, when every note's anchors are known
        self._anchors: dict[str, _Anchors | None] = {}

    def add(self, note: Note) -> None:
        if "alias" in note.properties:
            self._with_aliases.append(Note(note.name, f"---\n{note.properties}---\n", b""))
        self._anchors[note.name] = _anchors_in(note)
        for link in note.links():
            targets = self._resolve(link.path, note.name)
            if not targets and not self._is_on_disk(note.name, link):
                self._dead.append((note.name, link))
            elif len(targets) > 1 or (targets and link.fragment):
                self._resolved.append((note.name, link, targets))

    def problems(self, *, placeholders: bool = False) -> Iterator[Problem]:
        """Yields the link problems. With `placeholders`, a property's link to a wholly new name is only an advisory.

        So is such a link in the text, in a vault whose properties show that habit.
        """
        for source, link, targets in self._resolved:
            if not any(self._has_anchor(target, link) for target in targets):
                yield problem_with(source, link, self._missing_anchor(targets[0], link))
            elif len(targets) > 1:
                message = f"{link} is ambiguous: it may open {' or '.join(targets[:3])}"
                yield Problem("links", source, link.line, message, link.target, advisory=True)
        is_habit = len({fold(link.path) for _, link in self._dead if link.in_properties}) >= _HABIT
        for source, link in self._dead:
            advice = self._advice(link)
            is_name = link.wiki and not link.fragment and not _FILE_OR_PATH.search(link.path)
            if placeholders and is_name and not advice and (link.in_properties or is_habit):
                message = f"{link} has no note yet"
                yield Problem("links", source, link.line, message, fold(link.target), advisory=True)
            else:
                yield replace(problem_with(source, link, advice), mendable=bool(advice))

    def _is_on_disk(self, source: str, link: Link) -> bool:
        """Other editors follow a Markdown link to a folder, to a hidden file, and out of the vault."""
        beside = posixpath.join(posixpath.dirname(source), link.path)
        return not link.wiki and not self._obsidian and self._files.exists(beside)

    def _anchors_of(self, name: str) -> _Anchors | None:
        if name not in self._anchors:
            note = Files(self._files.root, self._files.owner).note(name)  # it is ignored, or its fault is reported
            self._anchors[name] = _anchors_in(note) if note else None
        return self._anchors[name]

    def _has_anchor(self, target: str, link: Link) -> bool:
        if not link.fragment or not is_markdown(target) or not (anchors := self._anchors_of(target)):
            return True
        headings, blocks = anchors
        if link.fragment.startswith("^"):
            return link.fragment[1:].lower() in blocks
        if link.fragment.startswith("[^") or _has_headings(headings, link.fragment):  # the former is a footnote
            return True
        return not link.wiki and not self._obsidian and self._has_web_anchor(target, headings, link.fragment)

    def _has_web_anchor(self, target: str, headings: list[tuple[int, str]], fragment: str) -> bool:
        """Whether the fragment is an anchor that GitHub makes from a heading, or one written in HTML."""
        wanted = {slug(each).replace(" ", "") for each in (fragment, re.sub(r"-\d+$", "", fragment))}
        if any(slug(shown_text(title)).replace(" ", "") in wanted for _, title in headings):
            return True
        note = self._files.note(target)
        return bool(note and re.search(rf"""(?:(?:id|name)=["']?|\{{#){re.escape(fragment)}\b""", note.body))

    def _missing_anchor(self, target: str, link: Link) -> str:
        if link.fragment.startswith("^"):
            return f"{target} has no such block"
        headings, _ = self._anchors_of(target) or ([], [])
        likely = Suggestions({title: title.strip() for _, title in headings[:200]})(link.fragment.rpartition("#")[2])
        return f"{target} has no such heading" + (f"; did you mean #{likely}?" if likely else "")

    def _advice(self, link: Link) -> str:
        name = _stem(link.path.rstrip("/"))
        if owner := self._alias_owners.get(fold(name)):
            return f"an alias is not a name; write [[{_stem(owner)}|{name}]]"
        if fold(name) in self._trashed:
            return "its note is in .trash"
        likely = self._likely(name)
        return f"did you mean {likely}?" if likely else ""

    @cached_property
    def _alias_owners(self) -> dict[str, str]:
        """Maps aliases to their notes. Only properties that share a word with a dead link are parsed."""
        words = {max(_words(_stem(link.path)), key=len, default="") for _, link in self._dead}
        notes = (note for note in self._with_aliases if not words.isdisjoint(_words(note.properties)))
        return {fold(alias): note.name for note in notes for alias in note.values("alias(?:es)?")}

    @cached_property
    def _trashed(self) -> set[str]:
        return {fold(_stem(name)) for name in Files(self._files.root, self._files.owner).walk(".trash")}

    @cached_property
    def _likely(self) -> Suggestions:
        names = sorted(self._files.names, key=is_markdown)  # a note wins over an attachment of its name
        attachments = {_stem(name): name for name in names if not is_markdown(name)}
        return Suggestions(attachments | {posixpath.splitext(posixpath.basename(name))[0]: name for name in names})


def problem_with(source: str, link: Link, advice: str, *, advisory: bool = False) -> Problem:
    message = f"dead link {link}{' in a comment' if link.commented else ''}{f': {advice}' if advice else ''}"
    return Problem("links", source, link.line, message, fold(link.target), advisory=advisory or link.commented)


def _anchors_in(note: Note) -> _Anchors:
    return note.headings(), [each.lower() for each in note.block_ids()]


def _plain(path: str) -> str:
    return fold(path).replace("\xa0", " ").replace("\u202f", " ")


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", fold(text))


def _stem(path: str) -> str:
    name = posixpath.basename(path)
    return name[:-3] if is_markdown(name) else name


def _has_headings(headings: list[tuple[int, str]], fragment: str) -> bool:
    """Whether a note has the headings that a fragment names. In `A#B`, B comes after A and is deeper."""
    if any(title == fragment for _, title in headings):
        return True
    wanted, depth = [slug(part) for part in fragment.split("#") if part.strip()], 0
    for level, title in headings:
        if wanted and level > depth and slug(title) == wanted[0]:
            wanted, depth = wanted[1:], level
    return not wanted
