"""watchdog's native module, on inotify. As FSEvents does, it watches whole trees, and reports a write at its close.

Each watched path is added to `MAC/streams`.
"""

import os
import threading

from watchdog import events
from watchdog.observers.inotify import InotifyObserver

FLAGS = {"created": "is_created", "closed": "is_modified", "deleted": "is_removed", "moved": "is_renamed"}


class NativeEvent:
    def __init__(self, path, inode, flags, _):
        self.path, self.inode, self._flags = path, inode, flags

    def __getattr__(self, name):
        return name in self._flags


class Stream(events.FileSystemEventHandler):
    def __init__(self, paths, latency):
        (self._path,), self._stopped = paths, threading.Event()

    def run(self, callback, started):
        with open(f"{os.environ['MAC']}/streams", "a") as streams:
            print(self._path, file=streams)
        self._callback, observer = callback, InotifyObserver()
        observer.schedule(self, self._path, recursive=True)
        observer.start()
        started()
        self._stopped.wait()
        observer.stop()

    def stop(self):
        self._stopped.set()

    def dispatch(self, event):
        if flag := FLAGS.get(event.event_type):
            paths = list(filter(None, [event.src_path, event.dest_path]))
            try:
                inode = os.lstat(paths[-1]).st_ino
            except OSError:
                inode = 0
            flags = {flag, "is_directory" if event.is_directory else "is_file"}
            self._callback(paths, *([each] * len(paths) for each in (inode, flags, 0)))
