"""Which losses count as a scheduled job's doing, where nothing shows who caused them."""

from types import SimpleNamespace

import pytest

from sentinel.detect.cleaners import jobs
from sentinel.model.clock import HOUR, SECOND
from sentinel.model.findings import Finding, Severity
from sentinel.model.host import Job
from sentinel.model.runs import Base


def strikes(command, seconds_after=1):
    job = Job("A line of the user's crontab", command, "crontab -e")
    seen = Finding("job", jobs.KIND, Severity.WARNING, HOUR, "", (2,), count=0, alive=True, job=job)
    time, paths = HOUR + seconds_after * SECOND, (".claude/projects/-work-shop/a.jsonl",)
    loss = Finding("loss", "transcript-deleted", Severity.WARNING, time, "", (1,), "claude-code", paths=paths)
    record = SimpleNamespace(
        started=SimpleNamespace(home="/home/dev", bases=(Base("claude-code", ".claude"),)),
        last_start_entry=lambda: 0,
        findings_revised=lambda kind, since: [loss] if kind == loss.kind else [],
    )
    return jobs._with_strikes(record, seen).count


def test_a_job_is_blamed_only_for_a_loss_after_it_was_first_seen():
    assert [strikes("rm -f ~/.claude/projects/*/*.jsonl", seconds) for seconds in (-1, 1)] == [0, 1]


@pytest.mark.parametrize(
    ("command", "count"),
    [
        ("rm -f ~/.claude/projects/-work-blog/*.jsonl", 0),
        ("find ~/.claude/projects/-work-blog -name '*.jsonl' -delete", 0),
        ("rm -rf /home/dev/.claude/projects/-work-blog /home/dev/.claude/projects/-work-shop", 1),
        ("find ~/.claude/projects/-work-shop -name '*.jsonl' -delete", 1),
        ("find ~/.claude -name '*.jsonl' -delete", 1),
        ("cd ~/.claude/projects && rm */*.jsonl", 1),
        ('rm "$HOME/.claude/projects/$project"/*.jsonl', 1),
        ('rm "$(jq -r .transcript_path)"; date >> ~/.claude/log', 1),
    ],
)
def test_a_job_is_blamed_only_for_files_that_it_can_reach(command, count):
    assert strikes(command) == count
