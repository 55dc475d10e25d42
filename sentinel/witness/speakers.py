"""Decides which process speaks for a session.

Any program can take an agent's name, and a tool's shell can start the real one. So it is not enough that a sender
looks like an agent: while the process that began a session lives, no other witnesses it.
"""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from sentinel.model.host import Process

_MOST_SESSIONS = 4096
_VERSION = re.compile(r"\d+(\.\d+)+(_\d+)?|(?<=^/nix/store/)\w{32}")
RIVAL = "an older process was still reporting for this session"
HIDDEN = "the system does not let Sentinel see the sender's program, as after `newgrp`"
COPY = "the sender's program was put in place after the agent before it had started"


class Imitation(Exception):
    """A report's sender is not the agent that it claims to be. The text completes "A report was refused, because …"."""


@dataclass(frozen=True)
class Sender:
    """A process that looks like an agent's own."""

    agent: str
    process: Process  # as it is sealed
    program: str = ""  # the executable, or the script that Node runs
    changed: int = 0  # when that file last changed
    above: tuple[int, ...] = ()  # the pids of its ancestors
    outer: "Sender | None" = None  # the agent that started it
    whole: Process | None = None  # with all its arguments and its folder, which are not sealed
    hidden: bool = False  # it is known only by its arguments, which any process can choose

    @property
    def started(self) -> int:
        return self.process.started or 0

    @property
    def key(self) -> tuple[int, int]:
        return self.process.pid, self.started

    def may_be_copy(self, earlier: "Sender") -> bool:
        """Whether this program is newer than the earlier sender and lies elsewhere, unlike an upgrade of it."""
        here, there = (_VERSION.sub("", os.path.dirname(each.program)) for each in (self, earlier))
        return self.changed > earlier.started and here != there


class Speakers:
    def __init__(self, lives: Callable[[Process], bool]) -> None:
        self._lives = lives
        self._sessions: dict[tuple[str, str], tuple[Sender, bool]] = {}  # and whether it has given the session up

    def doubt(self, sender: Sender, session: str) -> str:
        """Says why the sender may not speak for the session, or "" if it does. Raises Imitation if it is dishonest."""
        speaker, has_left = self._sessions.get((sender.agent, session), (None, True))
        if speaker and speaker.key == sender.key and not sender.hidden:
            return ""
        if speaker and not has_left and speaker.started <= sender.started and self._lives(speaker.process):
            if speaker.process.pid in sender.above:
                raise Imitation("its sender was started by the agent whose session it named")
            return RIVAL  # people do open one session in two terminals
        if sender.hidden:
            return HIDDEN
        if any(sender.may_be_copy(earlier) for earlier in (sender.outer, speaker) if earlier):
            return COPY
        if speaker and sender.outer and not speaker.outer:
            return "an agent started the sender, and a person had started the session"
        return ""

    def note(self, sender: Sender, session: str, *, leaves: bool) -> None:
        self._sessions.pop((sender.agent, session), None)
        self._sessions[sender.agent, session] = sender, leaves
        if len(self._sessions) > _MOST_SESSIONS:
            # Whoever makes up sessions by the thousand loses their own, and not the oldest agent's.
            del self._sessions[max(self._sessions, key=lambda key: self._sessions[key][0].started)]
