"""An entry that the index fails on is passed over and reported, so that all later ones are still judged."""

import sqlite3

from sentinel.index import erased_ranges, notices, rulings
from sentinel.index.notices import Detail, What
from sentinel.index.transcripts import Transcripts
from sentinel.model.entries import Entry, Kind
from sentinel.model.errors import SentinelError
from sentinel.system.sqlite_files import is_circumstance

FINDING_KEY = str(What.UNINDEXED)


def is_of_entry(error: Exception) -> bool:
    """Whether the entry caused the error. A full disk or a damaged ledger is not the entry's fault."""
    return not (isinstance(error, SentinelError | OSError | MemoryError) or is_circumstance(error))


def reason(entry: Entry, error: Exception) -> str:
    """Describes the failure without the error's message, which may quote a transcript."""
    return f"{Kind(entry.kind).name.lower()}: {type(error).__name__}"


def pass_over(db: sqlite3.Connection, transcripts: Transcripts | None, why: str, entry: Entry) -> None:
    """Skips an entry and marks its content as unknown, like erased content, so that its absence accuses nobody."""
    if entry.kind == Kind.DATA and transcripts:
        transcripts.skip_data(entry)
    elif entry.kind in (Kind.HOST, Kind.SPANS):
        erased_ranges.add_lost_batch(db, entry)
    elif entry.kind == Kind.FINDING and entry.body:
        ruling = rulings.decode_ruling(entry.body)
        if ruling.finding and ruling.finding.key == FINDING_KEY:
            raise LookupError(why)  # nothing would tell of the failure
        rulings.mark_ruled(db, ruling)  # or it would be concluded and sealed again without end
    notices.add(db, entry, What.UNINDEXED, Detail(why))
