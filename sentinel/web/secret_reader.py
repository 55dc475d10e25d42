"""Reads much of a store for its secrets, as a child of the viewer. In a thread, that would slow every page.

It has the store keep what is found. If the store cannot be written, it hands the secrets to the viewer instead.
"""

import os
import sys
from contextlib import suppress

import msgspec

from sentinel.api.queries import read
from sentinel.api.requests import KeepSecrets, Unread
from sentinel.api.server import MAX_REQUEST
from sentinel.investigate.records import Said
from sentinel.model.errors import SentinelError
from sentinel.redaction.redactor import Redactor
from sentinel.system.children import end_with_parent, read_job


def main() -> None:
    store, reached = read_job()
    end_with_parent()
    # Niceness alone leaves this core looking busy, so that the server and the browser would share the others.
    with suppress(AttributeError, OSError):  # only Linux has that
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    with suppress(SentinelError):  # the pages say what is wrong
        while any(list(read(store, KeepSecrets()))):
            pass
        redactor = Redactor()
        for row in read(store, Unread(None, dict(reached))):
            redactor.remember(row.secrets)
            redactor.learn(row.texts)
            reached |= row.reached
        # Each later request carries the offsets, and a daemon limits a request's size.
        if not store.private or len(msgspec.msgpack.encode(reached)) < MAX_REQUEST // 2:
            sys.stdout.buffer.write(msgspec.msgpack.encode(Said(secrets=redactor.learned, reached=reached)))


if __name__ == "__main__":
    main()
