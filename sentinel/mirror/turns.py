"""The files that wait for a live look. Folders take turns, so that a flood in one session holds up no other."""

from collections import Counter, OrderedDict
from collections.abc import Collection, Iterable

from sentinel.mirror.roots import Item

_DEPTH = 3  # of a session's own folder below its root
_MAX_RUNNING = 8  # of one lane

Lane = tuple[str, tuple[str, ...], bool]


class Turns:
    def __init__(self) -> None:
        self._lanes: OrderedDict[Lane, OrderedDict[str, Item]] = OrderedDict()
        self._paths: dict[str, int] = {}  # since when each has waited

    def __len__(self) -> int:
        return len(self._paths)

    def __contains__(self, path: str) -> bool:
        return path in self._paths

    @property
    def oldest_new(self) -> int | None:
        """Since when a file that is not followed yet has waited. It may be one that was moved."""
        firsts = (next(iter(waiting)) for (_, _, known), waiting in self._lanes.items() if not known)
        return min((self._paths[path] for path in firsts), default=None)

    def add(self, item: Item, now: int, *, known: bool) -> None:
        """Files that are followed already do not wait behind new ones in their folder."""
        if item.path not in self._paths:
            self._paths[item.path] = now
            lane = item.root.folder, tuple(item.name.split("/")[:-1][:_DEPTH]), known
            self._lanes.setdefault(lane, OrderedDict())[item.path] = item

    def take(self, paths: Collection[str], lanes: Iterable[Lane | None]) -> tuple[Item, Lane] | None:
        """Given the paths and the lanes of the looks that are under way."""
        running = Counter(lanes)
        for lane, waiting in self._lanes.items():
            if running[lane] < _MAX_RUNNING and (path := next((each for each in waiting if each not in paths), None)):
                del self._paths[path]
                item = waiting.pop(path)
                self._lanes.move_to_end(lane)
                if not waiting:
                    del self._lanes[lane]
                return item, lane
        return None
