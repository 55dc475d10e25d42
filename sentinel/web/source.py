"""Where the pages get their content: a store or a bundle, with the secrets masked."""

import re
import shlex
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sentinel.api.requests import Query
from sentinel.config.store import Store
from sentinel.model.bundle import VerifiedBundle
from sentinel.web.masking import Masking

_AT_ONCE = 2  # the daemon answers four. One follows the changes, and one reads for secrets


class Source:
    def __init__(
        self,
        read: Callable[[Query], Iterator[Any]],
        store: Store,
        place: Sequence[str],
        bundle: VerifiedBundle | None = None,
        name: str | None = None,
    ) -> None:
        """`place` has the options that name the store on a command line, and `name` is the bundle's."""
        self.read, self.store, self._place, self.bundle, self.name = read, store, place, bundle, name
        self._places, self.masking = threading.Semaphore(_AT_ONCE), Masking(read, store)

    def ask(self, query: Query) -> Any:
        with self._places:
            (answer,) = self.read(query)
        return answer

    def command(self, text: str) -> str:
        """Adds the options that a `sentinel` command needs to reach this store."""
        is_ours = text.removeprefix("sudo ").startswith("sentinel ") and not re.search(r" (install|connect)\b", text)
        return " ".join([text, *map(shlex.quote, self._place)]) if is_ours else text
