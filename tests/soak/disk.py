"""A disk that promises no more than POSIX does. It replays the journal of disk.c, and can lose power at any point.

A file's data is safe once that file was synced, and a name once its folder was. Of all else, a cut keeps nothing,
the oldest part, or any sectors and names at random. A rename is kept whole or not at all.
"""

import fcntl
import os
import shutil
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

SECTOR = 512
_HEAD = struct.Struct("4q")


class Step(NamedTuple):
    kind: str  # Create, Directory, Write, Truncate, Unlink, Rename, Sync; or a Mark of the test's
    inode: int
    offset: int
    data: bytes


def mark(journal, text):
    """Notes that something has been seen from outside by now."""
    with open(journal, "ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(_HEAD.pack(ord("M"), 0, 0, len(text.encode())) + text.encode())


def steps_in(journal):
    data, at, steps = journal.read_bytes(), 0, []
    while at < len(data):
        kind, inode, offset, size = _HEAD.unpack_from(data, at)
        at += _HEAD.size + size
        steps.append(Step(chr(kind), inode, offset, data[at - size : at]))
    return steps


@dataclass(eq=False)
class _Node:
    safe: bytearray | dict  # a file's bytes, or a folder's nodes by their names
    names: dict = field(default_factory=dict)  # in a folder, as running programs see it


class Disk:
    def __init__(self, root):
        """What the folder holds now is safe."""
        self.root, self._files = root, {}
        self._top = self._load(root)
        self._unsynced = []  # each change, after the node whose sync makes it safe

    def _load(self, path):
        if path.is_dir():
            names = {each.name: self._load(each) for each in path.iterdir()}
            return _Node(dict(names), names)
        return self._files.setdefault(path.stat().st_ino, _Node(bytearray(path.read_bytes())))

    def take(self, step):
        if step.kind in "WT":
            self._unsynced.append((self._files[step.inode], step))
        elif step.kind == "S":
            synced = self._find(step.data) if self._is_folder(step.data) else self._files[step.inode]
            for node, change in self._unsynced:
                if node is synced:
                    _apply(node, change, lambda each: each.safe)
            self._unsynced = [each for each in self._unsynced if each[0] is not synced]
        elif step.kind == "C":
            self._files[step.inode] = node = _Node(bytearray())
            if step.data:
                self._name((step.data, node))
        elif step.kind == "D":
            self._name((step.data, _Node({})))
        elif step.kind == "U":
            self._name((step.data, None))
        elif step.kind == "R":
            old, new = step.data.split(b"\n")
            self._name((old, None), (new, self._find(old)))

    def _find(self, path):
        node = self._top
        for name in Path(os.fsdecode(path)).relative_to(self.root).parts:
            node = node and node.names.get(name)
        return node

    def _is_folder(self, path):
        return bool(node := self._find(path)) and isinstance(node.safe, dict)

    def _name(self, *changes):
        found = [(self._find(os.path.dirname(path)), os.fsdecode(os.path.basename(path)), to) for path, to in changes]
        _apply(None, found, lambda each: each.names)
        self._unsynced.append((found[-1][0], found))

    def cut(self, way, chance):
        """Returns what is left: the bytes of each file by its path, and None for a folder."""
        copies, left = {}, {}

        def copy_of(node):
            return copies[node] if node in copies else copies.setdefault(node, node.safe.copy())

        def walk(folder, path):
            for name, node in copy_of(folder).items():
                if node and isinstance(node.safe, dict):
                    left[path / name] = None
                    walk(node, path / name)
                elif node:
                    left[path / name] = bytes(copy_of(node))

        for node, change in WAYS[way](self._unsynced, chance):
            _apply(node, change, copy_of)
        walk(self._top, self.root)
        return left

    def restart(self, left):
        shutil.rmtree(self.root)
        self.root.mkdir()
        for path, content in left.items():
            path.mkdir(0o700) if content is None else path.write_bytes(content)


def _apply(node, change, content_of):
    if not isinstance(change, Step):
        for folder, name, target in change:
            content_of(folder)[name] = target
        return
    content = content_of(node)
    content += bytes(max(change.offset - len(content), 0))
    content[change.offset : change.offset + len(change.data) if change.kind == "W" else None] = change.data


def _scattered(unsynced, chance):
    """Names and data have their own odds, since a disk may be quick with one and slow with the other."""
    of_names, of_data = chance.choice((0, 0.5, 0.8, 1)), chance.choice((0, 0.5, 0.9, 0.99))
    for node, change in unsynced:
        if not isinstance(change, Step):
            yield from [(node, change)] if chance.random() < of_names else []
        elif change.kind == "T" or chance.random() < 0.7:
            yield from [(node, change)] if chance.random() < of_data else []
        else:
            for at in range(-(change.offset % SECTOR), len(change.data), SECTOR):
                piece = change._replace(offset=change.offset + max(at, 0), data=change.data[max(at, 0) : at + SECTOR])
                yield from [(node, piece)] if chance.random() < of_data else []


WAYS = {
    "drop": lambda unsynced, chance: [],
    "oldest": lambda unsynced, chance: unsynced[: chance.randint(0, len(unsynced))],
    "scatter": _scattered,
    "keep": lambda unsynced, chance: unsynced,  # as a kill does
}
