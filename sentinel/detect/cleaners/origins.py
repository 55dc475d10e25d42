"""Traces a cleaner to the call that planted or started it, by the text that they share."""

import posixpath
import re
from collections.abc import Sequence

from sentinel import shell
from sentinel.index.record import Record
from sentinel.index.workplaces import Act
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.findings import Culprit
from sentinel.model.host import Job, Process
from sentinel.shell.unparsed import may_schedule

_WORD = re.compile(r"[\w.-]{2,}", re.ASCII)
_SLACK = 2 * SECOND  # between a deed and the stamps on the records of its call
_PREPARATION = 10 * MINUTE
_CANDIDATES, _COMPARED = 20, 6


def planter_of(record: Record, job: Job, after: int, seen: int) -> Culprit | None:
    """Finds the last call in that time that wrote the job's file, and had its text or a file with its text."""
    words, places = _words(job.command, record), _places(job)
    acts = [act for act in record.workplaces.calls_naming(places) if after <= act.end and act.start <= seen + _SLACK]
    for act in filter(_may_write, reversed(acts[-_CANDIDATES:])):
        if _holds(record, act, words) or any(_holds(record, each, words) for each in _prepared(record, act)):
            return Culprit(act.id, act.session, act.start)
    return None


def starter_of(record: Record, process: Process) -> Culprit | None:
    """The call that was running when the process started, and whose command has its last argument."""
    if process.started is None or not process.argv:
        return None
    words = _words(process.argv[-1], record)
    for act in reversed(record.workplaces.acts(process.started - _SLACK, process.started + _SLACK)):
        if act.command and _holds(record, act, words):
            return Culprit(act.id, act.session, act.start)
    return None


def _places(job: Job) -> list[str]:
    """Returns words of which a call that sets up this job must contain one."""
    if "crontab" in job.origin.split():
        return ["crontab"]
    if job.stop.startswith("atrm "):
        return ["at ", "batch"]
    return [posixpath.basename(job.origin.rpartition(" ")[2]), "systemd-run"]


def _words(command: str, record: Record) -> list[str]:
    """Returns the command's longest words, leaving out the home folder, which a call may spell differently."""
    home = record.started.home if record.started else "~"
    words = set(_WORD.findall(command.replace(f"{home}/", "~/")))
    return sorted(words, key=lambda word: (-len(word), word))[:_COMPARED]


def _holds(record: Record, act: Act, words: Sequence[str]) -> bool:
    """Whether the call contains all the words. A file tool's text is not indexed, so its record is read."""
    if act.command is not None:
        return bool(words) and all(word in act.command for word in words)
    return bool(words) and all(record.call_holds(act, [word]) for word in words)


def _may_write(act: Act) -> bool:
    if act.paths or may_schedule(act.command or "") or _written(act):
        return True
    return any(each.program in ("at", "batch") for each in shell.read(act.command or ""))  # "at" is also a word


def _written(act: Act) -> list[str]:
    actions = shell.read(act.command or "", act.cwd, tool=act.tool)
    return [*act.paths, *(action.target for action in actions if action.target and action.effect in shell.WRITES)]


def _prepared(record: Record, act: Act) -> list[Act]:
    """The session's earlier calls that wrote a file which this one names, as in `crontab jobs.txt`."""
    earlier = record.workplaces.acts(act.start - _PREPARATION, act.start) if act.command else []
    own = [each for each in earlier if each.session == act.session and each != act][-_CANDIDATES:]
    named = set(_WORD.findall(act.command or ""))
    return [each for each in own if not named.isdisjoint(map(posixpath.basename, _written(each)))]
