"""Prints diffs and their authors. Invisible characters are shown, since a person signs what they see."""

from sentinel.cli import output
from sentinel.model.text import revealed, short_id


def origin(agent: str | None, sessions: tuple[str, ...], inferred: bool) -> str:
    named = f"{'probably ' if inferred else ''}{agent}" if agent else "no session that Sentinel can name"
    return named + (f", session {' or '.join(map(short_id, sessions))}" if sessions else "")


def print_diff(text: str, limit: int | None = None) -> int:
    """Prints up to `limit` lines, and returns how many were left out."""
    lines = text.split("\n") if text else []
    for line in lines[:limit]:
        print("    " + output.styled(revealed(line.replace("\t", "    ")), {"+": "green", "-": "red"}.get(line[:1])))
    return len(lines[limit:]) if limit else 0
