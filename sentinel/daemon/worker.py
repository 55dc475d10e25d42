"""The process that parses and judges. It reads the ledger and writes the index; what it concludes, it hands back.

Everything that it parses was written by the agent. If that kills it or slows it, sealing goes on.
"""

import gc
import os
import select
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the daemon ends it, once it has no more to ask
        signal.signal(number, signal.SIG_IGN)
    os.nice(5)
    with suppress(AttributeError, OSError):  # not Linux, or not allowed
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))  # so that on waking it never displaces the sealer
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    gc.disable()
    from sentinel.daemon import worker_rounds  # only now, since it takes a while, and longer with the collector on

    gc.freeze()
    gc.set_threshold(50_000)  # a round makes millions of short-lived objects, and few cycles
    gc.enable()
    worker_rounds.serve(Path(sys.argv[1]))


def _end_with(parent: int) -> None:
    """Exits as soon as the parent dies, since a round can hold the index's lock for minutes."""
    hangup = select.poll()
    hangup.register(sys.stdin, select.POLLHUP)
    hangup.poll()
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(0)


if __name__ == "__main__":
    main()
