"""Which vaults are watched, by the ledger. Anyone may add one, and only an operator may remove one."""

import os
from heapq import merge

from sentinel.ledger.operators import signed_actions
from sentinel.ledger.reader import Reader
from sentinel.memory.history.allowed_folders import MAX_PATH, AllowedFolders
from sentinel.memory.records import Watch, decode_submission
from sentinel.mirror.roots import is_within
from sentinel.model.entries import Kind
from sentinel.model.memory import Unwatch
from sentinel.model.runs import Started

MAX_VAULTS = 16


class WatchedVaults:
    def __init__(self) -> None:
        self.requests: dict[str, int] = {}  # each vault with the entry that last asked for it
        self._upto = 0

    def read(self, ledger: Reader, size: int | None = None) -> "WatchedVaults":
        """Take in what was sealed since the last call."""
        size = ledger.size() if size is None else size
        entries = ledger.between(Kind.SUBMISSION, self._upto, size)
        submitted = ((entry, decode_submission(entry.body or b"")) for entry in entries)
        for entry, record in merge(
            submitted, signed_actions(ledger, self._upto, size), key=lambda pair: pair[0].number
        ):
            if isinstance(record, Watch):
                self.requests[record.vault] = entry.number
            elif isinstance(record, Unwatch):
                self.requests.pop(record.vault, None)
        self._upto = size
        return self

    def watched(self, configured: str | None) -> list[str]:
        """Returns the watched vaults. Approved entries are written to the first."""
        return list(dict.fromkeys([configured, *self.requests] if configured else self.requests))

    def objection(self, vault: str, allowed: AllowedFolders, started: Started) -> str | None:
        """Returns why this folder cannot be watched, or None if it can."""
        folder = allowed.folder_of(vault)
        # One message, so that the watched user learns nothing of folders that are closed to them.
        if not allowed.owns(folder):
            return f"{vault} is not a folder of the watched user's (uid {started.owner})."
        if not allowed.allows(folder):
            return f"A vault cannot be the whole home, be in an excluded project, or have a path over {MAX_PATH} bytes."
        agents = (os.path.realpath(allowed.folder_of(each.path)) for each in started.bases if each.agent != "other")
        if any(is_within(folder, own) for own in agents):
            return "That is in an agent's own folder, whose memory is sealed already."
        others = self.requests.keys() - {allowed.base_of(folder)}
        for other in others:
            if is_within(folder, allowed.folder_of(other)) or is_within(allowed.folder_of(other), folder):
                return f"It overlaps with the vault {other}, which is watched already."
        return f"{MAX_VAULTS} vaults are watched already, which is the limit." if len(others) >= MAX_VAULTS else None
