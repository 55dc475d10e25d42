"""What `status` says about memory."""

import posixpath
import shlex
import sqlite3
from collections.abc import Iterator

from sentinel.ledger.reader import Reader
from sentinel.model.entries import Kind
from sentinel.model.text import counted
from sentinel.model.views import Remark


def memory_notes(db: sqlite3.Connection, ledger: Reader) -> Iterator[Remark]:
    used = "SELECT 1 FROM versions WHERE queued = 1 UNION ALL SELECT 1 FROM checks"
    if not (ledger.has_kind(Kind.SUBMISSION, 0) or db.execute(used).fetchone()):
        return
    from sentinel.memory.history.log import Log  # these bring in the parsers
    from sentinel.memory.review.queue import ReviewQueue

    places = Log(db, ledger).places()
    for vault in places.vaults:
        fix = f"sentinel memory check {shlex.quote(posixpath.join(places.home, vault.path))}"
        if vault.failure:
            yield Remark(f"The vault {vault.path} could not be checked. {vault.failure}", fix)
        elif vault.new_problems:
            news = f"{counted(vault.new_problems, 'new problem')}, and scores {vault.score}/100"
            yield Remark(f"The vault {vault.path} has {news}: {' '.join(vault.examples)}", fix)
    if waiting := ReviewQueue(db, ledger).waiting():
        yield Remark(f"Memory has {counted(waiting, 'item')} waiting for review.", "sentinel memory review")
