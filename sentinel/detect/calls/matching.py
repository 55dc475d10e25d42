"""One-to-one matching, with no knowledge of what is matched."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

Left = TypeVar("Left", bound=Hashable)
Right = TypeVar("Right", bound=Hashable)


class Matching(Generic[Left, Right]):
    """Grows by augmenting paths: whoever has a partner keeps having one, though perhaps another."""

    def __init__(self) -> None:
        self.partner: dict[Left, Right] = {}
        self._owner: dict[Right, Left] = {}

    def add(self, newcomer: Left, choices: Callable[[Left], Iterable[Right]]) -> bool:
        reached_from: dict[Right, Left] = {}
        queue = deque([newcomer])
        while queue:
            left = queue.popleft()
            for right in choices(left):
                if right in reached_from:
                    continue
                reached_from[right] = left
                if right not in self._owner:
                    self._shift(right, reached_from)
                    return True
                queue.append(self._owner[right])
        return False

    def _shift(self, free: Right, reached_from: dict[Right, Left]) -> None:
        right: Right | None = free
        while right is not None:
            left = reached_from[right]
            self._owner[right] = left
            self.partner[left], right = right, self.partner.get(left)
