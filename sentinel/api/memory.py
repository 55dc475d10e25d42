"""Answers the requests that read memory: the queue, the approved entries, and the sealed versions."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, Literal

import msgspec

from sentinel.api.requests import Approved, MemoryBytes, MemoryLog, MemoryQuery, Queue, Vaults
from sentinel.index import listing, runs
from sentinel.index.memory_changes import Change, Changes
from sentinel.index.memory_versions import MAX_READ, PATH, Version, Versions
from sentinel.index.workplaces import Act, Workplaces
from sentinel.ledger.reader import Reader
from sentinel.memory.history import diff
from sentinel.memory.review.review_state import Book, Held
from sentinel.model.clock import SECOND, rfc3339
from sentinel.model.errors import SentinelError
from sentinel.model.files import Gap
from sentinel.model.memory import PROJECT, Author
from sentinel.model.review import Concern, Item, Places, VaultView, VersionView

LISTED_CHANGES = 200
_SLACK = 2 * SECOND
_PROPOSES = re.compile(r"memory\s+propose")


def answer(query: MemoryQuery, ledger: Reader, index: Callable[[], sqlite3.Connection]) -> Iterator[Any]:
    if isinstance(query, Approved):  # from the ledger alone
        yield from (Item(**_entry_fields(held)) for held in Book().read(ledger).in_state("approved"))
        return
    answers = Answers(index(), ledger)
    match query:
        case Queue():
            yield from answers.queue(query)
        case MemoryLog():
            yield from answers.log(query)
        case MemoryBytes():
            if not answers.versions.is_whole(version := answers.version(query.version)):
                raise SentinelError(
                    f"Some of version {query.version} was erased or not kept, so it cannot be put back."
                )
            for chunk in answers.versions.chunks(version):
                if isinstance(chunk, Gap):
                    raise SentinelError(f"Version {query.version} is a sparse file. Use: sentinel restore --to DIR")
                yield chunk
        case Vaults():
            paths = answers.instruction_paths() if query.instructions else ()
            yield msgspec.structs.replace(answers.places(), instructions=paths)


class Answers:
    def __init__(self, db: sqlite3.Connection, ledger: Reader) -> None:
        self._db, self._ledger = db, ledger
        self.versions = Versions(db, ledger)
        self._changes = Changes(db, ledger, self.versions)

    @cached_property
    def book(self) -> Book:
        return Book().read(self._ledger)

    def waiting(self) -> int:
        return len(self.book.in_state("pending")) + sum(not change.decision for change in self._changes.all())

    def queue(self, query: Queue) -> Iterator[Item]:
        def is_wanted(each: Held | Change) -> bool:
            return str(each.id) in query.ids if query.ids else query.everything or each.state == "pending"

        yield from map(self._entry, filter(is_wanted, self.book.entries.values()))
        changes = self._changes.all()
        if query.ids:
            changes = [
                change.up_to(each.entry)
                for change in changes
                for each in change.versions
                if str(each.entry) in query.ids
            ]
        # Those of a session with a critical finding come first, so that no flood can keep them off the list.
        changes = sorted(filter(is_wanted, changes), key=lambda each: (bool(each.decision), not self._is_grave(each)))
        yield from map(self._change, changes if query.ids else changes[:LISTED_CHANGES])

    def places(self) -> Places:
        started, policy = runs.last_start(self._db), self.versions.policy
        if not started:
            raise SentinelError("This store has no home yet. Run: sentinel scan")
        return Places(
            started.home, started.owner, tuple(map(self._vault, self.book.watched(policy.vault if policy else None)))
        )

    def instruction_paths(self) -> tuple[str, ...]:
        rows = self._db.execute(f"SELECT {PATH} FROM files f WHERE f.agent = ?", (PROJECT,))
        return tuple(path for (path,) in rows)

    def version(self, number: int) -> Version:
        if not (version := self.versions.numbered(number)):
            raise SentinelError(f"There is no version {number}. See: sentinel memory log")
        return version

    def log(self, query: MemoryLog) -> Iterator[VersionView]:
        """Newest first."""
        conditions, values = ["1"], []
        if query.version is not None:
            conditions.append(f"v.entry = {self.version(query.version).entry}")
        if query.path and (path := self.versions.inside(query.path)):
            conditions.append(f"substr({PATH} || '/', 1, length(?)) = ?")
            values += [f"{path}/"] * 2
        if query.session:
            conditions.append("v.session = ?")
            values.append(listing.resolve(self._db, query.session))
        states = {each.entry: change.state for change in self._changes.all() for each in change.versions}
        found = self.versions.each(f"{' AND '.join(conditions)} ORDER BY v.entry DESC", *values)
        for version in islice((each for each in found if not each.passing or query.version), query.limit):
            yield self._version(version, states.get(version.entry), query.diffs)

    def _entry(self, held: Held) -> Item:
        acts, certain = self._proposers(held)
        sessions = tuple(dict.fromkeys(act.session for act in acts if act.session))
        return Item(
            **_entry_fields(held),
            agent=acts[0].agent if acts else None,
            sessions=sessions,
            inferred=bool(sessions) and (len(sessions) > 1 or not certain),
            findings=tuple(concern for session in sessions for concern in self._concerns(session)),
        )

    def _proposers(self, held: Held) -> tuple[list[Act], bool]:
        """The calls that were running when it was sealed. A client's own word on that would prove nothing."""
        calls, span = Workplaces(self._db), (held.time - _SLACK, held.time + _SLACK)
        commands = [act for act in calls.acts(*span) if act.command]
        direct = [act for act in commands if _PROPOSES.search(act.command or "")]
        direct += [act for act in calls.other_calls(*span) if act.tool.endswith("propose")]
        quoting = [act for act in direct if held.proposal.claim[:40] in (act.command or "")]
        running = [act for act in direct if act.start <= held.time <= act.end]
        if found := quoting or running or direct:
            return found, True
        return [act for act in commands if act.start <= held.time <= act.end], False

    def _change(self, change: Change) -> Item:
        versions, first, last, author = self.versions, change.versions[0], change.versions[-1], change.author
        before, decision = versions.before(first), change.decision
        text = diff.diff(versions.content(before), versions.content(last))
        if last.size > MAX_READ:
            text += f"\n(only the first {MAX_READ >> 20} MiB of the file are compared)"
        if not versions.is_whole(last):
            text += "\n(some of the file was erased or not kept, and is not shown)"
        return Item(
            id=str(change.id),
            kind="change",
            state=change.state,
            time=rfc3339(last.time),
            text=text,
            digest=versions.digest(last),
            agent=author.agent,
            sessions=(author.session,) if author.session else (),
            inferred=author.inferred,
            findings=self._concerns(author.session),
            path=last.path,
            before=before.entry if before and not before.deleted else None,
            first=first.entry,
            after=last.entry,
            before_known=before is not None or versions.was_seen_to_appear(first),
            why=(decision.why or None) if decision else None,
            by=decision.by if decision else None,
            decided=rfc3339(change.decided) if decision else None,
        )

    def _is_grave(self, change: Change) -> bool:
        return not change.decision and any(
            each.severity == "critical" for each in self._concerns(change.author.session)
        )

    def _concerns(self, session: str | None) -> tuple[Concern, ...]:
        found = self._changes.concerns(session) if session else []
        return tuple(Concern(f.id, f.finding.kind, f.finding.severity, f.finding.summary) for f in found)

    def _version(self, version: Version, review: str | None, with_diff: bool) -> VersionView:
        versions, author = self.versions, version.author or Author(version.entry, "unknown")
        before = versions.before(version)
        old, new = versions.content(before), versions.content(version)
        what: Literal["found", "created", "changed", "deleted"] = "deleted" if version.deleted else "changed"
        if not version.deleted and (not before or before.deleted):
            what = "created" if before or versions.was_seen_to_appear(version) else "found"
        added, removed = diff.counts(old, new)
        return VersionView(
            id=version.entry,
            path=version.path,
            time=rfc3339(version.modified if what == "found" else version.time),
            what=what,
            bytes=version.size,
            added=added,
            removed=removed,
            **{name: getattr(author, name) for name in ("who", "agent", "session", "call", "program", "inferred")},
            review=review,
            digest=versions.digest(version),
            target=None if version.deleted else version.target,
            diff=diff.diff(old, new) if with_diff else None,
        )

    def _vault(self, path: str) -> VaultView:
        if not (found := self.versions.last_check(path)):
            return VaultView(path=path)
        _, time, check = found
        return VaultView(
            path=path,
            checked=rfc3339(time),
            score=None if check.failure else check.score,
            problems=check.problems,
            new_problems=check.new,
            examples=check.examples,
            failure=check.failure,
        )


def _entry_fields(held: Held) -> dict[str, Any]:
    proposal, decision = held.proposal, held.rejection or held.approval
    return {
        "id": str(held.id),
        "kind": "entry",
        "state": held.state,
        "time": rfc3339(held.time),
        "text": proposal.claim,
        "claim": proposal.claim,
        "source": proposal.source,
        "source_date": proposal.source_date,
        "why": (decision.why or None) if decision else None,
        "by": decision.by if decision else None,
        "decided": rfc3339(held.rejected or held.approved) if decision else None,
    }
