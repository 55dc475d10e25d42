"""Fills in the shipped unit files."""

import plistlib
from collections.abc import Sequence
from pathlib import Path

from sentinel.install.steps import shipped

LABEL = "session-sentinel"


def user_unit(command: Sequence[str]) -> bytes:
    return shipped("systemd/sentinel.service").replace(b"@COMMAND@", b" ".join(map(_quoted, command)))


def plist(name: str, label: str, command: Sequence[str], watch: Path | None = None) -> bytes:
    job = plistlib.loads(shipped(f"launchd/{name}.plist")) | {"Label": label, "ProgramArguments": list(command)}
    return plistlib.dumps(job | ({"WatchPaths": [str(watch)]} if watch else {}))


def _quoted(word: str) -> bytes:
    """systemd.syntax(7). Specifiers and variables are expanded inside quotes too."""
    raw = word.encode("utf-8", "surrogateescape").replace(b"%", b"%%").replace(b"$", b"$$")
    plain = (bytes([byte]) if byte >= 0x20 and byte not in b'"\\' else b"\\x%02x" % byte for byte in raw)
    return b'"' + b"".join(plain) + b'"'
