"""Progress bars, on standard error if that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def counting(what: str) -> Iterator[Callable[[int, int], None]]:
    """It is told how many are done, and of how many."""
    with in_stages(what, in_bytes=False) as tell:
        yield lambda done, total: tell(what, done, total)


@contextmanager
def in_stages(first: str, *, in_bytes: bool) -> Iterator[Callable[[str, int, int], None]]:
    """It is also told what is being done."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    amount = progress.DownloadColumn(binary_units=True) if in_bytes else progress.MofNCompleteColumn()
    columns = (progress.SpinnerColumn(), "{task.description}", progress.BarColumn(), amount)
    with progress.Progress(*columns, progress.TimeElapsedColumn(), console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(first, total=None)
        yield lambda what, done, total: bar.update(
            task, description=what, completed=done, total=max(done, total) or None
        )
