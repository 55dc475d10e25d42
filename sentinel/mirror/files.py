"""The state of every followed file, and what one look at a name does to it."""

import os
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO

from sentinel.mirror import databases
from sentinel.mirror.masked_file import masked_copy
from sentinel.mirror.open_files import OpenFiles
from sentinel.mirror.opening import Missing, Opened, Refused, Unreadable, fingerprint_of, open_item
from sentinel.mirror.roots import Item, Root, is_within
from sentinel.mirror.tracked import Outbox, Steps, Tracked, Why
from sentinel.mirror.walking import may_be_named
from sentinel.model.clock import HOUR, MILLISECOND, SECOND
from sentinel.model.entries import Kind, draft
from sentinel.model.files import NULS, Deleted, FileHistory, Fingerprint, Location, Moved, Seen, Skip, StreamBytes
from sentinel.model.text import to_bytes, to_text

RECENT = HOUR  # a file that changed within this time counts as live
_CHECKED_AT_ONCE = 8  # bodies, which the next append waits for


class Files:
    def __init__(
        self,
        owner: int,
        sealed: StreamBytes,
        skips: Iterable[Skip],
        held_open: OpenFiles | None,
        scratch: Path,
        now: Callable[[], int],
        on_loss: Callable[[], None],
    ) -> None:
        self.out = Outbox(sealed)
        self.by_path: dict[str, Tracked] = {}
        self.skips: dict[Location, Skip] = {skip.location: skip for skip in skips if skip.reason}
        self.gone: dict[Tracked, int] = {}  # not sealed as deleted yet, since it may turn up under another name
        self.unchecked: dict[Tracked, int] = {}  # since when its appends were taken on trust
        self.targets: dict[Tracked, str] = {}
        self.astray: set[Tracked] = set()
        self.databases: dict[str, databases.Database] = {}
        self.exporting: set[Tracked] = set()  # sessions of a database whose new lines are being sealed
        self.looked = 0  # every file was looked at after this time
        self._by_inode: dict[int, Tracked] = {}
        # The files of `by_path` again: by their root, by the first part of their name, and by their name.
        self._by_top: defaultdict[Root, dict[str, dict[str, Tracked]]] = defaultdict(dict)
        self._owner, self._held_open, self._scratch = owner, held_open, scratch
        self._now, self._on_loss = now, on_loss

    def adopt(self, root: Root, histories: Iterable[FileHistory]) -> None:
        for history in sorted(histories, key=lambda history: history.present):
            name = os.fsdecode(to_bytes(history.location.name))
            name = history.location.name if name == history.location.name else name  # one copy in memory
            if root.name_of(root.path_of(name)) is not None and (handling := root.handling(name)):
                tracked = self._add(Tracked(Item(root, name, handling), history, self.out))
                if history.seen and history.present:
                    self._by_inode[history.seen.fingerprint.inode] = tracked
                    if history.seen.target:
                        self.targets[tracked] = os.fsdecode(to_bytes(history.seen.target))
                        if handling.whole:
                            self.astray.add(tracked)

    def present_within(self, root: Root, folder: str) -> dict[str, Tracked]:
        """Returns the files by their names. The cost does not grow with the files of other roots."""
        tops, (top, _, below) = self._by_top.get(root, {}), folder.partition("/")
        return {
            name: tracked
            for files in ([tops.get(top, {})] if top else tops.values())
            for name, tracked in files.items()
            if (not below or is_within(name, folder)) and tracked.history.present
        }

    def may_have_moved(self, inode: int) -> bool:
        return inode in self._by_inode

    def look(self, item: Item, *, thorough: bool) -> Steps:
        """Bring the name's stream up to date. Unless `thorough`, growth at an unchanged end counts as an append."""
        tracked = self.by_path.get(item.path)
        try:
            with ExitStack() as cleanup:
                try:
                    opened = open_item(item, self._owner)
                except (Missing, Refused, Unreadable):
                    if tracked:
                        yield from self._drain(tracked, None)
                    raise
                cleanup.callback(os.close, opened.descriptor)
                self.skip(item.location, "")
                yield from self._follow(item, opened, thorough, cleanup)
        except (Missing, Refused) as error:
            self.skip(item.location, str(error) if str(error) and self._may_name(item) else "")
            if tracked and tracked.history.present and tracked.item.path == item.path:
                self.miss(tracked)
                self.gone.setdefault(tracked, self._now())
        except (Unreadable, OSError) as error:
            reason = f"it cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)
            if self._may_name(item):
                self.skip(item.location, reason, blinding=item.handling.precious)

    def drain_orphans(self, tracked: Tracked) -> Steps:
        """Seals what was written to the file's unlinked but still open inodes, without opening its path."""
        if tracked.missed or not tracked.history.present:
            yield from self._drain(tracked, None)
        elif tracked.looked:
            yield from self._drain(tracked, tracked.looked.inode)

    def check(self, tracked: Tracked) -> Steps:
        """Compares a live file with its sealed copy in full, while other jobs go on sealing its appends."""
        generation, before = tracked.generation, tracked.looked
        try:
            descriptor = open_item(tracked.item, self._owner).descriptor
        except (Missing, Refused, Unreadable):
            return  # the next look reports it
        try:
            settled = before is not None and not _is_racy(before, self._now())
            differs = (yield from tracked.compare(descriptor, step=_CHECKED_AT_ONCE)) is not None
            unchanged = tracked.looked == before == fingerprint_of(os.fstat(descriptor))
        except OSError:
            differs = True
        finally:
            os.close(descriptor)
        if generation == tracked.generation:
            if differs:
                tracked.looked = None  # which makes the next look thorough
            elif settled and unchanged:
                tracked.checked = True
            else:
                self.unchecked.setdefault(tracked, self._now())

    def database(self, item: Item) -> databases.Database:
        if item.path not in self.databases:
            live = self._held_open is not None
            self.databases[item.path] = databases.Database(item, self._owner, self._scratch, self._now, live=live)
        return self.databases[item.path]

    def export(self, item: Item) -> Steps:
        """Seal each changed session of a database as a file below the database's name."""
        database, found = self.database(item), set[str]()

        def lose(name: str) -> None:
            if (tracked := self.by_path.get(f"{item.path}/{name}")) and tracked.history.present:
                self._report_loss(tracked)
                self._delete(tracked, None if os.path.exists(item.path) else item.location.path)

        try:
            yield from database.look(partial(self._follow_lines, item), lose)
            if database.unfinished:
                return
            self.skip(item.location, "")
            if database.is_compared:
                return
            found, database.is_compared = database.names, True
        except (Missing, Refused) as error:
            self.skip(item.location, str(error))
            del self.databases[item.path]
        except Exception as error:  # The agent wrote this database, and no content of it may stop the mirror.
            reason = databases.why_unreadable(error)
            self.skip(item.location, reason, blinding=bool(self.present_within(item.root, item.name)))
            return
        for tracked in self.present_within(item.root, item.name).values():
            if (name := tracked.item.name.removeprefix(f"{item.name}/")) not in found:
                lose(name)

    def reread(self, tracked: Tracked, offset: int, length: int) -> bytes | None:
        """Reads from the file the bytes at that range of its stream. None if it no longer has that range."""
        position = 0
        for start, size in tracked.history.generations[-1].ranges:
            if NULS < start <= offset and offset + length <= start + size:
                try:
                    with ExitStack() as cleanup:
                        cleanup.callback(os.close, descriptor := open_item(tracked.item, self._owner).descriptor)
                        return os.pread(descriptor, length, position + offset - start)
                except (Missing, Refused, Unreadable, OSError):
                    return None  # a look at the file reports that
            position += size
        return None

    def miss(self, tracked: Tracked) -> None:
        """Notes that the file's path was seen to be gone, though a new file may have that path by now."""
        if tracked.history.present and not tracked.missed:
            tracked.missed = True
            self._report_loss(tracked)

    def seal_deletion(self, tracked: Tracked) -> None:
        """Seal the deletion of a file that has not turned up again."""
        root, name, folder = tracked.item.root, tracked.item.name, None
        while name and not os.path.isdir(root.path_of(name := os.path.dirname(name))):
            folder = root.location(name).path.rstrip("/")
        changed = None
        with suppress(OSError):  # the agent's whole folder is gone
            changed = os.stat(root.path_of(name)).st_ctime_ns // 1000
        self._delete(tracked, folder, changed)

    def skip(self, location: Location, reason: str, *, blinding: bool = False) -> None:
        """Record why something is not being sealed, or with no reason, that this has ended."""
        skip = Skip(location, reason, blinding)
        if self.skips.get(location) != skip and (reason or location in self.skips):
            self.out.add(draft(Kind.SKIP, skip))
            self.skips[location] = skip
            if not reason:
                del self.skips[location]

    def note_seen(self, tracked: Tracked) -> None:
        target = self.targets.get(tracked)
        tracked.note_seen(to_text(os.fsencode(target)) if target else None)

    def _follow(self, item: Item, opened: Opened, thorough: bool, cleanup: ExitStack) -> Steps:
        descriptor, now = opened.descriptor, self._now()
        state = fingerprint_of(os.fstat(descriptor))
        tracked = self.by_path.get(item.path)
        if tracked is None or not tracked.history.present:
            tracked = self._moved_here(item, descriptor, state) or tracked
        if mask := item.handling.mask:
            sealed = tracked.history.read(self.out, tracked.generation) if tracked else ()
            descriptor = yield from masked_copy(mask, descriptor, sealed, self._scratch, cleanup)
        if tracked is None:
            if not item.is_admitted(descriptor):
                return
            tracked = self._add(Tracked.new(item, self.out))
        self.gone.pop(tracked, None)
        other_inode = yield from self._drain(tracked, state.inode)
        before, size, at = tracked.looked, tracked.history.size, tracked.at
        quick = (
            not (thorough or item.handling.whole or other_inode or tracked.missed)
            and tracked.history.present
            and before is not None
            and before.inode == state.inode
            # An append that came during the last look was sealed by it, and is only now in the fingerprint.
            and (before == state or (before.size < state.size >= size and tracked.ends_alike(descriptor)))
        )
        if not quick:
            replaced = before is not None and before.inode != state.inode
            yield from self._align(tracked, descriptor, replaced=replaced, forced=other_inode)
        held_open = None if item.handling.whole else self._held_open
        if held_open and (not thorough or (held_open.has_room and now - state.mtime_ns // 1000 < RECENT)):
            held_open.hold(tracked, descriptor, now)
        yield from tracked.extend(descriptor, tracked.generation, now)

        if tracked.at > at or tracked.grown is None:
            # The owner can set an mtime back, but not to before the last time that we found the file unchanged.
            floor = 0 if tracked.history.seen is None else max(self.looked, tracked.grown or 0)
            tracked.grown = now if quick else min(max(state.mtime_ns // 1000, floor), now)
        if state != before or not quick:
            tracked.checked = not quick and not _is_racy(state, now) and tracked.history.size == state.size
        if before and self._by_inode.get(before.inode) is tracked:
            del self._by_inode[before.inode]
        tracked.looked, self._by_inode[state.inode] = state, tracked
        self.targets.pop(tracked, None)
        if opened.target:
            self.targets[tracked] = opened.target
        if opened.astray:
            self.astray.add(tracked)
        if not tracked.checked:
            self.unchecked.setdefault(tracked, now)
        if not quick:
            self.note_seen(tracked)

    def _follow_lines(self, database: Item, name: str, file: IO[bytes]) -> Steps:
        if not (handling := database.root.handling(name := f"{database.name}/{name}")):
            return
        item = Item(database.root, name, handling)
        if item.path not in self.by_path:
            if not item.is_admitted(file.fileno()):
                if item.root.refused:
                    item.root.refused(name, file.fileno())
                return
            self._add(Tracked.new(item, self.out))
        tracked, descriptor = self.by_path[item.path], file.fileno()
        with ExitStack() as cleanup:
            self.exporting.add(tracked)
            cleanup.callback(self.exporting.discard, tracked)
            if handling.mask:
                sealed = tracked.history.read(self.out, tracked.generation)
                descriptor = yield from masked_copy(handling.mask, descriptor, sealed, self._scratch, cleanup)
            yield from self._align(tracked, descriptor, replaced=False, forced=False)
            yield from tracked.extend(descriptor, tracked.generation, self._now())
        if tracked.history.seen is None:
            tracked.record(Seen(tracked.at, Fingerprint(0, file.tell(), 0, 0), self._now()))
        yield file.tell()

    def _align(self, tracked: Tracked, descriptor: int, *, replaced: bool, forced: bool) -> Steps:
        """Begin a generation, unless the file still extends the last one."""
        same_file = tracked.history.present and not (replaced or tracked.missed)
        differs = yield from tracked.compare(descriptor, same_file=same_file)
        if differs is not None or forced or not tracked.history.present:
            if differs is not None and tracked.history.present:
                self._report_loss(tracked)
            if tracked.missed and tracked.history.present:
                self._delete(tracked, None)
            why: Why = "cut" if differs == os.fstat(descriptor).st_size else "edited"
            why = "recreated" if not tracked.history.present else "replaced" if replaced else why
            yield from tracked.begin(why, tracked.history.size if differs is None else differs, self._now())
        tracked.missed = False

    def _drain(self, tracked: Tracked, inode: int | None) -> Generator[int, None, bool]:
        """Seal what was written to held files that no longer have the name.

        Returns whether the last generation belongs to such a file, so that a file with the name needs a new one.
        """
        orphans = [held for held in self._held_open.of(tracked) if held.inode != inode] if self._held_open else []
        at = tracked.at
        for held in orphans:
            with ExitStack() as cleanup:
                # The descriptor may be released while this step is set aside.
                if self._held_open and held in self._held_open.of(tracked):
                    cleanup.callback(os.close, descriptor := os.dup(held.descriptor))
                    yield from tracked.extend(descriptor, held.generation, self._now())
            if tracked.at > at:
                held.active = self._now()
        return any(held.generation == tracked.generation for held in orphans)

    def _moved_here(self, item: Item, descriptor: int, state: Fingerprint) -> Tracked | None:
        tracked = self._by_inode.get(state.inode)
        if (
            tracked is None
            or not tracked.history.present
            or (tracked.item.root.agent, tracked.item.handling.kin) != (item.root.agent, item.handling.kin)
            or os.path.lexists(tracked.item.path)
            or not tracked.begins_alike(descriptor)
        ):
            return None
        self._remove(tracked)
        tracked.item, tracked.missed = item, False
        tracked.record(Moved(tracked.at, item.location))
        return self._add(tracked)

    def _add(self, tracked: Tracked) -> Tracked:
        if displaced := self.by_path.get(tracked.item.path):
            self._remove(displaced)
        self.by_path[tracked.item.path] = self._siblings(tracked.item)[tracked.item.name] = tracked
        return tracked

    def _remove(self, tracked: Tracked) -> None:
        if listed := self.by_path.pop(tracked.item.path, None):
            del self._siblings(listed.item)[listed.item.name]

    def _siblings(self, item: Item) -> dict[str, Tracked]:
        return self._by_top[item.root].setdefault(item.name.partition("/")[0], {})

    def _delete(self, tracked: Tracked, folder: str | None, folder_changed: int | None = None) -> None:
        self.gone.pop(tracked, None)
        self.unchecked.pop(tracked, None)
        self.targets.pop(tracked, None)
        self.astray.discard(tracked)
        if tracked.looked and self._by_inode.get(tracked.looked.inode) is tracked:
            del self._by_inode[tracked.looked.inode]
        tracked.record(Deleted(tracked.at, folder, folder_changed))

    def _may_name(self, item: Item) -> bool:
        return item.path in self.by_path or may_be_named(item.root, item.name, self._owner)

    def _report_loss(self, tracked: Tracked) -> None:
        if tracked.item.handling.precious:
            self._on_loss()


def _is_racy(state: Fingerprint, now: int) -> bool:
    """Whether the file changed so recently that another change in the same clock tick would keep its fingerprint."""
    tick = 50 * MILLISECOND if state.ctime_ns % 1_000_000_000 else 2 * SECOND
    return abs(now - state.ctime_ns // 1000) < tick
