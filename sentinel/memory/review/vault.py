"""Writes approved entries into the user's vault, and takes withdrawn ones out."""

import os
from dataclasses import dataclass
from pathlib import Path

from sentinel.config import Settings
from sentinel.memory import entries, home_files
from sentinel.memory.records import Item, Places
from sentinel.memory.review import approved
from sentinel.model.text import path_of
from sentinel.scope.folders import Folders
from sentinel.system.accounts import as_user

DEFAULT = "AgentMemory"


@dataclass(frozen=True)
class Vault:
    settings: Settings
    places: Places

    @property
    def folder(self) -> Path:
        first = path_of(self.places.vaults[0].path) if self.places.vaults else DEFAULT
        return Path(Folders(path_of(self.places.home), self.settings).single(self.settings.review.vault or first))

    def add(self, item: Item) -> Path:
        """Adds an approved entry, unless it is there already, and returns the file that holds it."""
        names = self.settings.memory
        with as_user(self.places.owner):
            main, overflow = self._files()
            held = {path: home_files.read(path) or b"" for path in (main, overflow)}
            texts = {path: entries.decode(raw) for path, raw in held.items()}
            path = next((path for path, text in texts.items() if approved.holds(text, item)), None)
            if path is None:
                # Its words may equal another entry's, which the check would call a duplicate.
                words = entries.split(approved.line(item))[0].words
                is_repeat = any(entry.words == words for entry in entries.split(texts[main]))
                is_full = sum(bool(line.strip()) for line in texts[main].split("\n")) >= names.max_lines
                path = overflow if is_repeat or is_full else main
                content = _appended(held[path], path, approved.line(item))
                day = approved.day_of(item)
                if not os.path.lexists(daily := self.folder / names.daily / f"{day}.md"):
                    home_files.write(daily, f"# {day}\n".encode())
                home_files.write(path, content)
        return path

    def remove(self, item: Item) -> Path | None:
        with as_user(self.places.owner):
            for path in self._files():
                raw = home_files.read(path) or b""
                text = home_files.editable(raw, path)
                if approved.holds(text, item):
                    home_files.write(path, home_files.encoded_like(raw, approved.without(text, item)))
                    return path
        return None

    def _files(self) -> tuple[Path, Path]:
        """Returns the memory and overflow files. Only links to Markdown are followed, so no claim reaches a script."""
        paths = [self.folder / name for name in (self.settings.memory.file, approved.OVERFLOW)]
        main, overflow = (path.resolve() if path.resolve().suffix == path.suffix == ".md" else path for path in paths)
        return main, overflow


def _appended(raw: bytes, path: Path, line: str) -> bytes:
    text = home_files.editable(raw, path)
    line_end = home_files.line_end(text)
    if text and not text.endswith(("\n", "\r")):
        text += line_end
    return home_files.encoded_like(raw, text + line + line_end)
