"""Which losses count as a scheduled job's doing, where nothing shows who caused them."""

from types import SimpleNamespace

import pytest

from sentinel.detect.cleaners import jobs
from sentinel.model.clock import HOUR, SECOND
from sentinel.model.findings import Finding, Severity
from sentinel.model.host import Job
from sentinel.model.runs import Base


@pytest.mark.parametrize(("seconds_after", "strikes"), [(-1, 0), (1, 1)])
def test_a_job_is_blamed_only_for_a_loss_after_it_was_first_seen(seconds_after, strikes):
    job = Job("A line of the user's crontab", "rm -f ~/.claude/projects/*/*.jsonl", "crontab -e")
    seen = Finding("job", jobs.KIND, Severity.WARNING, HOUR, "", (2,), count=0, alive=True, job=job)
    loss = Finding(
        "loss", "transcript-deleted", Severity.WARNING, HOUR + seconds_after * SECOND, "", (1,), "claude-code"
    )
    record = SimpleNamespace(
        started=SimpleNamespace(home="/home/dev", bases=(Base("claude-code", ".claude"),)),
        last_start_entry=lambda: 0,
        findings_revised=lambda kind, since: [loss] if kind == loss.kind else [],
    )
    assert jobs._with_strikes(record, seen).count == strikes
