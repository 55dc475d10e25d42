"""The four checks of a vault."""

import json
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from fnmatch import fnmatchcase

from sentinel.config.memory import DateOrder, MemorySettings
from sentinel.memory.check.duplicates import duplicates
from sentinel.memory.check.files import Files, is_markdown
from sentinel.memory.check.links import Links
from sentinel.memory.check.notes import Note
from sentinel.memory.check.problems import Problem, quoted
from sentinel.memory.dates import Dated, leading_date
from sentinel.memory.entries import decode, fold
from sentinel.model.text import shorten

_TEMPLATE_SETTINGS = {
    "templates.json": "folder",
    "daily-notes.json": "template",
    "zk-prefixer.json": "template",
    "plugins/templater-obsidian/data.json": "templates_folder",
}
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "icon\r")


def check_vault(files: Files, settings: MemorySettings) -> Iterator[Problem]:
    obsidian = ".obsidian" in files.children()
    links, found, templates = Links(files, obsidian=obsidian), False, tuple(_templates(files) if obsidian else ())
    for name in files.names:
        is_memory = fold(name) == _setting(settings.file)
        found |= is_memory
        is_wanted = is_markdown(name) and not is_ignored(name, settings) and not f"{fold(name)}/".startswith(templates)
        if (is_memory or is_wanted) and (note := files.note(name)):
            links.add(note)
            if is_memory:
                yield from _protocol(note, _below(settings.daily, files.names), settings)
                yield from _bloat(note, settings.max_lines)
    if not found:
        expected = any(has_folder(files, folder) for folder in (settings.inbox, settings.daily))
        message = "is missing" if expected else "is not there, so only links were checked"
        yield Problem("protocol", settings.file, None, message, "missing", advisory=not expected)
    # In Obsidian a link to no note is a habit. In a vault that agents read as their memory it leads them nowhere.
    yield from links.problems(placeholders=obsidian and not found)
    yield from _inbox(_below(settings.inbox, files.names), settings)


def _templates(files: Files) -> Iterator[str]:
    """The folders and notes that Obsidian's settings name as templates, each with a slash at its end."""
    for name, key in _TEMPLATE_SETTINGS.items():
        with suppress(OSError, ValueError, AttributeError, RecursionError):  # Obsidian cannot read it either
            path = json.loads(decode(files.read(f".obsidian/{name}"))).get(key)
            if isinstance(path, str) and path.strip("/"):
                yield from (f"{_setting(path.strip('/'))}{end}/" for end in ("", ".md"))


def has_folder(files: Files, folder: str) -> bool:
    parent, name = posixpath.split(posixpath.normpath(folder))
    return any(is_folder and fold(child) == fold(name) for child, is_folder in files.children(parent).items())


def is_ignored(name: str, settings: MemorySettings) -> bool:
    patterns = (_setting(pattern) for pattern in settings.ignore)
    return any(fnmatchcase(fold(name), each) or fnmatchcase(fold(name), f"{each}/*") for each in patterns)


def _setting(path: str) -> str:
    return fold(posixpath.normpath(path))


def _below(folder: str, names: Sequence[str]) -> list[str]:
    prefix = f"{_setting(folder)}/".removeprefix("./")
    return [name for name in names if fold(name).startswith(prefix)]


def _protocol(memory: Note, dailies: Sequence[str], settings: MemorySettings) -> Iterator[Problem]:
    if not memory.text.strip():
        yield Problem("protocol", memory.name, None, "is empty", "empty")
    entries = [(item, leading_date(item.text)) for item in memory.items()]
    order = _order([dated for _, dated in entries if dated], settings.date_order)
    days, reported = _days(dailies, settings.date_order), set()
    for item, dated in entries:
        if not dated or not (readings := _readings(dated, order)):
            fault = f"starts with {dated.written}, which is no date" if dated else "does not start with a date"
            subject = f"undated {shorten(fold(' '.join(item.text.split())), 200)}"
            yield Problem("protocol", memory.name, item.line, f"entry {fault}: {quoted(item.text)}", subject)
        elif days.isdisjoint(readings) and readings[0] not in reported:
            reported.add(readings[0])
            wanted = " or ".join(f"{posixpath.join(settings.daily, str(day))}.md" for day in readings)
            advice = "; set memory.date_order to say which" if len(readings) > 1 else ""
            message = f"{dated.written} has entries and no daily note {wanted}{advice}"
            yield Problem("protocol", memory.name, item.line, message, f"daily {readings[0]}")


def _order(dates: Sequence[Dated], setting: DateOrder) -> DateOrder:
    """Infers the order of day and month: a date like 21/08/2026 shows how its writer means 01/02/2026."""
    day_first = any(each.day_first and not each.month_first for each in dates)
    month_first = any(each.month_first and not each.day_first for each in dates)
    if setting != "auto" or day_first == month_first:
        return setting
    return "day-first" if day_first else "month-first"


def _readings(dated: Dated, order: DateOrder) -> list[date]:
    readings = dated.readings
    return readings if order == "auto" else readings[:1] if order == "day-first" else readings[-1:]


def _days(dailies: Sequence[str], setting: DateOrder) -> set[date]:
    """Returns the days that have a daily note, by the note's name or by its folders, as in 2026/08/21.md."""
    paths = (name[:-3].split("/") for name in dailies if is_markdown(name))
    dates = [dated for parts in paths if (dated := leading_date(parts[-1]) or leading_date("/".join(parts[-3:])))]
    order = _order(dates, setting)
    return {day for dated in dates for day in _readings(dated, order)}


def _bloat(memory: Note, limit: int) -> Iterator[Problem]:
    filled = [number for number, line in enumerate(memory.text.split("\n"), 1) if line.strip()]
    if len(filled) > limit:
        message = f"{len(filled):,} non-blank lines, over the limit of {limit:,}; move old entries to the archive"
        yield Problem("bloat", memory.name, filled[limit], message, "lines", len(filled) - limit)
    yield from duplicates(memory)


def _inbox(names: Sequence[str], settings: MemorySettings) -> Iterator[Problem]:
    count, limit = (
        sum(posixpath.basename(name).lower() not in _SYSTEM_FILES for name in names),
        settings.max_inbox_files,
    )
    if count > limit:
        message = f"{count:,} files, over the limit of {limit:,}"
        yield Problem("inbox", posixpath.normpath(settings.inbox), None, message, "files", count - limit)
