"""Which lines an agent never loads. tests/live/test_memory_limits.py holds this against the real agents."""

from collections.abc import Iterator

from sentinel.agents.loading import IndexLimit
from sentinel.memory.check.notes import Note
from sentinel.memory.check.problems import Problem, quoted
from sentinel.model.text import file_text


def of_index(note: Note, title: str, limit: IndexLimit) -> Problem:
    """Reports the index's lines past the load limit or, as an advisory, the room that is left."""
    lines, used = list(_loaded_lines(note)), -1
    while lines and not lines[-1][1].strip():
        lines.pop()
    line_end = 2 if "\r\n" in file_text(note.raw) else 1
    for count, (number, line) in enumerate(lines, 1):
        used += len(line.encode("utf-16-le")) // 2 + (line_end if count < len(lines) else 1)
        if count > limit.lines:
            return _cut(note, number, f"{title} loads only the first {limit.lines} lines")
        if used > limit.characters:
            return _cut(note, number, f"{title} loads only the first {limit.characters:,} characters")
    room = f"{limit.lines - len(lines)} more lines and {limit.characters - max(used, 0):,} more characters"
    return Problem("bloat", note.name, None, f"loads whole, with room for {room}", "room", advisory=True)


def of_file(note: Note, title: str, largest: int) -> Iterator[Problem]:
    if len(note.raw) > largest:
        yield _cut(note, 1, f"{title} skips a file of over {largest >> 20} MiB")


def of_budget(note: Note, title: str, spent: int, budget: int) -> Iterator[Problem]:
    """Reports the lines past a shared byte budget, of which the files in the folders above used `spent`."""
    room = max(budget - spent, 0)
    if note.raw[room:].strip():
        shared = f", of which the folders above take {spent:,}" if spent else ""
        reason = f"{title} loads only {budget:,} bytes of a project's instructions{shared}"
        whole = len(note.raw) - len(note.raw[room:].lstrip(b"\r\n"))
        yield _cut(note, note.raw.count(b"\n", 0, whole) + 1, reason)


def _loaded_lines(note: Note) -> Iterator[tuple[int, str]]:
    """Front matter is dropped, and so is a block of comments with the blank lines after it."""
    skipping = True
    lines = zip(note.body.split("\n"), note.prose.split("\n"), note.uncommented_prose.split("\n"), strict=True)
    for number, (line, prose, visible) in enumerate(lines, 1):
        if prose != visible and not visible.strip() and not line.startswith("    "):
            skipping = True
        elif line.strip() or not skipping:
            skipping = False
            yield number, line


def _cut(note: Note, first: int, reason: str) -> Problem:
    lines = note.text.rstrip().split("\n")
    first = min(first, len(lines))
    span = f"lines {first}-{len(lines)} are" if first < len(lines) else f"line {first} is"
    message = f"{span} past the load limit, from {quoted(lines[first - 1])}: {reason}"
    return Problem("bloat", note.name, first, message, "load limit", len(lines) - first + 1)
