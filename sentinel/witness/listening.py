"""The listening sockets: inherited from the service manager, or else bound here, and each served by a thread."""

import ctypes
import errno
import math
import os
import selectors
import socket
import threading
import time
from contextlib import ExitStack, suppress

from sentinel.model import clock
from sentinel.model.witness import Channel
from sentinel.system.platform import HERE
from sentinel.witness.address import HOOK_SOCKET, OTLP_SOCKET, Address
from sentinel.witness.intake import Intake

_FIRST_INHERITED = 3  # sd_listen_fds(3)
_BACKLOG = HERE.listen_backlog
_AT_ONCE = 64
_SHORTAGE_SECONDS, _STUCK_SECONDS, _CLOSING_SECONDS = 0.1, 20, 0.2


class Receiver:
    """Serves one listening socket on its own thread, which sleeps with no timer while it is idle."""

    channel: Channel

    def __init__(self, listener: socket.socket, intake: Intake) -> None:
        self._listener, self._intake = listener, intake
        self._selector = selectors.DefaultSelector()
        self._closing, self._closed = socket.socketpair()
        self._unbroken, self._busy_since = 0, 0  # the connections since the queue was last empty, and when that was
        self._working_since = math.inf
        listener.setblocking(False)
        self._selector.register(listener, selectors.EVENT_READ, self._accept)
        self._selector.register(self._closed, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._serve, name=self.channel, daemon=True)

    def start(self) -> None:
        self._thread.start()

    @property
    def alive(self) -> bool:
        """Whether the thread is running and is not stuck, as it may be on a descriptor that never closes."""
        return self._thread.is_alive() and time.monotonic() - self._working_since < _STUCK_SECONDS

    def close(self) -> None:
        """Stops the thread. Queued connections stay with the other copies of the listening socket."""
        self._closing.close()
        self._thread.join(_CLOSING_SECONDS)

    def _welcome(self, connections: list[socket.socket]) -> None:
        raise NotImplementedError

    def _expire(self) -> float | None:
        """Ends what has taken too long, and says how soon to call it again."""
        return None

    def _serve(self) -> None:
        with self._listener, self._closed, self._selector:
            while True:
                for key, _ in self._selector.select(self._expire()):
                    if key.data is None:
                        return
                    self._working_since = time.monotonic()
                    key.data()
                    self._working_since = math.inf

    def _accept(self) -> None:
        connections: list[socket.socket] = []
        self._busy_since = self._busy_since if self._unbroken else clock.now()
        try:
            while len(connections) < _AT_ONCE:
                connections.append(self._listener.accept()[0])
                connections[-1].setblocking(True)  # on macOS it inherits the listener's mode
                self._unbroken += 1
                if self._unbroken % (_BACKLOG // 2) == 0:  # the queue may have been full, and turned an agent away
                    self._intake.lose(self.channel, "flood", since=self._intake.stalled_since() or self._busy_since)
        except BlockingIOError:
            self._unbroken = 0
        except OSError:
            time.sleep(_SHORTAGE_SECONDS)  # of descriptors or memory: the connection stays in the queue
        self._welcome(connections)


def inherited() -> dict[Channel, socket.socket]:
    """Takes the sockets that the service manager passed in. Call it once, before any child is started."""
    count = os.environ.pop("LISTEN_FDS", "0") if os.environ.pop("LISTEN_PID", "") == str(os.getpid()) else "0"
    from_systemd = range(_FIRST_INHERITED, _FIRST_INHERITED + int(count))
    numbers = _from_launchd() if HERE.services == "launchd" else from_systemd
    found: dict[Channel, socket.socket] = {}
    for listener in (socket.socket(fileno=number) for number in numbers):
        listener.set_inheritable(False)
        found["hook" if listener.family == socket.AF_UNIX else "otlp"] = listener
    return found


def _from_launchd() -> list[int]:
    numbers: list[int] = []
    for name in (HOOK_SOCKET, OTLP_SOCKET):
        found, count = ctypes.POINTER(ctypes.c_int)(), ctypes.c_size_t()
        if not ctypes.CDLL(None).launch_activate_socket(name.encode(), ctypes.byref(found), ctypes.byref(count)):
            numbers += found[: count.value]
    return numbers


def bind_port(address: Address) -> socket.socket:
    return socket.create_server(("127.0.0.1", address.port), backlog=_BACKLOG)


def bind_socket(address: Address, owner: int) -> socket.socket:
    """Binds the hooks' socket. Its folder is checked and used by descriptor, since the daemon may be root."""
    with ExitStack() as cleanup, ExitStack() as on_failure:
        folder, name = os.open(address.socket.parent, os.O_RDONLY | os.O_DIRECTORY), address.socket.name
        cleanup.callback(os.close, folder)
        if os.fstat(folder).st_uid != (os.geteuid() if address.lookup else owner):
            raise PermissionError(errno.EACCES, "its folder belongs to another account")
        path = f"/proc/self/fd/{folder}/{name}" if HERE.has_proc else str(address.socket)
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if probe.connect_ex(path) in (0, errno.EAGAIN):
                raise OSError(errno.EADDRINUSE, "another process listens there")
        with suppress(FileNotFoundError):  # no daemon has left one behind
            os.unlink(name, dir_fd=folder)
        listener = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(path)
        if os.geteuid() != owner:
            os.chown(name, owner, -1, dir_fd=folder, follow_symlinks=False)
        listener.listen(_BACKLOG)
        on_failure.pop_all()
        return listener
