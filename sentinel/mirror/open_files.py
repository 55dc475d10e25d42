"""Keeps live files open. A descriptor outlives the file's name, so bytes written around an unlink are not lost."""

import os
from collections import OrderedDict
from dataclasses import dataclass

from sentinel.mirror.tracked import Tracked

_PER_FILE = 3


@dataclass(eq=False)
class Held:
    descriptor: int
    inode: int
    generation: int  # the one that this descriptor's bytes belong to
    active: int  # when it last grew


class OpenFiles:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._count = 0
        self._files: OrderedDict[Tracked, list[Held]] = OrderedDict()  # least recently active first

    @property
    def has_room(self) -> bool:
        return self._count < self._limit

    def files(self) -> list[Tracked]:
        return list(self._files)

    def of(self, tracked: Tracked) -> list[Held]:
        return list(self._files.get(tracked, ()))

    def hold(self, tracked: Tracked, descriptor: int, now: int) -> None:
        """Keep a duplicate of the descriptor, for the file's last generation."""
        inode = os.fstat(descriptor).st_ino
        held = self._files.setdefault(tracked, [])
        self._files.move_to_end(tracked)
        if same := next((each for each in held if each.inode == inode), None):
            same.generation, same.active = tracked.generation, now
            return
        held.append(Held(os.dup(descriptor), inode, tracked.generation, now))
        self._count += 1
        if len(held) > _PER_FILE:
            # The oldest stays: a writer that never reopens its file holds that one.
            self.release(tracked, held[1])
        self.limit_to(self._limit)

    def limit_to(self, limit: int) -> None:
        self._limit = limit
        while self._count > limit:
            idlest = next(iter(self._files))
            self.release(idlest, self._files[idlest][0])

    def release(self, tracked: Tracked, held: Held) -> None:
        if held in self._files.get(tracked, ()):
            self._files[tracked].remove(held)
            self._count -= 1
            os.close(held.descriptor)
            if not self._files[tracked]:
                del self._files[tracked]

    def close(self) -> None:
        for tracked in self.files():
            for held in self.of(tracked):
                self.release(tracked, held)
