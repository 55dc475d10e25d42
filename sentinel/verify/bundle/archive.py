"""Opens a ZIP file that anybody may have made. No name in it is ever used as a path, and every read is bounded."""

import os
import re
import stat
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.text import byte_size, shorten
from sentinel.verify.bundle import layout

_OWN = (layout.README, layout.MANIFEST, layout.ENTRIES)
_DATA = re.compile(rf"{layout.DATA}[0-9a-f]{{32}}")
_DAMAGE = (BadZipFile, zlib.error, EOFError, struct.error, UnicodeError, NotImplementedError, OverflowError)


@contextmanager
def opened(path: Path) -> Iterator[ZipFile]:
    if path.is_dir():
        raise SentinelError(f"{path} is a folder, and a bundle is one ZIP file. To check a store, give --store.")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or not _looks_right(file):
            raise SentinelError(f"{path} is not a bundle. Make one with: sentinel export SESSION --out FILE")
        try:
            with ZipFile(file) as archive:
                _check(archive.infolist(), status.st_size)
                yield archive
        except _DAMAGE as error:
            raise Tampered(f"The bundle is damaged, or was cut short: {shorten(str(error), 200)}.") from None


def _looks_right(file: IO[bytes]) -> bool:
    """Recognises a bundle by either end, so that one changed byte cannot make it look like some other file."""
    head = file.read(256)
    file.seek(max(file.seek(0, os.SEEK_END) - 512, 0))
    tail = file.read()
    return (head.startswith(b"PK") and layout.README.encode() in head) or (
        b"PK\5\6" in tail and any(name.encode() in tail for name in (*_OWN[1:], layout.DATA))
    )


def _check(members: list[ZipInfo], size: int) -> None:
    names = [member.orig_filename for member in members]
    for member, name in zip(members, names, strict=True):
        if not (name in _OWN or _DATA.fullmatch(name) or (name == layout.DATA and not member.file_size)):
            raise Tampered(f"The bundle holds `{shorten(name, 100)}`, which is no part of one.")
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) or member.flag_bits & 1:
            raise Tampered(f"The bundle's {name} is encrypted, or packed in a way that Sentinel does not write.")
        if not 0 <= member.header_offset < size:
            raise Tampered(f"The bundle's {name} lies outside it.")
    if len(set(names)) < len(names):
        raise Tampered("The bundle holds one name twice.")
    if missing := next((name for name in _OWN if name not in names), None):
        raise Tampered(f"The bundle lacks its {missing}.")
    if sum(member.compress_size for member in members) > size:
        raise Tampered("The bundle's members overlap.")
    if sum(member.file_size for member in members) > layout.MAX_BYTES:
        raise Tampered(f"The bundle unpacks to more than the limit of {byte_size(layout.MAX_BYTES)}.")
