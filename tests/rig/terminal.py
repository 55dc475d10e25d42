"""An interactive program on a pseudo-terminal, run as the scratch user."""

import os
import pty
import re
import subprocess
import termios
import threading
import time
from contextlib import suppress

from tests.rig.waiting import PATIENCE_SECONDS, wait_for

# What a real terminal replies to queries about itself.
REPLIES = {b"\x1b[6n": b"\x1b[1;1R", b"\x1b[c": b"\x1b[?62c"}

# Agents take an Enter that follows other keys at once for part of a paste.
TYPING_PAUSE_SECONDS = 0.5


class Terminal:
    def __init__(self, machine, argv, env):
        self._fd, device = pty.openpty()
        termios.tcsetwinsize(device, (40, 140))
        self._process = subprocess.Popen(
            machine.command_line(argv, env), stdin=device, stdout=device, stderr=device, start_new_session=True
        )
        os.close(device)
        self.output = bytearray()
        threading.Thread(target=self._read, daemon=True).start()

    def wait_for(self, text):
        try:
            wait_for(lambda: text.encode() in self.output, f"the terminal to show {text!r}")
        except TimeoutError as error:
            error.add_note(self.text()[-1500:])
            raise

    def text(self):
        return " ".join(re.sub(r"\x1b\[[^A-Za-z]*.", " ", self.output.decode(errors="replace")).split())

    def enter(self, line):
        shown = len(self.output)
        os.write(self._fd, line.encode())
        # A program draws only the cells that change, so not every word appears whole.
        wait_for(lambda: any(word[-2:].encode() in self.output[shown:] for word in line.split()), "the typed line")
        time.sleep(TYPING_PAUSE_SECONDS)
        os.write(self._fd, b"\r")

    def press(self, keys):
        time.sleep(TYPING_PAUSE_SECONDS)
        os.write(self._fd, keys.encode())

    def wait_for_exit(self):
        self._process.wait(PATIENCE_SECONDS)

    def _read(self):
        with suppress(OSError):  # Reading fails once the program has gone.
            while data := os.read(self._fd, 65536):
                self.output += data
                for query, reply in REPLIES.items():
                    if query in data:
                        os.write(self._fd, reply)
        os.close(self._fd)
