"""Finds out who ran a program, for a copied home whose owner's id in the log is not known."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from sentinel.host.audit.assembly import WINDOW, Assembler
from sentinel.host.audit.event import Event
from sentinel.host.audit.files import LogFiles
from sentinel.host.audit.records import text
from sentinel.model.clock import LAST_MOMENT


def users_who_ran(paths: Sequence[Path], wanted: Callable[[str, Sequence[str]], bool]) -> set[int]:
    """The uids with a successful exec whose program and arguments are wanted."""
    users: set[int] = set()
    for event in _events(paths):
        call = event.call
        if call is None or call.syscall.family != "exec" or call.failed or call.uid in users:
            continue
        if wanted(text(call.exe) or "", event.arguments()[0]):
            users.add(call.uid)
    return users


def _events(paths: Sequence[Path]) -> Iterator[Event]:
    assembler = Assembler()
    with closing(LogFiles(paths)) as files:
        while (lines := files.read()) is not None:
            assembler.feed(lines, 0.0)
            yield from assembler.release(4 * WINDOW)
    yield from assembler.drain(LAST_MOMENT)
