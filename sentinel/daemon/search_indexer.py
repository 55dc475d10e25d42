"""Updates the search index now and then in a child process, so that a search or the viewer has little to read."""

import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from sentinel.model.errors import SentinelError
from sentinel.system.children import LOWEST, Child, Children

_NEWS = 500  # entries
_FIRST_PAUSE, _PAUSE = 60, 600  # seconds


class SearchIndexer:
    def __init__(self, store: Path, children: Children) -> None:
        self._children = children
        self._store, self._size, self._due = store, 0, time.monotonic() + _FIRST_PAUSE
        self._process: Child | None = None

    def advance(self, size: int) -> None:
        """Starts the indexer if it is due. `size` is the number of entries that are sealed and judged."""
        running = self._process is not None and self._process.poll() is None
        if not running and size >= self._size + _NEWS and time.monotonic() >= self._due:
            self._size, self._due = size, time.monotonic() + _PAUSE
            with suppress(OSError):  # a search then does the work itself
                self._process = self._children.start(__name__, str(self._store), nice=LOWEST)


def main() -> None:
    from sentinel.index import database
    from sentinel.investigate.unread_text import keep_secrets
    from sentinel.ledger.reader import Reader

    store = Path(sys.argv[1])
    # What is wrong with the store is the daemon's to report.
    with suppress(SentinelError, KeyboardInterrupt), closing(Reader.open(store)) as ledger:
        if database.fit(store, ledger) in database.USABLE:
            with closing(database.readable(store, ledger, maintained=True)) as db:
                while keep_secrets(store, db, ledger):
                    pass


if __name__ == "__main__":
    main()
