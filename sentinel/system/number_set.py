"""A set of numbers that takes about a bit for each, where they lie close together."""

_BLOCK = 1024


class NumberSet:
    def __init__(self, step: int = 1) -> None:
        """`step` is the distance at which its numbers usually follow each other."""
        self._step = step
        self._blocks: dict[int, int] = {}

    def add(self, number: int) -> None:
        block, bit = self._place(number)
        self._blocks[block] = self._blocks.get(block, 0) | 1 << bit

    def __contains__(self, number: int) -> bool:
        block, bit = self._place(number)
        return bool(self._blocks.get(block, 0) >> bit & 1)

    def _place(self, number: int) -> tuple[int, int]:
        bit = number // self._step % _BLOCK
        return number - bit * self._step, bit
