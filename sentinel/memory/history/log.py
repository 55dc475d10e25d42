"""The sealed versions of memory files, and the watched vaults, as `memory log` and `memory watch` show them."""

import sqlite3
from collections.abc import Iterator
from itertools import islice
from typing import Literal

from sentinel.index import runs
from sentinel.index.memory_changes import Changes
from sentinel.index.memory_versions import PATH, Version, Versions
from sentinel.index.sessions import resolve_session
from sentinel.ledger import earlier_runs
from sentinel.ledger.reader import Reader
from sentinel.memory.history import agent_settings, diff
from sentinel.memory.history.rejections import Rejections
from sentinel.memory.history.vaults import WatchedVaults
from sentinel.memory.records import Places, VaultView, VersionView
from sentinel.model.clock import rfc3339
from sentinel.model.errors import SentinelError
from sentinel.model.files import Gap
from sentinel.model.memory import PROJECT, Author


class Log:
    def __init__(self, db: sqlite3.Connection, ledger: Reader) -> None:
        self._db, self._ledger = db, ledger
        self._versions = Versions(db, ledger)
        self._changes = Changes(db, ledger, self._versions)
        self._rejections = Rejections(self._versions, self._changes)

    def content(self, number: int) -> Iterator[bytes]:
        if not self._versions.is_whole(version := self._numbered(number)):
            raise SentinelError(f"Some of version {number} was erased or not kept, so it cannot be put back.")
        for chunk in self._versions.chunks(version):
            if isinstance(chunk, Gap):
                raise SentinelError(f"Version {number} is a sparse file. Use: sentinel restore --to DIR")
            yield chunk

    def places(self) -> Places:
        # The index lacks the start for a moment after a daemon has made a new store.
        started, policy = runs.last_start(self._db) or earlier_runs.last_start(self._ledger), self._versions.policy
        if not started:
            raise SentinelError("This store has no home yet. Run: sentinel scan")
        vaults = WatchedVaults().read(self._ledger).watched(policy.vault if policy else None)
        return Places(started.home, started.owner, tuple(map(self._vault, vaults)))

    def instruction_paths(self) -> tuple[str, ...]:
        rows = self._db.execute(f"SELECT {PATH} FROM files f WHERE f.agent = ?", (PROJECT,))
        return tuple(path for (path,) in rows)

    def _numbered(self, number: int) -> Version:
        if not (version := self._versions.numbered(number)):
            raise SentinelError(f"There is no version {number}. See: sentinel memory log")
        return version

    def versions(
        self, path: str | None, session: str | None, number: int | None, limit: int | None, diffs: bool
    ) -> Iterator[VersionView]:
        """Yields the matching versions of memory files, newest first."""
        conditions, values = ["1"], []
        if number is not None:
            conditions.append(f"v.entry = {self._numbered(number).entry}")
        if path and (path := self._versions.inside(path)):
            conditions.append(f"substr({PATH} || '/', 1, length(?)) = ?")
            values += [f"{path}/", f"{path}/"]
        if session:
            conditions.append("v.session = ?")
            values.append(resolve_session(self._db, session))
        states = {each.entry: change.state for change in self._changes.all() for each in change.versions}
        found = self._versions.each(f"{' AND '.join(conditions)} ORDER BY v.entry DESC", *values)
        for version in islice((each for each in found if not each.passing or number), limit):
            yield self._version(version, states.get(version.entry), diffs)

    def settings(self, path: str | None, session: str | None, limit: int | None) -> Iterator[VersionView]:
        """Yields the matching versions of the agents' settings, newest first."""
        whole_id = resolve_session(self._db, session) if session else None
        return islice(agent_settings.log(self._ledger, path and self._versions.inside(path), whole_id), limit)

    def _version(self, version: Version, review: str | None, with_diff: bool) -> VersionView:
        versions, author = self._versions, version.author or Author(version.entry, "unknown")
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
            rejected=self._rejections.lines_in(version),
        )

    def _vault(self, path: str) -> VaultView:
        if not (found := self._versions.last_check(path)):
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
