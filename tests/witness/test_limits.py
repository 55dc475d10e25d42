"""Who speaks for a session, and what the limits let through."""

from types import SimpleNamespace

import pytest

from sentinel.model.entries import MAX_BODY
from sentinel.model.host import Process
from sentinel.model.witness import CUT, Report, Reporting
from sentinel.witness.intake import Intake, decoded, fitted
from sentinel.witness.speakers import COPY, RIVAL, Sender, Speakers


def sender(pid, program="/opt/agent", changed=0, outer=None):
    above = (outer.process.pid,) if outer else ()
    return Sender("agent", Process(pid, ("agent",), started=pid), program, changed, above, outer)


@pytest.mark.parametrize(
    ("lives", "second", "doubt"),
    [
        (True, sender(10), ""),
        (True, sender(20), RIVAL),
        (True, sender(5), ""),  # an imitation that spoke first does not keep the session
        (False, sender(20), ""),
        (False, sender(20, changed=15), ""),  # an upgrade
        (False, sender(20, "/tmp/agent", changed=15), COPY),
        (False, sender(20, "/usr/bin/agent", changed=1), ""),
        (False, sender(20, outer=sender(15)), "an agent started the sender, and a person had started the session"),
    ],
)
def test_a_second_process_for_a_session(lives, second, doubt):
    speakers = Speakers(lambda _: lives)
    speakers.note(sender(10), "session", leaves=False)
    assert speakers.doubt(second, "session") == doubt


def test_a_nested_flood_loses_only_its_own_reports_and_that_is_recorded():
    intake = Intake(SimpleNamespace(lives=lambda _: True), {"agent": Reporting()}, lambda: None)
    real, large = sender(10), {"text": "x" * 1_000_000}
    for number in range(80):
        intake.accept(sender(20 + number % 4, outer=real), "hook", f"own {number}", large)
    intake.accept(real, "hook", "real", large)
    sessions, lost = [], []
    while intake.waiting:
        reports, tallies = intake.take()
        sessions += (each.report.session for each in reports)
        lost += tallies
    assert sessions[-1] == "real"
    assert {(each.why, each.sender.pid) for each in lost} == {("rate", pid) for pid in range(20, 24)}
    assert len(sessions) + sum(each.count for each in lost) == 81


@pytest.mark.parametrize("text", ["\0" * 900_000, "é\n" * 900_000])
def test_a_large_report_keeps_its_short_texts_and_both_ends_of_the_long(text):
    payload = {"input": "ls", "outputs": [f"first{text}last"] * 3}
    report, body = fitted(Report(0, "agent", "hook", "session", Process(1, ()), payload))
    assert len(body) <= MAX_BODY and report.cut and report.payload["input"] == "ls"
    assert all(each.startswith("first") and each.endswith("last") and CUT in each for each in report.payload["outputs"])


@pytest.mark.parametrize("data", [b"[]", b"{} {}", b'{"a": 1}}', b'{"a":' * 100_000, b"\xff"])
def test_only_one_whole_object_is_a_payload(data):
    assert decoded(data) is None
