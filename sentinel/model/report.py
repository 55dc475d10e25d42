"""Everything that a report says, before it is redacted and drawn."""

import msgspec

from sentinel.model.investigation import Moment, RecordChange
from sentinel.model.views import CallView, FindingView, SessionView


class Flagged(msgspec.Struct, frozen=True):
    """A call that the host contradicts."""

    call: CallView
    recorded: str  # what the transcript says became of it
    output: str | None
    processes: tuple[Moment, ...]  # that ran beneath it


class Dossier(msgspec.Struct, frozen=True, kw_only=True):
    home: str | None
    protection: str
    sources: tuple[str, ...]
    sessions: tuple[SessionView, ...]
    findings: tuple[FindingView, ...]
    shell_calls: dict[str, int]  # by verdict
    other_calls: int
    doubts: dict[str, int]  # why shell calls are unverifiable
    flagged: tuple[Flagged, ...]
    changes: tuple[RecordChange, ...]
    moments: tuple[Moment, ...]
    skipped: tuple[str, ...]  # files that are not being sealed, each with the reason
    omitted: dict[str, int]  # how many rows of each list there was no room for
