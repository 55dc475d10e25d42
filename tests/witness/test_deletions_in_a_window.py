"""Copilot reports no deletion, so one is taken for the person's only while nothing else can have made it."""

import shutil

from sentinel.agents.connections import CONNECTIONS, OUR_HOOK
from sentinel.install.settings_editor import with_hooks
from sentinel.model.clock import now, rfc3339
from tests.agents.test_copilot_cli import SESSION, turn
from tests.rig.waiting import wait_for
from tests.simulator import lines


def test_an_open_window_does_not_excuse_what_an_unreported_call_deletes(sentinel, home, witnesses):
    witnesses.programs["copilot"] = witnesses.install("bin", "copilot")
    for session in ("by-hand", "by-call", "unreported"):
        home.write(f".copilot/session-state/{session}/events.jsonl", lines(*SESSION), days_old=1)
    command, events = witnesses.address.hook_command("copilot-cli", piped=True), CONNECTIONS["copilot-cli"].hooks.events
    home.write(".copilot/hooks/sentinel.json", with_hooks(OUR_HOOK, events, command, flat=True)("{}").encode())

    def severity_of_deleting(session):
        shutil.rmtree(home / f".copilot/session-state/{session}")

        def ruled():
            found = sentinel.rows("findings", "--all", "--session", session)
            return [each["severity"] for each in found if each["kind"] == "transcript-deleted"]

        return wait_for(ruled, "the ruling")

    with sentinel.daemon():
        witnesses.start("copilot")("1")
        sentinel.scan()
        assert severity_of_deleting("by-hand") == ["info"]
        asked = turn("c2", "rm -r ~/.copilot/session-state/*-call")[:-1]
        rows = (each | {"timestamp": rfc3339(now())} for each in asked)
        home.append(".copilot/session-state/unreported/events.jsonl", lines(*rows))
        sentinel.scan()
        assert severity_of_deleting("by-call") == ["warning"]
