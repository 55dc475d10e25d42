"""What the sensor and the daemon say to each other."""

import msgspec

from sentinel.model.host import HostBatch


class Word(msgspec.Struct, frozen=True, omit_defaults=True):
    """A message from the daemon to the sensor."""

    sealed: int = 0  # the reports up to this number need not be kept
    ask: int = 0  # report all that has happened so far, and say this number back
    folders: tuple[bytes, ...] | None = None  # whose changes are wanted from now on
    home: bytes = b""  # given with them
    settings_names: tuple[str, ...] = ()  # the same: the names of files whose changes must never be folded


class Condition(msgspec.Struct, frozen=True, tag=True):
    source: str | None = None  # None: it has none that works
    problem: str | None = None
    lost: int = 0  # events, since it started
    answered: int = 0


class Report(msgspec.Struct, frozen=True, tag=True):
    number: int
    batch: HostBatch
