"""Finds the calls that name a file as one that they write. Host evidence, where there is any, counts first."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from sentinel.index.memory_versions import Version
from sentinel.index.record import Record
from sentinel.index.workplaces import Act
from sentinel.model.clock import DAY, HOUR

_LONGEST_SPAN = 90 * DAY
_MAX_WORD, _MAX_STARS = 1024, 8
_UNCERTAIN = re.compile(r"[*?[]")
_ANY = "*"


@dataclass(frozen=True, slots=True)
class _Write:
    act: Act
    parts: tuple[str, ...]  # of the path as entries name it. Each may be a pattern
    rooted: bool  # false where a variable stands for its first parts


class Writes:
    """Finds the calls that write a file. It caches what it reads, so it serves one round."""

    def __init__(self, record: Record) -> None:
        self._record, self._versions = record, record.versions
        self._of_hour = cache(self._read_hour)

    def to(self, version: Version, start: int, end: int, *, with_folder: bool) -> list[Act]:
        """Returns the calls that write the file, oldest first. With `with_folder`, writing a parent counts too."""
        paths = [version.path]
        if version.target and not version.deleted:
            paths.append(self._versions.inside(version.target))
        found = {
            write.act
            for hour in range(max(start, end - _LONGEST_SPAN) // HOUR, end // HOUR + 1)
            for parts in (path.split("/") for path in paths)
            for name in (_ANY, *(parts if with_folder else parts[-1:]))
            for write in self._of_hour(hour).get(name, ())
            if write.act.start <= end and write.act.end >= start and _means(write, parts, with_folder)
        }
        return sorted(found, key=lambda act: (act.start, act.id))

    def _read_hour(self, hour: int) -> dict[str, list[_Write]]:
        """Returns the writes by one hour's calls, keyed by the last part of the path."""
        writes: defaultdict[str, list[_Write]] = defaultdict(list)
        for act in self._record.workplaces.acts(hour * HOUR, (hour + 1) * HOUR):
            named = [posixpath.join(act.cwd or "/", path) for path in act.paths]
            for path in (*named, *self._written(act.command or "", act.cwd or "/")):
                if write := self._write(act, path):
                    writes[_ANY if _UNCERTAIN.search(write.parts[-1]) else write.parts[-1]].append(write)
        return writes

    def _write(self, act: Act, path: str) -> _Write | None:
        _, variable, rest = path.rpartition("$")
        local = self._versions.local(path)
        path = rest.partition("/")[2] if variable else posixpath.normpath(path) if local is None else local
        is_specific = path.strip("/*") and path.count("*") <= _MAX_STARS
        return _Write(act, tuple(path.rstrip("/").split("/")), not variable) if is_specific else None

    def _written(self, command: str, cwd: str) -> Iterator[str]:
        from sentinel import shell  # loads a parser, which most rounds never need
        from sentinel.shell.effects import UNKNOWN_NAME

        for action in shell.read(command, cwd, home=self._versions.home) if command else ():
            if action.effect == "code" and shell.writes_files(code := action.value or ""):
                for path in shell.named_paths(code):
                    yield posixpath.join(action.target or cwd, re.sub(r"^~(?=/)", lambda _: self._versions.home, path))
            elif action.effect in shell.WRITES and action.target and len(action.target) <= _MAX_WORD:
                target = action.target.replace(f"/{UNKNOWN_NAME}", "/*")
                yield from {target.replace("/**/", "/*/"), target.replace("/**/", "/")}
                if action.source:  # the target may be a folder
                    yield posixpath.join(action.target, posixpath.basename(action.source.rstrip("/")))


def _means(write: _Write, parts: list[str], with_folder: bool) -> bool:
    length = len(write.parts)
    if length > len(parts) or (write.rooted and length < len(parts) and not with_folder):
        return False
    own = parts[:length] if write.rooted else parts[-length:]
    return all(part == named or fnmatchcase(part, named) for part, named in zip(own, write.parts, strict=True))
