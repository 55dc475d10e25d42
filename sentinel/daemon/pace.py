"""Tracks whether the daemon is active or at rest. At rest, it polls less often for what only agents change.

File events, reports and host events are sealed as they come, at either pace.
"""

import threading

_POLLS_UNTIL_REST = 24
_POLLS_AT_REST = 12  # from one thorough poll to the next
_LOOK_SECONDS = 2


class Pace:
    """Counts the polls in which nothing happened. Any thread may call it."""

    def __init__(self) -> None:
        self.thorough = True  # whether the poll that is under way is to look at everything
        self._quiet_polls = 0
        self._look_requested = False
        self._look = threading.Event()

    @property
    def resting(self) -> bool:
        return self._quiet_polls >= _POLLS_UNTIL_REST

    def note_activity(self) -> None:
        """Ends the rest, since an agent has started, or a transcript or a witness shows work."""
        was_resting, self._quiet_polls = self.resting, 0
        if was_resting:
            self._look.set()

    def request_look(self) -> None:
        """Makes the next poll thorough, since somebody may have changed something. This does not end the rest."""
        self._look_requested = True

    def begin_poll(self) -> None:
        self._quiet_polls += 1
        requested, self._look_requested = self._look_requested, False
        self.thorough = requested or not self.resting or self._quiet_polls % _POLLS_AT_REST == 0
        if self.thorough and self.resting:
            self._look.set()

    def wait_for_look(self) -> None:
        """Blocks until it is time to look for cleaners."""
        self._look.wait(None if self.resting else _LOOK_SECONDS)
        self._look.clear()
