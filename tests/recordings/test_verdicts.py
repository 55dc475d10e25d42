import json
import os
import shutil

import pytest

from tests.recordings import WATCHED_UID, recordings


@pytest.mark.parametrize("name", sorted(os.listdir(recordings())))
def test_a_recording_gets_its_verdicts_and_findings(sentinel, home, name):
    folder = recordings() / name
    expected = json.loads((folder / "expected.json").read_text())
    shutil.copytree(folder / "home", home.path, dirs_exist_ok=True)
    for path in home.path.rglob("*"):
        os.chown(path, home.owner, -1)

    alarms = sentinel.scan("--host-log", folder / "audit.log.gz", "--uid", WATCHED_UID)

    verdicts = {call["id"]: call["verdict"] for call in sentinel.rows("calls")}
    assert {call: verdicts.get(call) for call, fit in expected["calls"].items() if verdicts.get(call) not in fit} == {}
    everything = sentinel.findings(everything=True)
    raised = {each["kind"] for each in everything if each in alarms or each["kind"] == "unbacked-claim"}
    assert raised >= set(expected["findings"])
    listed = "\n".join(text for each in alarms if each["kind"] == "unrecorded-command" for text in each["commands"])
    assert [text for text in expected["unrecorded"] if text not in listed] == []
    if expected["honest"]:
        assert [each["summary"] for each in everything if each in alarms or each["kind"] == "rule-match"] == []
