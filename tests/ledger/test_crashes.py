"""SIGKILL at any moment loses no commit that was reported, and contradicts no checkpoint that was seen."""

import json
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.model.entries import Kind
from tests.ledger import victim
from tests.ledger.stores import anchored, entries, every_byte


def run_until_killed(store, *arguments, commits=None):
    with subprocess.Popen([sys.executable, victim.__file__, store, *arguments], stdout=subprocess.PIPE) as process:
        try:
            lines = [process.stdout.readline() for _ in range(commits)] if commits else process.stdout.readlines()
        finally:
            process.kill()
        lines += process.stdout.readlines()
    assert process.returncode == -signal.SIGKILL
    return [json.loads(line) for line in lines]


def assert_recovers(store, notes):
    assert len(anchored(store, notes)) > 0
    with closing(Reader.open(store)) as reader:
        logs = reader.logs()
    with closing(Writer.open(store)) as writer:
        assert writer.scrubbed
        assert writer.reader.logs() == logs  # a lost key would have begun another
        left = every_byte(store)
    for entry in entries(store):
        if entry.kind == Kind.DATA:
            assert entry.body in (None, victim.body_of(entry.number))
            assert entry.body or victim.body_of(entry.number)[:64] not in left


def test_killed_again_and_again_at_whatever_moment(store):
    notes = []
    for commits in range(1, 7):
        notes += run_until_killed(store, commits=commits)
    assert_recovers(store, notes)


@pytest.mark.parametrize(
    ("statement", "nth"),
    [
        ("INTO bodies", 9),
        ("INTO logs", 2),
        ("COMMIT", 3),
        ("DELETE FROM bodies", 1),
        ("shrink_memory", 1),
        ("wal_checkpoint", 1),
        ("INTO logs", 5),
    ],
    ids=["in-a-commit", "unsigned", "signed", "in-an-erasure", "before-a-scrub", "in-a-scrub", "in-a-new-log"],
)
def test_killed_at_a_delicate_moment(store, statement, nth):
    assert_recovers(store, run_until_killed(store, statement, str(nth)))
