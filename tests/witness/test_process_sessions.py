"""Hooks that read a pipe, from an agent that gives each tool a process session of its own, and from an editor."""

from sentinel.model.witness import Refused
from tests.rig.waiting import wait_for


def test_only_what_shares_copilots_session_reports_for_it_and_its_subagents(sentinel, witnesses):
    witnesses.programs |= {name: witnesses.install("bin", name) for name in ("copilot", "cursor")}

    def hook(agent, payload, before=""):
        return f"hook({before + witnesses.address.hook_command(agent, piped=True)!r}, {payload!r}, True)"

    with sentinel.daemon():
        copilot, cursor = witnesses.start("copilot"), witnesses.start("cursor")
        copilot(hook("copilot-cli", {"sessionId": "main", "text": "by a tool"}, "setsid -w "))
        for session, parent in (("child", "main"), ("grandchild", "child")):
            copilot(hook("copilot-cli", {"sessionId": session, "parentAgentId": parent, "text": session}))
        cursor(witnesses.hook("chat", "by the hooks of another agent"))
        cursor(hook("cursor", {"conversation_id": "chat", "text": "by the editor"}))
        witnesses.wait_for("by the editor")
        (refused,) = wait_for(lambda: witnesses.records(Refused), "the refusal")
    assert witnesses.texts() == {"child": True, "grandchild": True, "by the editor": False}
    assert [each.session for each in witnesses.records()] == ["main", "main", "chat"]
    assert "not a hook" in refused.why
