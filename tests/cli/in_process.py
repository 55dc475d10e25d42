"""Runs commands in this process. Starting an interpreter and importing for each would be most of a test's time."""

import io
import os
import subprocess
import sys
from contextlib import chdir
from unittest import mock

import pytest

from sentinel.cli.main import main
from tests.cli.warm_workers import warm_worker
from tests.program import Sentinel


class InProcess(Sentinel):
    """A daemon, and whatever a test starts from `command` or with a launcher, is still a process of its own."""

    def __call__(self, name, *arguments, typed=""):
        return super().__call__(name, *arguments) if self.launcher else run(self, name, *arguments, typed=typed)


def run(sentinel, name, *arguments, typed=""):
    assert not sentinel.launcher, "that needs a process of its own"
    command = sentinel.command(name, *arguments)
    stdin, out, err = (io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8") for text in (typed, "", ""))
    with (
        mock.patch.multiple(sys, argv=command, stdin=stdin, stdout=out, stderr=err),
        mock.patch.dict(os.environ, sentinel.env, clear=True),
        mock.patch("sentinel.daemon.forked_worker.forked_worker", warm_worker),
        chdir(sentinel.scratch),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    done = subprocess.CompletedProcess(command, ended.value.code, _text(out), _text(err))
    assert "Sentinel failed" not in done.stderr, done.stderr
    return done


def _text(stream):
    stream.seek(0)
    return stream.read()
