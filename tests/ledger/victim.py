"""Writes to the store in its first argument until it is killed, printing each checkpoint once it is durable.

Given a word and a count as well, it kills itself just before the SQL statement that holds the word for that time.
"""

import json
import os
import random
import signal
import sys
from itertools import count
from pathlib import Path

from sentinel.ledger.writer import Writer
from sentinel.model.entries import Draft, Kind


def body_of(number):
    return random.Random(number).randbytes(3000)


def main(store, fatal=None, nth=None):
    writer, seen = Writer.open(Path(store)), count(1)

    def trace(statement):
        if fatal in statement and next(seen) == int(nth):
            os.kill(os.getpid(), signal.SIGKILL)

    if fatal:
        writer.reader.db.set_trace_callback(trace)
    for turn in count(1):
        if turn % 4 == 0:
            writer.erase([writer.size - 2], "asked")
        elif turn % 5 == 0:
            writer.start_log("asked")
        else:
            writer.append([Draft(Kind.DATA, body_of(writer.size + place)) for place in range(6)])
        print(json.dumps(writer.reader.logs()[-1].checkpoint), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
