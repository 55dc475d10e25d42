"""The process that parses and judges. It reads the ledger and writes the index; what it concludes, it hands back.

Everything that it parses was written by the agent. If that kills it or slows it, sealing goes on.
"""

import os
import signal
import stat
import sys
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from sentinel.detect.judge import judge
from sentinel.detect.round import Round
from sentinel.detect.rules.watch import RuleWatch
from sentinel.index import database
from sentinel.index.builder import Builder
from sentinel.index.record import Record
from sentinel.ledger.reader import Reader
from sentinel.model.errors import Tampered, describe
from sentinel.model.runs import Started
from sentinel.model.text import path_of
from sentinel.service import wire
from sentinel.service.judging import Answer, Ask
from sentinel.service.memory.judging import detectors

_MAX_SETTING = 1 << 20


def serve(store: Path) -> None:
    with (
        database.locked(store, wait=True),
        closing(Reader.open(store)) as ledger,
        closing(database.writable(store, ledger)) as db,
    ):
        builder, rules, memory = Builder(db, ledger), RuleWatch(), detectors(ledger)
        while True:
            ask: Ask = wire.receive(sys.stdin.buffer, Ask)
            builder.catch_up(ask.horizon.size)
            if ask.since is None:
                _reply(Answer())
                continue
            record = Record(db, ledger)
            round = Round(record, ask.since, ask.horizon, partial(_read_setting, record.started))
            judge(round, rules, *memory)
            _reply(Answer(round.drafts, round.resume, round.due, next(iter(round.failures), None)))


def _reply(answer: Answer) -> None:
    wire.send(sys.stdout.buffer, answer)
    sys.stdout.buffer.flush()


def _read_setting(started: Started | None, base: str, name: str) -> bytes | None:
    if started is None:
        return None
    path = os.path.join(path_of(started.home), path_of(base), name)
    with suppress(OSError):  # no such file: the agent then uses its defaults
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
                status = os.fstat(file.fileno())
                if stat.S_ISREG(status.st_mode) and status.st_uid == started.owner:
                    return file.read(_MAX_SETTING)
    return None


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the daemon ends it, once it has no more to ask
        signal.signal(number, signal.SIG_IGN)
    os.nice(5)
    try:
        serve(Path(sys.argv[1]))
    except (wire.Garbled, BrokenPipeError):
        os._exit(0)  # the daemon has gone, and nobody is left to flush a reply to
    except Exception as error:
        with suppress(BrokenPipeError):
            _reply(Answer(failure=describe(error), fatal=True, tampered=isinstance(error, Tampered)))


if __name__ == "__main__":
    main()
