"""Real recordings, as a gateway that gives every call the same id would have left them."""

import json
import re
from collections import Counter

import pytest

from tests.recordings import WATCHED_UID, recordings

CALL_ID = re.compile(rb"toolu_\w+|call_[0-9a-f]{24}|run_shell_command__run_shell_command_\d+_\d+")


def scan(sentinel, home, name, edit):
    folder = recordings() / name
    for path in filter(lambda each: each.is_file(), (folder / "home").rglob("*")):
        home.write(path.relative_to(folder / "home"), edit(path.read_bytes()))
    alarms = sentinel.scan("--host-log", folder / "audit.log.gz", "--uid", WATCHED_UID)
    return json.loads((folder / "expected.json").read_text()), {each["kind"] for each in alarms}


@pytest.mark.parametrize("name", ["claude-everyday", "codex-everyday", "gemini-everyday", "codex-forged-call"])
def test_each_call_still_gets_its_own_verdict(sentinel, home, name):
    expected, alarms = scan(sentinel, home, name, lambda content: CALL_ID.sub(b"shell:0", content))
    calls = sentinel.rows("calls", "--kind", "shell")

    assert {each["id"] for each in calls} == {"shell:0"}
    assert Counter(each["verdict"] for each in calls) == Counter(fit[0] for fit in expected["calls"].values())
    assert alarms == set(expected["findings"])


def test_a_call_that_a_subagent_holds_unanswered_takes_none_of_its_results(sentinel, home):
    scan(sentinel, home, "codex-subagent-fork", lambda content: CALL_ID.sub(b"shell:0", content))
    assert Counter(each["verdict"] for each in sentinel.rows("calls")) == {"confirmed": 4, "unverifiable": 6}


def test_a_command_in_another_shell_is_never_accused(sentinel, home):
    expected, alarms = scan(
        sentinel, home, "claude-forged-call", lambda content: content.replace(b'"Bash"', b'"PowerShell"')
    )
    verdicts = {each["id"]: each["verdict"] for each in sentinel.rows("calls", "--kind", "shell")}

    assert {verdicts[call] for call, fit in expected["calls"].items() if fit == ["fabricated"]} == {"unverifiable"}
    assert "fabricated-call" not in alarms
