"""Writes proved entries as a ZIP file."""

import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from sentinel.model.bundle import Contents, Proved
from sentinel.model.entries import Kind
from sentinel.model.errors import SentinelError
from sentinel.model.text import byte_size
from sentinel.verify.bundle import layout

_IN_MEMORY = 1 << 20


def write(contents: Contents, entries: Iterable[Proved], out: IO[bytes]) -> int:
    """Writes a bundle, and returns its number of entries. The same entries and checkpoint give the same bytes."""
    count, size, stream = 0, 0, None
    with ZipFile(out, "w") as archive, SpooledTemporaryFile(_IN_MEMORY) as lines:
        archive.writestr(_member(layout.README), layout.INTRODUCTIONS[layout.FORMAT])
        with ExitStack() as current:
            for entry in entries:
                count, size = count + 1, size + lines.write(layout.line_of(entry))
                if entry.kind == Kind.DATA and entry.body is not None:
                    if entry.stream != stream:
                        current.close()
                        stream = entry.stream
                        data = current.enter_context(_open(archive, layout.DATA + stream.hex()))
                    size += data.write(entry.body)
                if size > layout.MAX_BYTES - layout.MAX_MANIFEST * 2:
                    raise SentinelError(f"A bundle holds at most {byte_size(layout.MAX_BYTES)}. Choose fewer sessions.")
        archive.writestr(_member(layout.MANIFEST), layout.encode(layout.Manifest(layout.FORMAT, count, contents.logs)))
        lines.seek(0)
        with _open(archive, layout.ENTRIES) as member:
            shutil.copyfileobj(lines, member)
    return count


def _open(archive: ZipFile, name: str) -> IO[bytes]:
    return archive.open(_member(name), "w", force_zip64=True)


def _member(name: str) -> ZipInfo:
    member = ZipInfo(name)
    member.compress_type, member.external_attr = ZIP_DEFLATED, 0o100600 << 16
    return member
