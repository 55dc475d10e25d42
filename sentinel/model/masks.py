"""The filler that replaces an excluded line in the sealed copy of a file that holds other projects' lines too.

A mask is as long as its line, so every other byte keeps its place, and the file still only grows.
"""

from collections.abc import Iterable
from itertools import zip_longest

EXCLUDED = b" "  # repeated, for an excluded project's line
ITEM = b"{}"  # begins the mask of a record inside a JSON document, which must still parse
UNKNOWN = b"\t"  # for one whose project is not known. It may follow a record that has the session and no text


def only_filled_in(before: Iterable[bytes | str], after: Iterable[bytes | str]) -> bool:
    """Whether only masked lines have changed. A `str` stands for a line whose bytes are not available."""
    for old, new in zip_longest(before, after):
        if old is None:
            break
        is_mask = isinstance(old, bytes) and (old.endswith(UNKNOWN) or old.isspace())
        if old != new and (new is None or not (old == ITEM or (is_mask and len(new) == len(old)))):
            return False
    return True


def masked_size(lines: Iterable[bytes | str]) -> int:
    return sum(len(line) + 1 for line in lines if line.isspace())
