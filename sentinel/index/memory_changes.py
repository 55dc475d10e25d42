"""What agents wrote straight into memory, as the changes that a person keeps or reverts."""

import sqlite3
from dataclasses import dataclass, replace

from sentinel.index import findings
from sentinel.index.findings import Filed
from sentinel.index.memory_versions import Version, Versions
from sentinel.ledger.operators import signed_actions
from sentinel.ledger.reader import Reader
from sentinel.model.clock import SECOND
from sentinel.model.entries import Kind
from sentinel.model.memory import VAULT, Approve, Author, Reject, Settle

UNREVIEWED = "memory-unreviewed"
_CARRYING_OUT = 10 * SECOND
_STANDING = "id NOT IN (SELECT finding FROM acks WHERE false_alarm)"


@dataclass
class Change:
    """Versions of one file that one session wrote in a row."""

    versions: list[Version]
    author: Author
    decision: Settle | None
    decided: int

    @property
    def id(self) -> int:
        """The entry of the change's last version, so that an id means the same text however the session goes on."""
        return self.versions[-1].entry

    def up_to(self, entry: int) -> "Change":
        return replace(self, versions=[each for each in self.versions if each.entry <= entry])

    @property
    def state(self) -> str:
        return "pending" if not self.decision else "kept" if self.decision.keep else "reverted"


class Changes:
    def __init__(self, db: sqlite3.Connection, ledger: Reader, versions: Versions) -> None:
        self._db, self._ledger, self._versions = db, ledger, versions

    def all(self) -> list[Change]:
        """Returns every change that was queued for review, oldest first."""
        queued = self._versions.select("queued = 1 ORDER BY v.entry")
        decisions = self._decisions(queued) if queued else {}
        changes: list[Change] = []
        latest: dict[int, Change] = {}
        for version in queued:
            assert version.author
            author, (decision, time) = version.author, decisions.get(version.entry, (None, 0))
            last = latest.get(version.file)
            same = last and (last.author.agent, last.author.session, last.decision) == (
                author.agent,
                author.session,
                decision,
            )
            if last and same and self._versions.before(version) == last.versions[-1]:
                last.versions.append(version)
            else:
                latest[version.file] = Change([version], author, decision, time)
                changes.append(latest[version.file])
        return changes

    def has_news(self, since: int) -> bool:
        """Whether anything that bears on findings about unreviewed changes was sealed from that entry on."""
        db = self._db
        if not db.execute("SELECT 1 FROM versions WHERE queued = 1").fetchone():
            return False
        news = (
            "SELECT 1 FROM versions WHERE ruled >= ?1 AND +queued UNION ALL SELECT 1 FROM policies WHERE entry >= ?1"
            " UNION ALL SELECT 1 FROM findings WHERE severity = 'critical' AND entry >= ?1"
        )
        return bool(db.execute(news, (since,)).fetchone()) or self._ledger.has_kind(Kind.OPERATOR, since)

    def last_revert(self, file: int) -> int:
        """When a person last asked for a change of that file to be reverted."""
        return max((c.decided for c in self.all() if c.state == "reverted" and c.versions[0].file == file), default=0)

    def withdrawn(self) -> list[Approve]:
        """The approvals of entries that were then rejected, or reworded."""
        actions = [action for _, action in signed_actions(self._ledger) if isinstance(action, Approve | Reject)]
        last = {action.id: action for action in actions}
        standing = {action.sentence for action in last.values() if isinstance(action, Approve)}
        return [action for action in actions if isinstance(action, Approve) and action.sentence not in standing]

    def follows_a_decision(self, version: Version) -> bool:
        """Whether an operator had just signed something that root then carries out in that file."""
        times = [self.last_revert(version.file)]
        if version.agent == VAULT:
            times += [
                entry.time for entry, action in signed_actions(self._ledger) if isinstance(action, Approve | Reject)
            ]
        return any(version.time - _CARRYING_OUT <= time <= version.sealed for time in times)

    def concerns(self, session: str | None) -> list[Filed]:
        """The session's warnings and criticals, but for false alarms and those on its unreviewed changes."""
        about = "id IN (SELECT finding FROM subjects WHERE session = ?)"
        return findings.select(
            self._db, f"severity != 'info' AND kind != ? AND {_STANDING} AND {about}", UNREVIEWED, session
        )

    def _decisions(self, queued: list[Version]) -> dict[int, tuple[Settle, int]]:
        files = {version.entry: version.file for version in queued}
        by_file: dict[int, list[int]] = {}
        for entry, file in files.items():
            by_file.setdefault(file, []).append(entry)
        decided: dict[int, tuple[Settle, int]] = {}
        for sealed, action in signed_actions(self._ledger):
            if isinstance(action, Settle) and action.first in files and action.last < sealed.number:
                covered = (entry for entry in by_file[files[action.first]] if action.first <= entry <= action.last)
                decided |= dict.fromkeys(covered, (action, sealed.time))
        return decided
