"""Traces deletions and truncations that the host saw to the looping process that caused them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sentinel.agents import cleaner_commands, transcript_paths
from sentinel.agents.base import Role
from sentinel.agents.fields import basename
from sentinel.agents.registry import agent_named, agent_of_process
from sentinel.detect import restored_files
from sentinel.index.file_events import Touched
from sentinel.index.files import place_of
from sentinel.index.processes import Image
from sentinel.index.record import Record
from sentinel.index.schema import FOREVER
from sentinel.model.clock import DAY, MILLISECOND, SECOND
from sentinel.model.files import Location
from sentinel.shell import INTERPRETER, SHELL

LIFE = 300 * MILLISECOND  # a loop's own forks have its arguments, and end sooner than this after they strike
_LOOKED_AT = 100
_AHEAD = 10 * SECOND
_APART = 20 * MILLISECOND
_PAUSE = SECOND // 2
_EDITORS = re.compile(r"n?vim?(\.\w+)?|nano|emacs.*|code|rsync|syncthing|dropbox")


@dataclass(frozen=True)
class Strike:
    touch: Touched
    location: Location
    chain: tuple[Image, ...]  # the process that struck, then those above it that could be a loop


class Strikes:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._strikes: dict[Touched, Strike | None] = {}
        self._loops: dict[tuple[int, int, int], bool] = {}

    def of(self, touch: Touched) -> Strike | None:
        """Returns the strike, if something other than an agent destroyed transcript bytes in this file event."""
        if touch not in self._strikes:
            self._strikes[touch] = self._strike(touch)
        return self._strikes[touch]

    def loop_behind(self, strike: Strike) -> Image | None:
        return next((image for image in strike.chain if self._is_loop(image, strike)), None)

    def beneath(self, image: Image, end: int) -> list[Strike]:
        """Returns the latest strikes by this process or its descendants up to `end`, oldest first."""
        touches = self._record.touches.destructive(max(image.exec.time, end - DAY), end, _LOOKED_AT)
        return [strike for strike in map(self.of, touches) if strike and image in strike.chain]

    def _strike(self, touch: Touched) -> Strike | None:
        record = self._record
        location = record.locate(touch.path)
        if not location or (place := place_of(location)).role is not Role.TRANSCRIPT:
            return None
        # fanotify reports a cut as a write.
        if touch.action == "write" and not record.lost_bytes(location, touch.time - SECOND // 10, touch.time + SECOND):
            return None
        chain = tuple(_chain(record.images_behind(touch), touch.pid))
        if chain and not agent_named(location.agent).sole_writer and not any(map(_runs_scripts, chain[:1])):
            chain = chain[1:]  # it may be the writer itself, which rewrites its file on every turn
        if not chain or not place.session:
            return None
        if touch.action in ("replace", "write", "truncate") and restored_files.is_behind(
            record, touch, location, record.lineage.actor(touch.pid, touch.time)
        ):
            return None
        return Strike(touch, location, chain)

    def _is_loop(self, image: Image, strike: Strike) -> bool:
        key = (image.pid, image.exec.time, strike.touch.time // _AHEAD)
        if key not in self._loops:
            self._loops[key] = self._repeats(image, strike) or self._means_to(image, strike)
        return self._loops[key]

    def _repeats(self, image: Image, strike: Strike) -> bool:
        ended = self._record.lineage.exit(image.pid, strike.touch.time)
        own = self.beneath(image, min(strike.touch.time + 2 * _AHEAD, ended[0].time if ended else FOREVER))
        by_path: defaultdict[Location, list[Touched]] = defaultdict(list)
        for each in own:
            by_path[each.location].append(each.touch)
        again = max((_bursts(touches, _APART) for touches in by_path.values()), default=0)
        if not _runs_scripts(image):
            return again >= 3 and not _EDITORS.fullmatch(basename(image.exec.exe))
        removals = ([touch for touch in touches if touch.action == "unlink"] for touches in by_path.values())
        removed_again = any(_bursts(touches, _APART) >= 2 for touches in removals)
        return again >= 3 or removed_again or _bursts([each.touch for each in own], _PAUSE) >= 3

    def _means_to(self, image: Image, strike: Strike) -> bool:
        ended = self._record.lineage.exit(image.pid, strike.touch.time)
        if ended and ended[0].time - strike.touch.time < LIFE:
            return False
        return cleaner_commands.is_cleaner(image.process, transcript_paths.pattern_for(self._record.started))


def _chain(images: Iterator[Image], pid: int) -> Iterator[Image]:
    """Yields the processes that could be a loop, stopping below an agent or a person's interactive shell."""
    for number, image in enumerate(images):
        argv = image.exec.argv
        interactive = SHELL.fullmatch(basename(argv[0]) if argv else "") and {*argv[1:]} <= {"-i", "-l", "--login"}
        if agent_of_process(image.exec.exe, argv) or (interactive and image.pid == image.exec.pid):
            return
        if (number == 0 and image.pid == pid) or _runs_scripts(image):
            yield image


def _runs_scripts(image: Image) -> bool:
    program = basename(image.exec.exe)
    return program == "watch" or bool(SHELL.fullmatch(program) or INTERPRETER.fullmatch(program))


def _bursts(touches: Sequence[Touched], apart: int) -> int:
    if not touches:
        return 0
    return 1 + sum(later.time - earlier.time >= apart for earlier, later in pairwise(touches))
