"""Ties a loss to its call, where that call was still in the index's backlog when the loss was ruled on."""

from msgspec.structs import replace

from sentinel.detect import file_calls
from sentinel.detect.tampering import loss_findings, losses
from sentinel.index.notices import Notice
from sentinel.index.round import Round
from sentinel.index.workplaces import Act
from sentinel.model.clock import SECOND
from sentinel.model.findings import LOSSES, Finding, Severity

_SLACK = 2 * SECOND  # between a change and the records of its call


def tie(round: Round) -> None:
    record = round.record
    for entry, finding in record.findings_since(LOSSES, round.since):
        if finding.culprit or (finding.actor and finding.actor.call) or not (lost := record.losses_in(finding)):
            continue
        start, end = losses.earliest_time(round, lost[0]), lost[-1].time + _SLACK
        if not record.backlog.is_empty() and not round.has_read(None, start, end):
            round.wait(None, entry)
        elif record.parsed_late(lost[0].entry):
            calls = ((each, losses.call_behind(round, record.file(each.file or 0), each)) for each in lost)
            if late := [(each, call) for each, call in calls if call and call.entry not in finding.evidence]:
                if finding.explanation:
                    _weigh_again(round, late)
                else:
                    _name(round, finding, late[-1][1])


def _weigh_again(round: Round, late: list[tuple[Notice, Act]]) -> None:
    """Reports afresh the losses that had passed as housekeeping, apart from their group, which may be just that."""
    raised = (finding for _, finding in round.record.findings_since(LOSSES, late[0][0].entry))
    told = {entry for finding in raised if not finding.explanation for entry in finding.evidence}
    weighed = (losses.weigh(round, notice) for notice, _ in late if notice.entry not in told)
    loss_findings.report(round, [each for each in weighed if each and not each.explanation])


def _name(round: Round, finding: Finding, call: Act) -> None:
    guess = file_calls.named(call)
    if not finding.actor and not (finding.guess or "").startswith("call "):
        finding = replace(finding, guess=guess)
    elif finding.actor and (caller := file_calls.with_call(finding.actor, call)):
        finding = replace(finding, actor=caller, severity=Severity.CRITICAL)
    else:
        return  # it has a call already, or the host saw someone else do it
    summary = f"{finding.summary.removesuffix('.')}. Read later, and aimed at it just then: {guess}."
    round.report(replace(finding, summary=summary, evidence=(*finding.evidence, call.entry)))
