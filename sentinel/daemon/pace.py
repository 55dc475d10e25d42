"""Whether the daemon is at work or at rest. At rest it looks rarely at what matters only once an agent runs.

File events, reports and host events are sealed as they come, at either pace.
"""

import threading

_POLLS_UNTIL_REST = 24
_POLLS_AT_REST = 12  # from one thorough poll to the next
_LOOK_SECONDS = 2


class Pace:
    """It counts in polls, and may be told things from any thread."""

    def __init__(self) -> None:
        self.thorough = True  # whether the poll that is under way is to look at everything
        self._quiet_polls = 0
        self._nudged = False
        self._look = threading.Event()

    @property
    def resting(self) -> bool:
        return self._quiet_polls >= _POLLS_UNTIL_REST

    def stir(self) -> None:
        """An agent is running, or a transcript or a witness shows work."""
        was_resting, self._quiet_polls = self.resting, 0
        if was_resting:
            self._look.set()

    def nudge(self) -> None:
        """Somebody is about, who may have changed something. That is worth one look, and does not end the rest."""
        self._nudged = True

    def begin_poll(self) -> None:
        self._quiet_polls += 1
        nudged, self._nudged = self._nudged, False
        self.thorough = nudged or not self.resting or self._quiet_polls % _POLLS_AT_REST == 0
        if self.thorough and self.resting:
            self._look.set()

    def wait_for_look(self) -> None:
        """Until it is time to look for cleaners."""
        self._look.wait(None if self.resting else _LOOK_SECONDS)
        self._look.clear()
