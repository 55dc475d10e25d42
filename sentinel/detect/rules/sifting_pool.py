"""Has other processes read a long run of calls, so that this one reads only those that a rule may match."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain, compress, islice

from sentinel.agents.file_changes import Change
from sentinel.detect.rules.commands import Commands
from sentinel.detect.rules.prefilter import Prefilter
from sentinel.detect.rules.targets import Targets
from sentinel.index.rule_inputs import Called
from sentinel.model.rules import Rule
from sentinel.shell import Link
from sentinel.system.process_pool import SIZE, Process, result

_WORTH_A_POOL = 12_000  # calls. Fewer are read before one has paid for its start
_BATCH = 1000
Asked = tuple[Called, Mapping[str, Link]]  # with the links that existed then


def worth_reading(calls: Iterator[Asked], targets: Targets, sieve: Prefilter) -> Iterator[Asked]:
    """In their order, less some that yield no event."""
    first = [] if "tool_call" in sieve.categories else list(islice(calls, _WORTH_A_POOL))
    calls = chain(first, calls)
    if len(first) < _WORTH_A_POOL:
        yield from calls
        return
    with ExitStack() as cleanup:
        pool = [cleanup.enter_context(closing(Process(partial(_Sifter, targets, sieve.rules)))) for _ in range(SIZE)]
        given: deque[tuple[list[Asked], Future[bytes]]] = deque()
        while (batch := list(islice(calls, _BATCH))) or given:
            if batch:
                given.append((batch, min(pool, key=lambda each: each.load).submit(batch)))
            if not batch or len(given) > 2 * SIZE:
                oldest, future = given.popleft()
                yield from compress(oldest, result(future))


class _NeedsItsRecord(Exception):
    """What the call writes is in the sealed transcript, which only the first process reads."""


class _Sifter:
    def __init__(self, targets: Targets, rules: Sequence[Rule]) -> None:
        self._commands = Commands(targets, Prefilter(rules), _refuse)

    def __call__(self, batch: list[Asked]) -> list[bool]:
        return [self._yields_events(call, links) for call, links in batch]

    def _yields_events(self, call: Called, links: Mapping[str, Link]) -> bool:
        try:
            return next(self._commands.of_call(call, links), None) is not None
        except _NeedsItsRecord:
            return True


def _refuse(_call: Called, _path: str) -> Change:
    raise _NeedsItsRecord
