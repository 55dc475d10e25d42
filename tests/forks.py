"""Processes that are forked from a server which has loaded Sentinel once, since loading is most of a command's time.

The test's process cannot fork them itself, since it has threads and open stores.
"""

import atexit
import gc
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path

import sentinel
from sentinel.system.platform import HERE

_READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "TZ")  # by the loader or the interpreter, and so not by a fork
_SERVERS_OWN = {"LANG": "C.UTF-8"}
_in_use = threading.Lock()
_started_afresh = set()
_exit_status = []


def run(argv, *, env, cwd=".", timeout):
    """Runs a `sentinel` command with no input, and captures its output as `subprocess.run` does.

    Each command's first run is no fork, and shows that the command loads all that it needs.
    """
    argv, env = [*map(str, argv)], {name: str(value) for name, value in env.items()}
    name = " ".join(argv[1 : 3 if argv[1] == "memory" else 2])
    at_start = {key: value for key, value in env.items() if key.startswith(_READ_AT_START)}
    is_usual = Path(argv[0]) == Path(sys.executable).with_name("sentinel") and at_start == _SERVERS_OWN
    with server(is_usual and name in _started_afresh) as forking:
        if forking:
            return _run_forked(forking, argv, env, cwd, timeout)
    if is_usual:
        _started_afresh.add(name)
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    return subprocess.run(argv, env=env, cwd=cwd, timeout=timeout, **options)


def _run_forked(forking, argv, env, cwd, timeout):
    (out, to_out), (err, to_err) = os.pipe(), os.pipe()
    with open(out) as stdout, open(err) as stderr, ThreadPoolExecutor(2) as pool:
        fork = Fork(forking, "command", argv, env, cwd, [os.open(os.devnull, os.O_RDONLY), to_out, to_err])
        try:
            texts = list(pool.map(lambda stream: stream.read(), (stdout, stderr), timeout=timeout))
        except BaseException:
            fork.kill()
            raise
        finally:
            status = fork.wait()
    return subprocess.CompletedProcess(argv, status, *texts)


@contextmanager
def server(wanted):
    """Yields the server, which has one fork at a time, or None if the caller has to start a process afresh."""
    if not (wanted and HERE.forks_safely and os.geteuid() == os.getuid() and _in_use.acquire(blocking=False)):
        yield None
        return
    try:
        yield _started_server()[0]
    finally:
        _in_use.release()


class Fork:
    """A command or a scan's worker. Its pid is not given out again before `wait`."""

    def __init__(self, forking, role, argv, env, cwd, descriptors):
        """The three descriptors become its standard ones, and are closed here."""
        order = json.dumps([role, argv, env, os.path.abspath(cwd)])
        socket.send_fds(forking, [order.encode()], descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        self._server, self.pid = forking, int(forking.recv(32))

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)

    def wait(self):
        self._server.send(b"wait")
        return int(self._server.recv(32))


@cache
def _started_server():
    """It ends with this process, whose end of the socket is then closed."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        options = {"stdin": theirs, "stdout": subprocess.DEVNULL, "cwd": Path(__file__).parents[1], "env": _SERVERS_OWN}
        return ours, subprocess.Popen([sys.executable, "-m", __name__], **options)


def _load():
    gc.disable()
    for module in pkgutil.walk_packages(sentinel.__path__, "sentinel."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    for library in ("boto3", "rich.console"):  # which Sentinel loads only when it needs them
        import_module(library)
    import_module("sentinel.redaction.token_scanner")._scanner()
    del sys.path[0]  # the repository, which a command does not have on its path
    gc.freeze()
    gc.enable()


def _serve(tests):
    while (message := socket.recv_fds(tests, 1 << 20, 3))[0]:
        order, descriptors = json.loads(message[0]), message[1]
        if not (pid := os.fork()):
            tests.detach()
            _become(*order, descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ConnectionError):  # the tests have ended
            tests.send(b"%d" % pid)
            tests.recv(32)
            tests.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _become(role, argv, env, cwd, descriptors):
    """Never returns."""
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    time.tzset()
    if role == "worker":
        import_module("sentinel.daemon.forked_worker")._work(Path(argv[0]))
    for number, name in enumerate(("stdin", "stdout", "stderr")):  # the server's remember what they were opened on
        old = getattr(sys, name)
        new = open(number, old.mode, 1 if old.line_buffering else -1, "utf-8", old.errors, closefd=False)  # noqa: SIM115
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    sys.argv = argv
    try:
        import_module("sentinel.cli.main").main()
    except SystemExit as ending:
        _exit_status.append(ending.code)
        raise


def _leave():
    """The last step of a command's exit. To free the modules after it would copy every page of the server's."""
    if _exit_status:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(*_exit_status)


if __name__ == "__main__":
    atexit.register(_leave)
    _load()
    _serve(socket.socket(fileno=0))
