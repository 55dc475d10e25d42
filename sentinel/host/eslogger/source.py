"""Runs eslogger as the sensor. This has not been run on macOS."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence

from sentinel.host.eslogger.messages import Translator, parse
from sentinel.host.live import Gap, Reading
from sentinel.model.errors import SentinelError
from sentinel.model.host import HostEvent

# Not `open`, `write` or `close`: eslogger cannot filter, and would print one for every file on the machine.
COMMAND = ("/usr/bin/eslogger", "exec", "fork", "exit", "unlink", "rename", "truncate", "create")
# eslogger(1): the access is that of the responsible process, which is the one that launchd or the user started.
_ADVICE = {
    "ERR_NOT_PERMITTED": "eslogger needs Full Disk Access. In System Settings, under Privacy & Security, give it to"
    f" {os.path.realpath(sys.executable)} for the service, or to your terminal for `sentinel run`.",
    "ERR_NOT_PRIVILEGED": "eslogger needs root.",
}
_PIECE = 4 << 20


class Eslogger:
    name = "eslogger-sensor"
    problem = alarm = None
    gives_accesses = False  # only some kinds

    def __init__(self, uid: int, is_watched: Callable[[str], bool], command: Sequence[str] = COMMAND) -> None:
        self._translator = Translator(uid, is_watched)
        self._torn, self._last = b"", -1
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the source)
        try:
            # It reports nothing of its own process group.
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=self._errors, start_new_session=True
            )
        except OSError as error:
            self._errors.close()
            raise SentinelError(f"Cannot run eslogger, which comes with macOS 13: {error.strerror}.") from None
        os.set_blocking(self.fileno(), False)

    def fileno(self) -> int:
        assert self._process.stdout
        return self._process.stdout.fileno()

    def read(self) -> Reading:
        try:
            piece = os.read(self.fileno(), _PIECE)
        except BlockingIOError:
            return Reading([], None)
        if not piece:
            raise SentinelError(self._why_ended())
        *lines, self._torn = (self._torn + piece).split(b"\n")
        items: list[HostEvent | Gap] = []
        until = None
        for message, until in filter(None, map(parse, lines)):
            if self._last >= 0 and message.global_seq_num != self._last + 1:
                items.append(Gap("eslogger dropped messages", max(message.global_seq_num - self._last - 1, 0)))
                self._translator.forget()
            self._last = message.global_seq_num
            items += self._translator.events(message, until)
        return Reading(items, until)

    def close(self) -> None:
        with self._errors, self._process:
            self._process.kill()

    def _why_ended(self) -> str:
        status = self._process.wait()
        self._errors.seek(0)
        said = " ".join(self._errors.read(2000).decode(errors="replace").split())
        return next((text for code, text in _ADVICE.items() if code in said), f"eslogger ended with {status}. {said}")
