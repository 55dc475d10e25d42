"""The mirror: turns hints, walks and timers into jobs, and hands over the entries that they make."""

import errno
import heapq
import math
import os
import resource
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from sentinel.mirror import databases
from sentinel.mirror.erased_text import Mask
from sentinel.mirror.files import RECENT, Files
from sentinel.mirror.open_files import OpenFiles
from sentinel.mirror.opening import fingerprint_of
from sentinel.mirror.roots import Item, Root, is_within
from sentinel.mirror.scheduler import LONG, MAX_RUNNING, WALK, Job, Scheduler
from sentinel.mirror.tracked import Steps, Tracked
from sentinel.mirror.walking import walk
from sentinel.model import clock
from sentinel.model.clock import DAY, MILLISECOND, MINUTE, SECOND
from sentinel.model.entries import Draft
from sentinel.model.files import FileHistory, Skip, StreamBytes
from sentinel.model.memory import PROJECT
from sentinel.model.text import to_bytes
from sentinel.system import privacy

_BATCH = 4 << 20  # plain bytes in one commit, which is about 1 MiB once packed
_SCAN_BATCH = 8 << 20  # where no live file waits for it
_SHORT_BATCH, _LIVELY_SECONDS = 1 << 20, 5  # for that long after an append, since the next one waits for a commit
_BULK = 256 << 10
_STEP_SECONDS = 0.02
_SHORT_STEP_SECONDS = 0.0005  # among appends, for a step that only compares or walks, and so costs no commit
_LAST_BYTES = 64 << 20  # read from held files at a stop
_SPARE_DESCRIPTORS = 96  # for running jobs, the store, the watcher and clients
_MOVE_TIME = 100 * MILLISECOND  # for a missing file to turn up under another name
_REWRITE_SECONDS = 2  # a rewrite in place is a cut, and then writes for that long
_MOST_CLOSED = 100
_CHECK_TIME = 2 * SECOND
_CHECK_BYTES_A_SECOND = 2 << 20  # under 1% of what one core compares
_MOVED, _MISSING = 2**63, 2**63 - 1  # ranks above any mtime
_NO_DESCRIPTOR = (os.strerror(errno.EMFILE), os.strerror(errno.ENFILE))


class Mirror:
    """Call `step` until it is no longer `busy`, sealing what it returns before each next call.

    While the store cannot be written, and the `intake` fills memory, the caller sets `restrained`. Imports then wait,
    and so does whatever has had its share.
    """

    def __init__(
        self,
        owner: int,
        sealed: StreamBytes,
        histories: Iterable[FileHistory],
        skips: Iterable[Skip],
        *,
        scratch: Path,
        looked: int = 0,
        open_files: int = 0,
        on_loss: Callable[[], None] = lambda: None,
        now: Callable[[], int] = clock.now,
    ) -> None:
        self.roots: list[Root] = []
        self._owner, self._now, self._open_files = owner, now, open_files
        self._held_open = OpenFiles(_affordable(open_files)) if open_files else None
        self._files = Files(owner, sealed, skips, self._held_open, scratch, now, on_loss)
        self._files.looked = looked
        self.masks = self._files.out.masks
        self._unadopted: dict[tuple[str, str], list[FileHistory]] = {}
        for history in histories:
            self._unadopted.setdefault((history.location.agent, history.location.base), []).append(history)
        self.restrained = False
        self.waiting = False  # the last step left work undone because it was restrained
        self.intake = 0  # the weight of what it has handed over since `reset_intake`
        self._lag: dict[str, int] = {}
        self.lag_bytes = 0  # their sum
        self._imports: list[tuple[int, str]] = []  # a heap of their negated mtimes, with their paths
        self._deferred: dict[str, databases.Database] = {}
        self._rescan_began: int | None = None
        self._scheduler = Scheduler(self._visit, self._walk, self._is_held, self._lag)
        self._followed_at = -math.inf
        self._closed: dict[str, None] = {}  # the latest paths whose last hint was that they were closed

    def add_root(self, root: Root) -> None:
        self._files.adopt(root, self._unadopted.get((root.agent, root.base), ()))
        self.roots.append(root)
        self._scheduler.add_walks([root])

    @property
    def busy(self) -> bool:
        return self._scheduler.busy

    @property
    def settled(self) -> bool:
        """Everything that was noticed has been handed over."""
        return not (self.busy or self._files.gone or self._deferred)

    def is_settled_but_for(self, may_wait: Callable[[Item], bool]) -> bool:
        """Like `settled`, but ignores long reads of the files for which `may_wait` is true."""
        scheduler = self._scheduler
        if scheduler.walks or self._files.gone or self._deferred:
            return False
        long = {job.key for job in scheduler.long if not job.item or may_wait(job.item)}
        return all(
            key in long for key in chain(scheduler.keys, scheduler.backlog, scheduler.imports, scheduler.hinted.since)
        )

    def longest_wait(self, may_wait: Callable[[Item], bool]) -> float | None:
        """The oldest unsealed change's age in seconds, if known. It ignores imports and long reads that may wait."""
        scheduler, now = self._scheduler, time.monotonic()
        if scheduler.walks or scheduler.backlog or WALK in scheduler.keys or self._files.gone or self._deferred:
            return None
        jobs = [*scheduler.running, *(job for job in scheduler.long if job.item and not may_wait(job.item))]
        if any(job.item and not (job.lane or job.imports) for job in jobs):
            return None  # a walk found that change, which may be of any age
        times = [job.began for job in jobs if not job.imports]
        return now - min([*times, next(iter(scheduler.hinted.since.values()), now)])

    @property
    def imports(self) -> tuple[int, tuple[bytes, ...]]:
        """The newest write time among the unfinished first imports, and the streams of those that have begun."""
        while self._imports and self._imports[0][1] not in self._lag:
            heapq.heappop(self._imports)
        begun = (self._files.by_path.get(job.key) for job in self._scheduler.jobs if job.imports)
        return -self._imports[0][0] // 1000 if self._imports else 0, tuple(
            each.history.stream for each in begun if each
        )

    @property
    def half_read(self) -> tuple[bytes, ...]:
        """The streams of the files that were rewritten, and of whose new content only a part is sealed yet."""
        asked = [*((job.key, job.began) for job in self._scheduler.jobs), *self._scheduler.hinted.since.items()]
        files = ((self._files.by_path.get(path), since) for path, since in asked)
        rewritten = (each for each, since in files if each and since < each.begun + _REWRITE_SECONDS)
        return tuple({each.history.stream for each in (*rewritten, *self._files.exporting)})

    @property
    def closed(self) -> tuple[bytes, ...]:
        return tuple(each.history.stream for each in map(self._files.by_path.get, self._closed) if each)

    @property
    def rescanning(self) -> bool:
        return self._rescan_began is not None

    @property
    def behind_seconds(self) -> float:
        """For how long the oldest change that was noticed has been waiting to be sealed."""
        return self._scheduler.behind_seconds

    @property
    def most_held(self) -> int:
        """How many files the mirror may hold open under the limit on descriptors."""
        return _affordable(self._open_files)

    @property
    def has_bulk(self) -> bool:
        """Whether the unsealed bytes are many and lie, on average, in large files."""
        return self.lag_bytes > max(len(self._lag) * _BULK, _SCAN_BATCH)

    @property
    def targets(self) -> set[str]:
        """The targets of the symbolic links that lead out of the watched folders, for files that are compared whole."""
        files = self._files
        return {files.targets[each] for each in files.astray if each.item.handling.whole and each in files.targets}

    @property
    def looked(self) -> int:
        return self._files.looked

    @property
    def due(self) -> int | None:
        """When `step` will next have work without a hint."""
        times = [since + _MOVE_TIME for since in self._files.gone.values()]
        times += [each.resting_until for each in self._deferred.values()]
        times += filter(None, (each.sweep_due for each in self._files.databases.values()))
        if self._held_open:
            times += [_check_time(tracked, since) for tracked, since in self._files.unchecked.items()]
        # What is overdue then waits for the end of the restraint.
        return min((each for each in times if not self.waiting or each > self._now()), default=None)

    def mask_expired_text(self, masks_of: Callable[[FileHistory], list[Mask]]) -> None:
        self._files.out.expired_masks = masks_of

    def present(self) -> dict[bytes, Tracked]:
        """The files that are there, by their streams."""
        return {each.history.stream: each for each in self._files.by_path.values() if each.history.present}

    def live(self) -> list[str]:
        """The paths of the files that are held open, the last active first."""
        return [each.item.path for each in reversed(self._held_open.files())] if self._held_open else []

    def histories(self) -> list[FileHistory]:
        return [each.history for each in self._files.by_path.values()]

    def reread(self, tracked: Tracked, offset: int, length: int) -> bytes | None:
        return self._files.reread(tracked, offset, length)

    @property
    def watched(self) -> int:
        """The number of files that the mirror tracks."""
        return len(self._files.by_path)

    def rescan(self) -> None:
        self._rescan_began = self._rescan_began or self._now()
        self._scheduler.add_walks(self.roots)

    def hint(self, path: str, *, folder: bool = False, gone: bool = False, closed: bool = False) -> None:
        """Something may have happened at this path."""
        self._closed.pop(path, None)
        if closed:
            self._closed[path] = None
            if len(self._closed) > _MOST_CLOSED:
                del self._closed[next(iter(self._closed))]
        for root in self.roots:
            name = root.name_of(path.removesuffix(databases.SIDE_SUFFIX) if root.export else path)
            if name is None:
                continue
            if folder or (name in root.watched and not root.handling(name)):
                self._scheduler.walks[root, name] = None
            elif handling := root.handling(name):
                item = Item(root, name, handling)
                self._queue(item)
                if gone and (tracked := self._files.by_path.get(item.path)):
                    self._files.miss(tracked)
                return

    def poll(self) -> None:
        """Look at the files whose changes a watcher may not report, and let go of those that went quiet."""
        now = self._now()
        held = self._held_open.files() if self._held_open else []
        for tracked in {*held, *self._files.astray}:
            if self._files.by_path.get(tracked.item.path) is not tracked:
                self._scheduler.running.append(Job(f"orphan {tracked.item.path}", self._files.drain_orphans(tracked)))
            elif self._has_changed(tracked):
                self._queue(tracked.item)
            elif tracked.checked and now - (tracked.grown or 0) > MINUTE:
                self._files.note_seen(tracked)
        for tracked in held:
            assert self._held_open
            for each in self._held_open.of(tracked):
                if now - each.active > DAY:
                    self._held_open.release(tracked, each)

    def clock_stepped(self) -> None:
        """Resets the timers and rescans after the clock was set, so that nothing waits for it to catch up."""
        now, files = self._now(), self._files
        for waits in (files.gone, files.unchecked):
            waits.update({tracked: now for tracked, since in waits.items() if since > now})
        for database in files.databases.values():
            database.resting_until = 0
        files.looked, self._rescan_began = min(files.looked, now), None
        self.rescan()

    @property
    def was_short(self) -> bool:
        """Whether a file is being skipped because no descriptor was free to open it."""
        return any(skip.reason.endswith(_NO_DESCRIPTOR) for skip in self._files.skips.values())

    def make_room(self) -> None:
        """Hold no more files open than the process can now afford."""
        if self._held_open:
            self._held_open.limit_to(_affordable(self._open_files))

    def reset_intake(self) -> None:
        self.intake, self.restrained, self.waiting = 0, False, False
        self._scheduler.shares.clear()

    def step(self, *, unwritten: bool = False) -> list[Draft]:
        """Runs jobs briefly and returns their drafts. `unwritten` says that earlier drafts are not sealed yet."""
        if not unwritten:
            self._files.out.forget()
        self._scheduler.restrained, self.waiting = self.restrained, False
        self._start_timed_work()
        out, hinted = self._files.out, self._scheduler.hinted
        began, handled = time.monotonic(), 0
        lively = began - self._followed_at < _LIVELY_SECONDS
        batch = _SCAN_BATCH if not self._held_open else _SHORT_BATCH if lively else _BATCH
        while handled < batch and out.size < batch:
            if not (job := self._scheduler.take()):
                self.waiting = self.restrained and self.busy
                break
            if (cost := self._advance(job)) is not None:
                handled += cost
            elif job.key == WALK and self._lag:
                break  # so that the caller learns the whole of what a walk found
            elif out.size and (not hinted.has_followed if job.follows else job.lane and not hinted):
                break  # a live change is committed at once, unless more of its kind wait
            if time.monotonic() - began > (_SHORT_STEP_SECONDS if lively and not out.size else _STEP_SECONDS):
                break
        if self._rescan_began and self._is_rescan_done():
            self._files.looked, self._rescan_began = self._rescan_began, None
        return out.take()

    def forget_all_but_last(self) -> None:
        """Frees the drafts of every step but the last. Call it once those are in the ledger."""
        self._files.out.forget_all_but_last()

    def close(self) -> list[Draft]:
        """Stop. What was left unfinished is found by the next start's rescan."""
        self._scheduler.running.clear()
        self._scheduler.long.clear()
        self._files.out.forget()
        if self._held_open:
            for tracked in self._held_open.files():
                # No rescan will find what was written to a file that has lost its name.
                for _ in self._files.drain_orphans(tracked):
                    if self._files.out.size > _LAST_BYTES:
                        break
                self._files.note_seen(tracked)
            self._held_open.close()
        return self._files.out.take()

    def _queue(self, item: Item) -> None:
        self._scheduler.hinted.add(item, followed=item.path in self._files.by_path)

    def _advance(self, job: Job) -> int | None:
        """Runs one turn of the job and returns its cost, or None if the job has ended."""
        before = self._files.out.weight
        cost = next(job.steps, None)
        if weight := self._files.out.weight - before:
            self.intake += weight
            self._scheduler.charge(job, weight)
        if cost is None:
            self.lag_bytes -= self._lag.pop(job.key, 0)
            if job.follows:
                self._followed_at = time.monotonic()
            return None
        self._scheduler.put_back(job, cost)
        if job.key in self._lag:
            self._note_lag(job.key, max(self._lag[job.key] - cost, 1))
        elif job.item and job in self._scheduler.long:
            with suppress(OSError):  # it is read on through its descriptor
                self._note_lag(job.key, _unsealed(os.stat(job.key), self._files.by_path.get(job.key)))
        return cost

    def _is_rescan_done(self) -> bool:
        """Whether the rescan has ended. Jobs for live files that keep changing do not count."""
        scheduler = self._scheduler
        if scheduler.walks or scheduler.backlog or scheduler.imports or self._files.gone or self._deferred:
            return False
        return all(job.lane for job in scheduler.jobs)

    def _seal_deletions(self, missing: list[Tracked]) -> None:
        """Seals each deletion once the files that it may have been moved or compressed to have been read."""
        scheduler, kins = self._scheduler, {_kin(tracked.item) for tracked in missing}
        for item in [item for item in scheduler.imports.values() if _kin(item) in kins]:
            scheduler.put_first(item, followed=True)
        keys, unread = scheduler.keys, set()
        for item in chain(scheduler.hinted, scheduler.backlog.values()):
            known = self._files.by_path.get(item.path)
            if item.path not in keys and not (known and known.history.present):
                unread.add(_kin(item))
        # When each was asked for, and how much it has read.
        looks: defaultdict[Hashable, list[tuple[float, int]]] = defaultdict(list)
        for item in scheduler.hinted:
            if item.path not in keys:
                looks[_kin(item)].append((scheduler.hinted.since[item.path], 0))
        for job in scheduler.jobs:
            if job.item and _kin(job.item) in kins:
                job.imports = False
                first = job.lane is None or not job.follows
                looks[_kin(job.item)].append((-math.inf if first else job.began, job.spent))
        for tracked in missing:
            kin = _kin(tracked.item)
            went = time.monotonic() - (self._now() - self._files.gone[tracked] - _MOVE_TIME) / SECOND
            # No copy needs more reading than this to show that it is one, however large it has become.
            most = LONG + 2 * tracked.history.size
            enough = kin not in unread and all(asked > went or spent > most for asked, spent in looks[kin])
            if enough and tracked.item.path not in keys and tracked.item.path not in scheduler.hinted.since:
                self._files.seal_deletion(tracked)

    def _start_timed_work(self) -> None:
        now, files = self._now(), self._files
        running = self._scheduler.keys
        missing = [tracked for tracked, since in files.gone.items() if now >= since + _MOVE_TIME]
        if missing and not (self._scheduler.walks or WALK in running):
            self._seal_deletions(missing)
        for path in [path for path, database in self._deferred.items() if now >= database.resting_until]:
            self._queue(self._deferred.pop(path).item)
        for database in files.databases.values():
            if database.sweep_due and now >= database.sweep_due:
                database.sweep_due = None
                self._queue(database.item)
        for tracked, since in list(files.unchecked.items()) if self._held_open else ():
            key = f"check {tracked.item.path}"
            if (
                now >= _check_time(tracked, since)
                and len(self._scheduler.running) < MAX_RUNNING // 2
                and key not in running
            ):
                del files.unchecked[tracked]
                self._scheduler.running.append(Job(key, self._check(tracked)))

    def _check(self, tracked: Tracked) -> Steps:
        if not tracked.checked:
            yield from self._files.check(tracked)
            if tracked.looked is None:
                self._queue(tracked.item)

    def _visit(self, item: Item, thorough: bool) -> Steps:
        if item.handling.database:
            yield from self._export(item)
        elif not thorough and os.path.islink(item.path) and os.path.isdir(item.path):
            self._scheduler.walks[item.root, item.name] = None
        else:
            # A rescan that finds a live file longer is no reason to read all of it ahead of its time.
            yield from self._files.look(item, thorough=thorough and not self._is_held(item.path))

    def _is_held(self, path: str) -> bool:
        tracked = self._files.by_path.get(path)
        return bool(tracked and self._held_open and self._held_open.of(tracked))

    def _export(self, item: Item) -> Steps:
        database = self._files.database(item)
        if self._now() >= database.resting_until:
            for cost in self._files.export(item):
                self._note_lag(item.path, database.lag + cost)
                yield cost
            if not database.unfinished:
                return
        self._deferred[item.path] = database

    def _walk(self, root: Root, folder: str) -> Steps:
        expected = self._files.present_within(root, folder)
        skipped = {
            name: location
            for location in self._files.skips
            if (location.agent, location.base) == (root.agent, root.base)
            and is_within(name := os.fsdecode(to_bytes(location.name)), folder)
        }
        changed: list[tuple[int, Item]] = []
        recent = (self._now() - RECENT) * 1000
        for count, (name, found) in enumerate(walk(root, folder, self._owner)):
            skipped.pop(name, None)
            if isinstance(found, str):
                hidden = [below for below in expected if is_within(below, name)]
                # macOS closes a project in Documents until it is told otherwise, which is nobody's doing.
                is_usual = root.agent == PROJECT and found.endswith(privacy.REASON)
                blinding = bool(hidden) or (name in root.watched and not is_usual)
                self._files.skip(root.location(name), found, blinding=blinding)
                for below in hidden:
                    del expected[below]
            elif item := self._if_changed(root, name, found, expected.pop(name, None), recent):
                moved = item.path not in self._files.by_path and self._files.may_have_moved(found.st_ino)
                changed.append((_MOVED if moved else found.st_mtime_ns, item))
            if count % 256 == 255:
                yield 0
        for location in skipped.values():
            self._files.skip(location, "")
        # Newest first, at the front of the backlog; moves and then missing files before all of them.
        changed += [(_MISSING, item) for item in _sources(root, expected.values())]
        for rank, item in sorted(changed, key=lambda pair: pair[0]):
            followed = rank >= _MISSING or item.path in self._files.by_path or item.handling.database
            self._scheduler.put_first(item, followed=followed)
            if not followed:
                heapq.heappush(self._imports, (-rank, item.path))

    def _if_changed(
        self, root: Root, name: str, status: os.stat_result, tracked: Tracked | None, recent: int
    ) -> Item | None:
        """A file that was written after `recent`, in nanoseconds, counts as changed until it is held open."""
        if tracked and not tracked.missed and tracked.looked == fingerprint_of(status):
            wanted_open = (
                status.st_mtime_ns > recent
                and self._held_open
                and self._held_open.has_room
                and not tracked.item.handling.whole
                and not self._held_open.of(tracked)
            )
            vouched = tracked.checked or (self._held_open and tracked in self._files.unchecked)
            if vouched and not wanted_open and not (self._files.skips and tracked.item.location in self._files.skips):
                return None
        handling = root.handling(name)
        if handling is None:
            return None
        item = Item(root, name, handling)
        if not handling.database:
            self._note_lag(item.path, _unsealed(status, tracked))
        return item

    def _note_lag(self, path: str, size: int) -> None:
        self.lag_bytes += size - self._lag.get(path, 0)
        self._lag[path] = size

    def _has_changed(self, tracked: Tracked) -> bool:
        for held in self._held_open.of(tracked) if self._held_open else ():
            if os.fstat(held.descriptor).st_size > tracked.history.generations[held.generation - 1].size:
                return True
        try:
            return fingerprint_of(os.stat(tracked.item.path)) != tracked.looked
        except OSError:
            return tracked.history.present


def _affordable(open_files: int) -> int:
    """Returns how many files may be held open while enough descriptors stay free to open the others."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return open_files if limit == resource.RLIM_INFINITY else max(min(open_files, limit - _SPARE_DESCRIPTORS), 1)


def _unsealed(status: os.stat_result, tracked: Tracked | None) -> int:
    """Estimates how many bytes of the file are not sealed yet, without counting sparse holes."""
    return max(min(status.st_size - (tracked.history.size if tracked else 0), status.st_blocks * 512), 0)


def _kin(item: Item) -> Hashable:
    return item.root.agent, item.handling.kin


def _check_time(tracked: Tracked, since: int) -> int:
    return since + max(_CHECK_TIME, tracked.history.size * SECOND // _CHECK_BYTES_A_SECOND)


def _sources(root: Root, missing: Iterable[Tracked]) -> Sequence[Item]:
    """Returns the items to look at for these missing files. For a database's session, that is the database."""
    items: dict[str, Item] = {}
    for tracked in missing:
        parent = os.path.dirname(tracked.item.name)
        handling = root.handling(parent) if root.export else None
        item = Item(root, parent, handling) if handling and handling.database else tracked.item
        items[item.name] = item
    return list(items.values())
