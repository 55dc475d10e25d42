"""What the real agents reported agrees with what they recorded, and no longer once that is changed."""

import time
from collections import Counter
from contextlib import closing

from sentinel.ledger.writer import Writer
from sentinel.model.entries import Kind, draft
from sentinel.model.witness import Listening, stream_of
from tests.recordings.witnessed import replayed


def test_honest_sessions_are_witnessed_until_an_output_is_changed(sentinel, home):
    sentinel.scan()
    recordings = dict(replayed(ending := time.time() - 60))
    reports = [report for each in recordings.values() for report in each["reports"]]
    with closing(Writer.open(sentinel.store)) as writer:
        writer.append([draft(Kind.WITNESS, Listening(int((ending - 600) * 1e6), ("hook", "otlp")))])
        writer.append([draft(Kind.WITNESS, report, stream_of(report["session"])) for report in reports])
        writer.flush()
    files = {name: text for each in recordings.values() for name, text in each["files"].items()}
    for name, text in files.items():
        home.write(name, text.encode())

    assert sentinel.scan() == []
    expected = sum((Counter(each["verdicts"]) for each in recordings.values()), Counter())
    assert Counter(call["verdict"] for call in sentinel.rows("calls")) == expected

    for name, text in files.items():
        home.write(name, text.replace("2 calc.py", "9 calc.py").encode())
    accused = {finding["agent"] for finding in sentinel.scan() if finding["kind"] == "misreported-call"}
    assert accused == {"claude-code", "codex", "gemini-cli"}
