"""Keeps the files whose project is not known yet in memory, and hands them to the mirror once a record tells."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from sentinel.agents.registry import agent_named
from sentinel.mirror.follower import Mirror
from sentinel.mirror.opening import Missing, Refused, Unreadable, open_item
from sentinel.mirror.roots import Item
from sentinel.model import clock
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.entries import MAX_BODY, Draft, Kind, draft, new_stream
from sentinel.model.files import Deleted, Found
from sentinel.model.runs import Base
from sentinel.model.text import counted
from sentinel.scope.excluded_projects import Belongs, Named
from sentinel.scope.plan import Plan

_ROOM = 32 << 20


@dataclass
class _Waiting:
    since: int
    due: int
    versions: list[bytes] = field(default_factory=list)  # none is the start of the next


class UndecidedFiles:
    def __init__(self, plan: Plan, mirror: Mirror, *, live: bool) -> None:
        self._folders, self._exclusions, self._owner = plan.folders, plan.folders.exclusions, plan.owner
        self._mirror, self._live = mirror, live
        self._waiting: dict[Named, _Waiting] = {}
        self._learnt, self._room = 0, _ROOM

    @property
    def due(self) -> int | None:
        times = [*(each.due for each in self._waiting.values()), *(each.due for each in self._folders.shared.values())]
        return min(filter(None, times), default=None)

    @property
    def notes(self) -> list[str]:
        """Says what is left unsealed. No note names a project's file, since that project may be excluded."""
        files = Counter(base.agent for (base, _), each in self._waiting.items() if each.versions)
        what = [f"{counted(count, 'file')} of {agent}" for agent, count in files.items()]
        what += [
            f"the text of {counted(each.unplaced, 'line')} in {base.path}/{name}"
            for (base, name), each in self._folders.shared.items()
            if each.unplaced
        ]
        rows = Counter(base.agent for base, _ in self._exclusions.unplaced_rows)
        what += [f"rows of {counted(count, 'missing session')} of {agent}" for agent, count in rows.items()]
        notes = [f"Not sealed, since no record says whether the project is excluded: {each}." for each in what]
        # An agent can forge the folder that a new session names, so nothing is left out without a word.
        left_out = sorted(self._exclusions.left_out().items())
        if sessions := ", ".join(f"{counted(count, 'session')} of {agent}" for agent, count in left_out):
            notes.append(f"Left out by `excluded_projects`: {sessions}.")
        if count := len(self._exclusions.worktrees.excluded):
            notes.append(f"Left out with an excluded project, as its git worktrees: {counted(count, 'folder')}.")
        if count := len(self._exclusions.worktrees.refused):
            notes.append(
                f"Still sealed, since it was watched first: {counted(count, 'git worktree')} of an excluded project."
                " To leave one out, add it to `excluded_projects`."
            )
        masked = Counter(base.agent for (base, _), each in list(self._folders.roaming.items()) if each.has_masks)
        if sessions := ", ".join(f"{counted(count, 'session')} of {agent}" for agent, count in sorted(masked.items())):
            notes.append(f"Sealed without the records of work in an excluded project: {sessions}.")
        return notes

    def look_at_shared_files(self, bases: Iterable[Base]) -> None:
        """Has the mirror read the maskable files again, since the exclusions or the transcripts may have changed."""
        for base in bases if self._folders.has_masks else ():
            for name in agent_named(base.agent).shared_files:
                self._mirror.hint(self._exclusions.path(base, name))
        # A session that roams may hold several projects too. Those in a database are exported anew at each start.
        for tracked in self._mirror.present().values() if self._folders.has_masks else ():
            root, name, path = tracked.item.root, tracked.item.name, tracked.item.path
            may_roam = agent_named(root.agent).may_roam and os.path.isfile(path)
            if may_roam and self._exclusions.roams(Base(root.agent, root.base), name):
                tracked.looked = None  # which makes the look thorough
                self._mirror.hint(path)

    def step(self) -> list[Draft]:
        exclusions, now = self._exclusions, clock.now()
        asked, exclusions.asked = exclusions.asked, set()
        for file in asked:
            self._hold(file, self._waiting.setdefault(file, _Waiting(now, now + SECOND)))
        # During a first import every step places sessions, and one look at the end does for all of them.
        news = self._learnt != exclusions.learnt and not self._mirror.busy
        self._learnt = exclusions.learnt if news else self._learnt
        drafts: list[Draft] = []
        for file, waiting in list(self._waiting.items()):
            if news or now >= waiting.due or now < waiting.since:
                drafts += self._ask_again(file, waiting, now)
        for file, shared in self._folders.shared.items():
            shared.live = self._live
            if (news and shared.unplaced) or (shared.due and now >= shared.due):
                shared.due = None
                self._mirror.hint(exclusions.path(*file))
        return drafts

    def _ask_again(self, file: Named, waiting: _Waiting, now: int) -> list[Draft]:
        belongs, path = self._exclusions.of_file(*file), self._exclusions.path(*file)
        if belongs is Belongs.UNKNOWN and (waiting.versions or os.path.lexists(path)):
            waiting.since = min(waiting.since, now)
            waiting.due = now + min(max(now - waiting.since, SECOND), MINUTE)
            return []
        del self._waiting[file]
        self._room += sum(map(len, waiting.versions))
        if belongs is not Belongs.WATCHED:
            return []
        self._mirror.hint(path)
        present = self._read(file)
        return [each for data in waiting.versions if not present.startswith(data) for each in self._lost(file, data)]

    def _hold(self, file: Named, waiting: _Waiting) -> None:
        data, versions = self._read(file), waiting.versions
        if versions and data.startswith(versions[-1]) and len(data) <= self._room + len(versions[-1]):
            self._room += len(versions.pop())
        if data and len(data) <= self._room and not (versions and versions[-1].startswith(data)):
            self._room -= len(data)
            versions.append(data)
        elif data and not versions:
            versions.append(b"")  # there is no room for it, and it still counts as waiting

    def _read(self, file: Named) -> bytes:
        base, name = file
        handling = self._folders.handling(agent_named(base.agent), name)
        with suppress(Missing, Refused, Unreadable, OSError), ExitStack() as cleanup:  # then it has nothing to keep
            if handling:
                descriptor = open_item(Item(self._folders.root(base), name, handling), self._owner).descriptor
                cleanup.callback(os.close, descriptor)
                return os.pread(descriptor, min(os.fstat(descriptor).st_size, _ROOM + 1), 0)
        return b""

    def _lost(self, file: Named, data: bytes) -> Iterator[Draft]:
        """Yields the entries of a deleted file for bytes that the file held while it waited, and has since lost."""
        stream, handling = new_stream(), self._folders.root(file[0]).handling(file[1])
        data = b"".join(handling.mask(data, b"")) if handling and handling.mask else data
        yield draft(Kind.FILE, Found(0, self._folders.root(file[0]).location(file[1])), stream)
        yield from (Draft(Kind.DATA, data[at : at + MAX_BODY], stream) for at in range(0, len(data), MAX_BODY))
        yield draft(Kind.FILE, Deleted(len(data)), stream)
