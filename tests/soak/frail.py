"""Runs `sentinel`. On SIGUSR1, the threads that the file `doomed` names raise an error at their next step."""

import ctypes
import signal
import sys
import threading
from pathlib import Path

from sentinel.cli.main import main
from sentinel.daemon import sensor_link, worker_link


def doom(*_):
    if not Path("doomed").exists():
        return
    name = Path("doomed").read_text()
    threads = [thread for thread in threading.enumerate() if name in (thread.name, type(thread).__name__)]
    for thread in threads:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(MemoryError))
    if threads:
        Path("doomed").unlink()


if __name__ == "__main__":
    worker_link._STUCK_SECONDS = sensor_link._STUCK_SECONDS = 3
    signal.signal(signal.SIGUSR1, doom)
    sys.argv = sys.argv[1:]
    main()
