"""Sets of bytes, as (offset, length) ranges."""

from collections.abc import Iterable

from sentinel.model.files import Range


def merged(ranges: Iterable[Range]) -> list[Range]:
    """In order, and with none touching another."""
    found: list[Range] = []
    for offset, length in sorted(ranges):
        if found and offset <= sum(found[-1]):
            found[-1] = (found[-1][0], max(found[-1][1], offset + length - found[-1][0]))
        elif length > 0:
            found.append((offset, length))
    return found


def without(ranges: Iterable[Range], others: Iterable[Range]) -> list[Range]:
    left, taken, index = [], merged(others), 0
    for offset, length in merged(ranges):
        end = offset + length
        while index < len(taken) and taken[index][0] < end:
            left.append((offset, taken[index][0] - offset))
            offset = max(offset, sum(taken[index]))
            if offset > end:
                break
            index += 1
        left.append((offset, end - offset))
    return [each for each in left if each[1] > 0]
