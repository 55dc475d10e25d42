"""Reads and writes the watched user's files. Call these within `accounts.as_user`."""

import json
import os
import stat
from pathlib import Path

from sentinel.memory.entries import unreadable
from sentinel.model.errors import SentinelError
from sentinel.model.text import file_text
from sentinel.system.safe_files import write_durably

_MAX_SIZE = 256 << 20


def read(path: Path) -> bytes | None:
    """Returns a regular file's content, or None if there is no such file."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_SIZE:
            raise SentinelError(f"{path} is not a regular file of at most {_MAX_SIZE >> 20} MiB.")
        with open(descriptor, "rb", closefd=False) as file:
            return file.read()
    finally:
        os.close(descriptor)


def write(path: Path, content: bytes) -> None:
    """Writes a file atomically. A file keeps its mode, and a link is replaced, not followed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = 0o700 if content.startswith(b"#!") else 0o600
    if path.is_file() and not path.is_symlink():
        mode = stat.S_IMODE(path.stat().st_mode)
    write_durably(path, content, mode)


def editable(raw: bytes, name: Path | str) -> str:
    """The exact text of a file that is to be changed. Writing to one that cannot be read would corrupt it."""
    if fault := unreadable(raw):
        line, cause = fault
        raise SentinelError(f"{name}:{line}: {cause}. Save it as UTF-8.")
    return file_text(raw)


def encoded_like(raw: bytes, text: str) -> bytes:
    """Encodes `text` in the encoding of `raw`."""
    return text.encode(json.detect_encoding(raw))


def line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
