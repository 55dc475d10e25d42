"""Keeps macOS's privacy dialogs from stopping a process.

The first `open` in Documents, or in another protected folder, does not return until somebody answers a dialog. A
transcript, a link, a hook or a setting can lead any code there. So an audit hook sees every opening and listing, and
refuses it as macOS refuses a denied one, until a thread that can afford to wait has got into that folder. `stat` needs
no consent.
"""

import errno
import os
import re
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sentinel.system.platform import HERE

REASON = "macOS has not allowed Sentinel into its folder"
SETTINGS_COMMAND = "open 'x-apple.systempreferences:com.apple.preference.security?Privacy_FilesAndFolders'"
_PROTECTED = re.compile(
    r"(.*?/Users/[^/]+/(Desktop|Documents|Downloads"
    r"|Library/(Mobile Documents|CloudStorage|Containers|Group Containers)/[^/]+)|/Volumes/[^/]+)(?=/|$)",
    re.IGNORECASE,
)
_EVENTS = frozenset({"open", "os.listdir", "os.scandir"})
_TRUSTED_SECONDS = 2  # consent can be given, withdrawn or reset at any time
# How long an answer may take before it counts as a dialog. A busy machine must not close a folder that was open.
_FIRST_SECONDS, _AGAIN_SECONDS = 0.5, 2


class _Folder:
    def __init__(self, path: str) -> None:
        self.is_open = self.is_asking = False
        self._path = path
        self._answered: float | None = None
        self._lock = threading.Lock()

    def check(self) -> bool:
        with self._lock:
            if not self.is_asking and (self._answered is None or time.monotonic() - self._answered > _TRUSTED_SECONDS):
                asker = _Asker(target=self._ask, name="consent", daemon=True)
                patience, self.is_asking = _AGAIN_SECONDS if self.is_open else _FIRST_SECONDS, True
                asker.start()
                asker.join(patience)
                if self.is_asking:
                    self.is_open = False
            return self.is_open

    def _ask(self) -> None:
        try:
            os.scandir(self._path).close()
            self.is_open = True
        except OSError as error:
            self.is_open = error.errno != errno.EPERM  # whoever opens it meets any other error at once
        self._answered, self.is_asking = time.monotonic(), False


class _Asker(threading.Thread):
    """The one kind of thread that may wait for a dialog."""


_folders: dict[str, _Folder] = {}
_needed: set[str | None] = set()  # empty until `guard` is called


def guard(needed: Iterable[str | Path]) -> None:
    """Refuses protected folders from now on until macOS consents. Only for the `needed` paths does it wait."""
    if HERE.asks_consent:
        if not _needed:
            sys.addaudithook(_audit)
        _needed.update([None, *(_protected(str(path)) for path in (*needed, __file__, sys.prefix, sys.base_prefix))])


def withholds(path: str) -> bool:
    if not _needed or (folder := _protected(path)) in _needed:
        return False
    assert folder
    return not _folders.setdefault(folder, _Folder(folder)).check()


def closed_folders() -> list[str]:
    """Returns the protected folders that were needed and refused at the last check. It never blocks."""
    return [path for path, folder in list(_folders.items()) if not folder.is_open]


def _protected(path: str) -> str | None:
    with suppress(OSError, ValueError):  # no file has such a name
        if found := _PROTECTED.match(os.path.realpath(path)):
            return found[0]
    return None


def _audit(event: str, arguments: tuple[object, ...]) -> None:
    if event in _EVENTS and isinstance(named := arguments[0], str | bytes | Path):
        path = os.fsdecode(named)
        # A relative name belongs to a folder that is open already.
        if path.startswith("/") and not isinstance(threading.current_thread(), _Asker) and withholds(path):
            raise PermissionError(errno.EPERM, REASON, path)
