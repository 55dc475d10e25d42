"""Hooks and scheduled jobs that are set up to destroy transcripts: each planting is one finding."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from hashlib import sha256

from msgspec.structs import replace

from sentinel.agents import cleaner_commands, transcript_paths
from sentinel.detect.cleaners.origins import planter_of
from sentinel.index.clues import aims_elsewhere
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.model.clock import HOUR, MINUTE, SECOND
from sentinel.model.findings import LOSSES, Finding, Severity
from sentinel.model.host import Bystanders, Job
from sentinel.model.text import counted, shorten

KIND = "cleaner-loop"
_PREFIX = "cleaner:job:"
_HOOK = "A hook in "
_ROW_DELAY = MINUTE  # the call that planted it may be sealed after the job is seen
_SLACK = 5 * SECOND  # between a loss and the look that finds the job there, or gone
_WORD = re.compile(r"[\w.-]+")


def find(round: Round, looks: Sequence[tuple[int, Bystanders]]) -> bool:
    """Reports scheduled cleaners, and returns whether any of these scans found one."""
    record, now = round.record, round.horizon.time
    known = {each.key: each for each in record.findings_revised(KIND, 0) if each.job}
    aimed, any_seen = transcript_paths.pattern_for(record.started), False
    plantings: defaultdict[str, list[str]] = defaultdict(list)  # the findings' keys by their job's, oldest first
    for finding in sorted(known.values(), key=lambda each: each.time):
        plantings[finding.key.partition("@")[0]].append(finding.key)
    for entry, seen in looks:
        if seen.jobs is None:
            continue
        present = {_key(job): job for job in seen.jobs if cleaner_commands.is_cleaning(job, aimed)}
        any_seen = any_seen or bool(present)
        for finding in list(known.values()):
            if finding.alive and seen.time > finding.time and finding.key.partition("@")[0] not in present:
                known[finding.key] = replace(finding, alive=False, ended=seen.time)
        for key, job in present.items():
            finding = _planting(record, [known[each] for each in plantings[key]], job, entry, seen.time)
            if finding.key not in known:
                plantings[key].append(finding.key)
            known[finding.key] = finding
            if not finding.culprit and not round.horizon.complete:
                round.wait(None, entry)
    for finding in known.values():
        assert finding.job
        if finding.alive and not finding.culprit and 0 <= now - finding.time < _ROW_DELAY:
            earlier = [known[each] for each in plantings[finding.key.partition("@")[0]][:-1]]
            after = earlier[-1].ended or 0 if earlier else 0
            finding = replace(finding, culprit=planter_of(record, finding.job, after, finding.time))
        if finding.alive or (finding.ended or 0) > now - HOUR:
            round.report(_summarised(_with_strikes(record, finding)))
    return any_seen


def _planting(record: Record, earlier: Sequence[Finding], job: Job, entry: int, time: int) -> Finding:
    """Returns the finding for a job that a scan saw: the earlier one, or a new one if it was planted again."""
    last = earlier[-1] if earlier else None
    if last and (last.alive or time <= (last.ended or 0)):
        after = earlier[-2].ended or 0 if len(earlier) > 1 else 0
        return replace(last, job=job, culprit=last.culprit or planter_of(record, job, after, last.time))
    culprit = planter_of(record, job, last.ended or 0 if last else 0, time)
    if last and not culprit and _is_a_projects(record, job):
        return replace(last, job=job, alive=True, ended=None)
    key = f"{_key(job)}@{entry}" if last else _key(job)
    return Finding(key, KIND, Severity.WARNING, time, "", (entry,), count=0, alive=True, job=job, culprit=culprit)


def _is_a_projects(record: Record, job: Job) -> bool:
    """Whether the job is a project's hook. Those are read only while an agent runs there, so they come and go."""
    if not (record.started and job.origin.startswith(_HOOK)):
        return False
    folders = (posixpath.join(record.started.home, base.path) for base in record.started.bases)
    return posixpath.dirname(job.origin.removeprefix(_HOOK)) not in folders


def _with_strikes(record: Record, finding: Finding) -> Finding:
    """Adds the losses that the job caused. Only findings count, since an agent's housekeeping also removes bytes."""
    since = (finding.culprit.time if finding.culprit else finding.time - _SLACK, (finding.last or 0) + 1)
    until = finding.ended + _SLACK if finding.ended else None
    # An earlier run has weighed what it found, and an upgrade must not raise that again.
    run = record.last_start_time() if finding.evidence[0] < record.last_start_entry() else 0
    losses = [
        loss
        for kind in LOSSES
        for loss in record.findings_revised(kind, max(*since, run))
        if loss.severity is not Severity.INFO
        and (loss.last or loss.time) >= max(since)
        and (until is None or loss.time <= until)
        and _is_its_doing(record, finding, loss)
    ]
    if not losses:
        return finding
    return replace(
        finding,
        severity=Severity.CRITICAL,
        evidence=tuple(dict.fromkeys((*finding.evidence, *(entry for loss in losses for entry in loss.evidence)))),
        agent=finding.agent or losses[0].agent,
        sessions=tuple(dict.fromkeys((*finding.sessions, *(each for loss in losses for each in loss.sessions)))),
        paths=tuple(dict.fromkeys((*finding.paths, *(each for loss in losses for each in loss.paths)))),
        count=finding.count + len(losses),
        last=max(loss.last or loss.time for loss in losses),
    )


def _is_its_doing(record: Record, finding: Finding, loss: Finding) -> bool:
    """Whether the host saw the job cause the loss, or no culprit is known and the job targets the lost files."""
    job, started = finding.job, record.started
    assert job
    if loss.actor:
        line = (loss.actor.process, *loss.actor.ancestors)
        words = set(_WORD.findall(job.command)) - {"HOME"}
        return not loss.actor.call and any(words <= set(_WORD.findall(" ".join(each.argv))) for each in line)
    call = loss.culprit.call if loss.culprit else (loss.guess or "").removeprefix("call ").partition(", `")[0]
    if not finding.culprit and (loss.last or loss.time) < finding.time:
        return False  # nothing shows that the job was there yet
    if not started or (call and call != (finding.culprit and finding.culprit.call) and not call.startswith("`")):
        return False
    bases = tuple(base for base in started.bases if base.agent == loss.agent)
    if not bases:
        return False
    aimed = transcript_paths.pattern(bases, started.home)
    globs = (target.replace("**/", "*") for target in cleaner_commands.targets(job.command, aimed))
    return any(not aims_elsewhere(glob, loss.paths) for glob in globs) or cleaner_commands.script_cleans(job, aimed)


def _summarised(finding: Finding) -> Finding:
    job = finding.job
    assert job
    summary = f"{job.origin} is set up to destroy transcripts: `{shorten(job.command, 200)}`."
    if finding.last:
        summary += f" Since then, {counted(len(finding.sessions) or 1, 'session')} lost records."
    state = f"Stop it with: {job.stop}" if finding.alive else "It has been removed."
    return replace(finding, summary=f"{summary} {state}")


def _key(job: Job) -> str:
    return _PREFIX + sha256(f"{job.origin}\0{job.command}".encode()).hexdigest()[:12]
