"""Puts rebuilt files back in the home, as its owner, and keeps whatever they replace."""

import os
import shutil
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from msgspec.structs import replace

from sentinel.investigate.records import Content, Outcome, Rebuilt
from sentinel.model.errors import SentinelError
from sentinel.model.files import Gap, Location
from sentinel.model.text import path_of, text_of
from sentinel.system import sparse_files
from sentinel.system.accounts import as_user
from sentinel.system.safe_files import replacing, sync

KEPT = ".local/state/sentinel/kept"


def put_back(rows: Iterable[Rebuilt | Content], *, dry_run: bool) -> Iterator[Outcome]:
    """A file that fails is reported, and the others are still written."""
    rows, stamp = iter(rows), time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    for row in rows:
        assert isinstance(row, Rebuilt)
        path = Location("", row.base, row.name).path
        outcome = Outcome(
            session=row.session,
            path=path,
            action=row.action,
            records=row.records,
            regained=row.regained,
            dropped=row.dropped,
            remark=row.remark,
        )
        if row.action in ("created", "replaced") and not dry_run:
            chunks = takewhile(bool, (_bytes(each) for each in rows if isinstance(each, Content)))
            try:
                outcome = replace(outcome, kept=_put(row, path, chunks, stamp))
            except OSError as error:
                outcome = replace(outcome, action="failed", remark=error.strerror or str(error))
            deque(chunks, 0)
        yield outcome


def _bytes(content: Content) -> bytes:
    return Gap(content.zeros) if content.zeros else content.data


def _put(row: Rebuilt, path: str, chunks: Iterator[bytes], stamp: str) -> str | None:
    home = Path(path_of(row.home))
    if ".." in row.name.split("/") or row.name.startswith("/"):
        raise OSError(0, "its name leads out of the agent's folder")
    if home.stat().st_uid != row.owner:
        raise SentinelError(f"{home} no longer belongs to uid {row.owner}, whose files these were.")
    if os.geteuid() not in (0, row.owner):
        raise SentinelError(f"These files belong to uid {row.owner}. Only that user, or root, can put them back.")
    with as_user(row.owner):
        target = Path(os.path.realpath(home / path_of(path)))
        _make(target.parent)
        with replacing(target, _staging(home / path_of(row.base), target)) as file:
            sparse_files.write(file, chunks)
            sync(file)  # now, so that the target is replaced soon after it is checked
            kept = _keep(target, home / KEPT / stamp / path_of(path).lstrip("/")) if row.found else None
            status = target.stat() if os.path.lexists(target) else None
            found = (status.st_ino, status.st_size, status.st_mtime_ns) if status else None
            if found != ((row.found.inode, row.found.size, row.found.mtime_ns) if row.found else None):
                raise OSError(0, "it changed meanwhile. Stop the agent that writes it, and try again")
    return text_of(str(kept)) if kept else None


def _staging(base: Path, target: Path) -> Path:
    """Returns the folder for the temporary file: outside the watched folders if possible, so that it is not sealed."""
    beside = (
        base.is_dir()
        and os.access(base, os.W_OK, effective_ids=True)
        and base.stat().st_dev == target.parent.stat().st_dev
    )
    return base if beside else target.parent


def _keep(target: Path, wanted: Path) -> Path:
    """Backs up the target, by a hard link if possible, which also keeps what an agent writes to it later."""
    _make(wanted.parent)
    kept, number = wanted, 1
    while os.path.lexists(kept):
        kept = wanted.with_name(f"{wanted.name}.{(number := number + 1)}")
    try:
        os.link(target, kept)
    except OSError:
        shutil.copy2(target, kept)
        with kept.open("rb") as file:
            os.fsync(file.fileno())
    return kept


def _make(folder: Path) -> None:
    for each in reversed([folder, *folder.parents]):
        if not each.is_dir():
            each.mkdir(0o700)
