"""A daemon and its first worker, forked from a process that has imported both: a start costs 30 ms, not a second."""

import os
import select
import signal
import sys
import traceback

import sentinel.cli.run
import sentinel.daemon.loop
import sentinel.daemon.worker_rounds  # noqa: F401 (imported for the forks)
from sentinel.cli.main import main
from sentinel.daemon import worker
from sentinel.system.children import Children


def fork_daemon(sentinel):
    """Returns its pid, which is also that of its process group. The caller must have no threads and no open store."""
    arguments = sentinel.command("run", "--home", sentinel.home.path)
    if pid := _fork(lambda: _daemon(sentinel, arguments)):
        os.setpgid(pid, pid)
    return pid


def _daemon(sentinel, arguments):
    os.setpgid(0, 0)
    log = os.open(sentinel.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.environ.clear()
    os.environ.update(sentinel.env)
    os.chdir(sentinel.scratch)
    ready, start = {"sentinel.daemon.worker": _Worker(sentinel.store)}, Children.start
    Children.start = lambda self, module, *given, **named: (
        ready.pop(module, None) or start(self, module, *given, **named)
    )
    sys.argv = arguments
    main()


class _Worker:
    """As much of a Child as the daemon uses."""

    def __init__(self, store):
        (asked, asking), (hearing, answering) = os.pipe(), os.pipe()

        def work():
            os.dup2(asked, 0)
            os.dup2(answering, 1)
            for descriptor in (asked, asking, hearing, answering):
                os.close(descriptor)
            select.select([0], [], [])  # a real one is started for the first question
            sys.argv = ["worker", str(store)]
            worker.main()

        self.pid = _fork(work)
        os.close(asked)
        os.close(answering)
        self.stdin, self.stdout = os.fdopen(asking, "wb"), os.fdopen(hearing, "rb")

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)

    def idle_seconds(self, _task):
        return 0

    def end(self, _grace):
        self.kill()
        os.waitpid(self.pid, 0)


def _fork(job):
    sys.stdout.flush()
    if pid := os.fork():
        return pid
    try:
        job()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
