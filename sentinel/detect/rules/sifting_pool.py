"""Spreads the parsing of many calls over child processes, which say only whether a rule may match each call."""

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
from sentinel.system.process_pool import SIZE, Process, Setup, result

_WORTH_A_POOL = 1000  # different commands to parse. Fewer are read before a process has paid for its start
_LOOKED_AHEAD = 1500
_BATCH = 250
_AHEAD = 3  # batches for each process
_MOST_WAITING = 20 * SIZE  # batches
Asked = tuple[Called, Mapping[str, Link]]  # with the links that existed then


def worth_reading(calls: Iterator[Asked], commands: Commands, targets: Targets, sieve: Prefilter) -> Iterator[Asked]:
    """Yields the calls in order, leaving out some that are known to give no event."""
    if "tool_call" in sieve.categories:
        yield from calls
        return
    calls = (
        (call, links) for call, links in calls if not commands.is_harmless(call.cwd, call.command, links, (), call)
    )
    while some := list(islice(calls, _LOOKED_AHEAD)):
        if len({call.command for call, _ in some}) >= _WORTH_A_POOL:
            yield from _sifted(chain(some, calls), commands, partial(_Sifter, targets, sieve.rules))
        else:
            yield from some


def _sifted(calls: Iterator[Asked], commands: Commands, setup: Setup) -> Iterator[Asked]:
    """Sifts the calls in child processes, and in this one whenever the children have enough queued."""
    with ExitStack() as cleanup:
        pool = [cleanup.enter_context(closing(Process(setup))) for _ in range(SIZE - 1)]
        given: deque[tuple[list[Asked], Future[bytes] | None]] = deque()
        while (batch := list(islice(calls, _BATCH))) or given:
            if batch and (process := min(pool, key=lambda each: each.load)).load < _AHEAD:
                given.append((batch, process.submit(batch)))
            elif batch:
                given.append(([each for each in batch if next(commands.of_call(*each), None)], None))
            while given and (not batch or len(given) > _MOST_WAITING or not given[0][1] or given[0][1].done()):
                oldest, future = given.popleft()
                yield from compress(oldest, result(future)) if future else oldest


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
