"""Sends long output through the user's pager, as git does."""

import functools
import io
import os
import shutil
import signal
import subprocess
import sys
from contextlib import redirect_stdout, suppress
from typing import IO, Any

import click

from sentinel.cli.options import Command


def paged(command: Command) -> Command:
    @click.option("--no-pager", is_flag=True, help="Do not send the output through $PAGER.")
    @functools.wraps(command)
    def with_pager(*arguments: Any, no_pager: bool, **options: Any) -> int | None:
        pager = None if no_pager or options.get("as_json") or not sys.stdout.isatty() else _chosen()
        if not pager:
            return command(*arguments, **options)
        with _Pager(pager) as pipe, redirect_stdout(pipe):
            return command(*arguments, **options)

    return with_pager


def _chosen() -> str | None:
    if os.environ.get("TERM") == "dumb":
        return None
    pager = os.environ.get("SENTINEL_PAGER", os.environ.get("PAGER", "less")).strip()
    program = next((word for word in pager.split() if "=" not in word), "cat")
    return pager if program != "cat" and (shutil.which(program) or program[0] in "\"'$~") else None


class _Pager(io.TextIOBase):
    """A pager that starts at the first write, so that an error is not hidden behind an empty screen."""

    def __init__(self, command: str) -> None:
        self._command = command
        self._process: subprocess.Popen[str] | None = None

    def isatty(self) -> bool:
        return True

    def write(self, text: str) -> int:
        return self._pipe().write(text)

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the pager has the terminal, and uses that key itself
            assert process.stdin
            with suppress(BrokenPipeError):  # the user has quit the pager
                process.stdin.close()
            process.wait()

    def _pipe(self) -> IO[str]:
        if not self._process:
            environ = os.environ | {"LESS": f"-R {os.environ.get('LESS', '-FX')}"}
            environ |= {"LESSSECURE": "1"} if "SUDO_USER" in environ else {}  # it could start a shell as root
            self._process = subprocess.Popen(
                self._command, shell=True, stdin=subprocess.PIPE, env=environ, errors="backslashreplace", bufsize=1
            )
        assert self._process.stdin
        return self._process.stdin
