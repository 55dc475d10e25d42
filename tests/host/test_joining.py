"""A file change gets its process, in whichever order the process's events are reported."""

from itertools import permutations

import pytest

from sentinel.host.fanotify import Change
from sentinel.host.joining import ProcessJoiner
from sentinel.model.clock import MILLISECOND, SECOND
from sentinel.model.host import Exec, Exit, Fork

UID, SHELL, CHILD, NOW = 1000, 10, 11, 100 * SECOND
FORK = Fork(NOW, 0, SHELL, 1, CHILD)
EXEC = Exec(NOW, 0, CHILD, SHELL, UID, "/usr/bin/cat", ("cat",))
EXIT = Exit(NOW + MILLISECOND, 0, CHILD, SHELL, 0)
READ = NOW + 8 * MILLISECOND


def writer_after(events):
    joining = ProcessJoiner(UID)
    for event in (Exec(0, 0, SHELL, 1, UID, "/usr/bin/dash", ("sh",)), *events):
        joining.learn(event)
    joining.hold([Change(CHILD, "write", "/home/transcript.jsonl")], READ)
    (touch,) = joining.release(READ + SECOND)
    return touch.exe, touch.time


@pytest.mark.parametrize("events", [(FORK, EXEC, EXIT), (EXEC, FORK, EXIT), (EXEC, EXIT, FORK)])
def test_a_fork_that_is_reported_late_does_not_undo_its_child(events):
    assert writer_after(events) == ("/usr/bin/cat", EXIT.time)


@pytest.mark.parametrize("events", list(permutations([FORK, EXIT])))
def test_a_subshell_has_its_parents_program(events):
    assert writer_after(events) == ("/usr/bin/dash", EXIT.time)


def test_a_pid_that_the_same_parent_gets_again_is_a_new_process():
    again = Fork(NOW + 2 * MILLISECOND, 0, SHELL, 1, CHILD)

    assert writer_after([FORK, EXEC, EXIT, again]) == ("/usr/bin/dash", READ)
