"""What the mirror is told to follow."""

import os
import sqlite3
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from sentinel.model.files import Location
from sentinel.model.rows import TableSorter, in_one_group
from sentinel.model.text import to_text

_HEAD = 256 << 10

LineFilter = Callable[[bytes, bytes], Iterable[bytes]]  # from a file and its last generation, the lines to be sealed


@dataclass(frozen=True, slots=True)
class Handling:
    kin: Hashable  # a file is followed across a rename only between names of equal kin
    precious: bool = True  # losing bytes is an incident, so the running processes are recorded
    linkable: bool = False  # it may be reached through a symbolic link
    database: bool = False
    screened: bool = True  # it is sealed only if its root's `admits` accepts it
    whole: bool = False  # it is small and meant to be edited: every look compares all of it, and none holds it open
    mask: LineFilter | None = None  # for a file that is `whole`


Export = Callable[[sqlite3.Connection], Iterator[tuple[str, Iterable[bytes]]]]


@dataclass(frozen=True, eq=False)
class Root:
    agent: str
    base: str  # as entries name it
    folder: str  # absolute
    watched: tuple[str, ...]  # names below the folder; "" is all of it
    handling: Callable[[str], Handling | None]  # None: not to be sealed
    export: Export | None = None
    admits: Callable[[str, bytes], bool] | None = None  # shown the name and first bytes of a file not yet sealed
    refused: Callable[[str, int], None] | None = None  # shown the name and descriptor of an export that is not admitted
    reaches: Callable[[str], bool] | None = None  # False for a name that neither is nor holds anything to seal
    only: tuple[str, ...] | None = None  # the names that hold all that it reaches, if those are few
    sort_rows: TableSorter = in_one_group  # of a database, into the groups that are exported one at a time
    latest: Callable[[], tuple[str, ...]] | None = None  # the names to watch for now, if `tops` hold too many folders

    @property
    def tops(self) -> tuple[str, ...]:
        """The names to ask the system's file events for."""
        return self.watched if self.only is None else self.only

    @cached_property
    def landmarks(self) -> tuple[str, ...]:
        """The names in `tops`, with their parent folders, where they may appear or vanish."""
        return tuple(dict.fromkeys(("", *map(os.path.dirname, self.tops), *self.tops)))

    def path_of(self, name: str) -> str:
        return f"{self.folder}/{name}" if name else self.folder

    def name_of(self, path: str) -> str | None:
        """Returns the path's name below this root, or None unless it is, or lies in, a watched name."""
        if path != self.folder and not path.startswith(self.folder + "/"):
            return None
        name = path[len(self.folder) + 1 :]
        return name if any(is_within(name, top) for top in self.watched) and self.may_hold(name) else None

    def wants(self, path: str) -> bool:
        """Whether a change at this path is of interest. A database changes in its write-ahead log."""
        return path == self.folder or self.name_of(path.removesuffix("-wal")) is not None

    def may_hold(self, name: str) -> bool:
        return self.reaches is None or self.reaches(name)

    def location(self, name: str) -> Location:
        return Location(self.agent, self.base, to_text(name.encode("utf-8", "surrogateescape")))


@dataclass(frozen=True, slots=True)
class Item:
    """One name below a root, and how to treat it."""

    root: Root
    name: str
    handling: Handling

    @property
    def path(self) -> str:
        return self.root.path_of(self.name)

    @property
    def location(self) -> Location:
        return self.root.location(self.name)

    def is_admitted(self, descriptor: int) -> bool:
        admits = self.root.admits if self.handling.screened else None
        return admits is None or admits(self.name, os.pread(descriptor, _HEAD, 0))


def is_within(name: str, folder: str) -> bool:
    return not folder or name == folder or name.startswith(folder + "/")
