"""The losses that are reported before their full wait is over, since nothing that it waits for could change them.

    The wait is for                         So a loss is clear only if
    the second step of a move               half a second is sealed, in which its session got no new file
    the rest of a rewrite in place          its last record is there, or whoever cut the file has closed it
    the agent's own account of it           it looks like none of its housekeeping, and no such report can follow
    the host's events, which lag            there is no host evidence, or that names who did it

A move to another file system and a compression make the new file before they delete the old, and so need no wait.
"""

from collections.abc import Sequence

from sentinel.agents.base import Role
from sentinel.detect.tampering.loss_findings import Weighed
from sentinel.index.notices import Notice
from sentinel.index.round import Round
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.findings import Severity

_PAUSE = SECOND // 2
_MOST = 100  # losses, since those that are not clear are weighed again
_LARGEST = 16 << 20  # bytes. A larger file may go to a child process, whose answer would be taken as the final one


def are_worth_weighing(round: Round, lost: Sequence[Notice]) -> bool:
    if not lost or len(lost) > _MOST or round.horizon.half_read:
        return False
    if round.horizon.time < (due := lost[-1].time + _PAUSE):
        round.wait(due)
        return False
    sizes = (round.record.file(each.file).history.sealed for each in lost if each.file)
    return (round.horizon.complete or round.horizon.sealed_until >= due) and all(size <= _LARGEST for size in sizes)


def ready_to_report(round: Round, weighed: Sequence[Weighed]) -> list[Weighed]:
    """Returns the transcript losses and others of the same sessions, or nothing unless all the former are clear."""
    alarms = [each for each in weighed if each.severity is not Severity.INFO]
    transcripts = [each for each in alarms if each.file.place.role is Role.TRANSCRIPT]
    if not all(_is_clear(round, each) for each in transcripts):
        return []
    sessions = {each.file.session for each in transcripts}
    return [each for each in alarms if each.file.session in sessions]


def _is_clear(round: Round, loss: Weighed) -> bool:
    file = loss.file
    if loss.doubt or loss.moved_to or (loss.how == "deleted" and file.agent.reports_deletions):
        return False
    if file.history.present and loss.difference.lacks_last and file.history.stream not in round.horizon.closed:
        return False
    kin = round.record.files_of(file.history.location.agent, file.session) if file.session else []
    if any(each.id > file.id and each.history.present and each.found > loss.notice.time - SECOND for each in kin):
        return False
    if loss.actor:  # an agent's shell is tied to its call a moment later
        return bool(loss.actor.call) or loss.severity is Severity.WARNING
    return not round.record.has_host_evidence(loss.notice.time - MINUTE)
