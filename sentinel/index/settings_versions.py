"""Every sealed version of the agents' settings. They are few, so they are read from the ledger and have no table."""

from dataclasses import dataclass

from sentinel.ledger.reader import Reader
from sentinel.model.agent_settings import SettingsAuthors, SettingsVersion, decode_settings_record
from sentinel.model.entries import Kind
from sentinel.model.memory import Author


@dataclass
class SealedSettings:
    entry: int
    sealed: int
    version: SettingsVersion
    before: "SealedSettings | None"
    after: "SealedSettings | None" = None
    author: Author | None = None  # None until it is judged


class SettingsVersions:
    def __init__(self, ledger: Reader) -> None:
        self.by_entry: dict[int, SealedSettings] = {}  # oldest first
        self.latest: dict[str, SealedSettings] = {}  # by path
        self.lines: dict[str, set[str]] = {}  # what each file now holds
        self._ledger, self._size, self._erasure = ledger, 0, ledger.last_erasure()

    def read(self, size: int | None = None) -> "SettingsVersions":
        """Takes in the entries that have come since the last call."""
        if (erasure := self._ledger.last_erasure()) != self._erasure:
            self.by_entry, self.latest, self.lines, self._size, self._erasure = {}, {}, {}, 0, erasure
        start, self._size = self._size, self._ledger.size() if size is None else size
        for entry in self._ledger.between(Kind.SETTINGS, start, self._size):
            record = decode_settings_record(entry.body) if entry.body else None
            if isinstance(record, SettingsVersion):
                self._add(SealedSettings(entry.number, entry.time, record, self.latest.get(record.location.path)))
            for author in record.authors if isinstance(record, SettingsAuthors) else ():
                if author.version in self.by_entry:
                    self.by_entry[author.version].author = author
        return self

    def _add(self, sealed: SealedSettings) -> None:
        path = sealed.version.location.path
        if sealed.before:
            sealed.before.after = sealed
        self.by_entry[sealed.entry] = self.latest[path] = sealed
        lines = self.lines.setdefault(path, set())
        lines.difference_update(sealed.version.removed)
        lines.update(sealed.version.added)
