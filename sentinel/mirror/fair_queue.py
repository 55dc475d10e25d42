"""The files that wait for a live look. Folders take turns, so that a flood in one session holds up no other."""

import math
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator

from sentinel.mirror.roots import Item

_DEPTH = 3  # of a session's own folder below its root
_MAX_RUNNING = 8  # of one lane
_MOST_IN_A_ROW = 16  # followed files that go before the new ones

Lane = tuple[str, tuple[str, ...], bool]


class Turns:
    def __init__(self) -> None:
        self._lanes: OrderedDict[Lane, OrderedDict[str, Item]] = OrderedDict()
        self._paths: dict[str, float] = {}  # since when each has waited, the longest first
        self._in_a_row = 0

    def __len__(self) -> int:
        return len(self._paths)

    def __contains__(self, path: str) -> bool:
        return path in self._paths

    def __iter__(self) -> Iterator[Item]:
        return (item for waiting in self._lanes.values() for item in waiting.values())

    @property
    def since(self) -> float | None:
        return next(iter(self._paths.values()), None)

    def since_of(self, path: str) -> float:
        return self._paths.get(path, math.inf)

    @property
    def has_known(self) -> bool:
        return any(known for _, _, known in self._lanes)

    def add(self, item: Item, *, known: bool) -> None:
        """Files that are followed already do not wait behind new ones in their folder."""
        if item.path not in self._paths:
            self._paths[item.path] = time.monotonic()
            lane = item.root.folder, tuple(item.name.split("/")[:-1][:_DEPTH]), known
            self._lanes.setdefault(lane, OrderedDict())[item.path] = item

    def take(
        self, paths: Collection[str], lanes: Iterable[Lane | None], is_open: Callable[[Lane], bool]
    ) -> tuple[Item, Lane, float] | None:
        """Given the paths and the lanes of the looks that are under way. It also says since when the item waited."""
        running = Counter(lanes)
        fair = self._in_a_row >= _MOST_IN_A_ROW
        for lane, waiting in self._lanes.items() if fair else sorted(self._lanes.items(), key=_is_new):
            has_room = running[lane] < _MAX_RUNNING and is_open(lane)
            if has_room and (path := next((each for each in waiting if each not in paths), None)):
                since = self._paths.pop(path)
                self._in_a_row = (self._in_a_row + 1) * lane[2]
                item = waiting.pop(path)
                self._lanes.move_to_end(lane)
                if not waiting:
                    del self._lanes[lane]
                return item, lane, since
        return None


def _is_new(item: tuple[Lane, object]) -> bool:
    return not item[0][2]
