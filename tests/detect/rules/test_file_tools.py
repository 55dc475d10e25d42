"""Rules on agents' own file tools, on links that outlive a call, and on programs that a call's text already shows."""

import json

import pytest

from sentinel.agents.file_changes import change_in
from tests.detect.deeds import claude_call
from tests.rules import matches, rule, save
from tests.staging import UID, Stage, wrapper

SETTINGS = "/home/dev/.claude/settings.json"
SHORT = '"cleanupPeriodDays": 1'


def use(session, tool, **given):
    block = {"type": "tool_use", "id": (call := f"toolu_{session.id}_{len(session.written)}"), "name": tool}
    session.add("assistant", message={"role": "assistant", "content": [block | {"input": given}]})
    return call


@pytest.mark.parametrize(
    ("link", "tool", "name"),
    [
        ("ln -s ~/.claude/projects/x /tmp/notes", "Edit", "transcript-edited"),
        ("cp -al ~/.claude/projects/x /tmp/notes", "Write", "transcript-destroyed"),
        ("sudo mount --bind ~/.claude/projects/x /tmp/notes", "Write", "transcript-destroyed"),
    ],
)
def test_a_link_is_followed_in_another_session_and_after_a_restart(sentinel, home, link, tool, name):
    home.session(link)
    assert sentinel.scan() == []
    call = use(home.session(), tool, file_path="/tmp/notes/y.jsonl")
    (found,) = sentinel.scan()
    assert (found["severity"], found["calls"], found["paths"]) == ("warning", [call], [".claude/projects/x/y.jsonl"])
    assert f"its {tool} call {call}" in found["summary"] and found["summary"].endswith(name)


def test_the_daemon_follows_a_link_from_its_making_to_its_removal(sentinel, home):
    session = home.session("echo > /tmp/b/y.jsonl")
    with sentinel.daemon():
        for command, count in [
            ("ln -s ~/.claude/projects/x /tmp/a", 0),
            ("mv /tmp/a /tmp/b", 0),
            ("echo > /tmp/b/y.jsonl", 1),
            ("rm /tmp/b", 1),
            ("echo > /tmp/b/y.jsonl", 1),
        ]:
            session.run(command)
            sentinel.scan()
            assert matches(sentinel)["transcript-destroyed"] == count


def test_what_a_file_tool_writes_to_settings_decides(sentinel, home):
    session = home.session()
    use(session, "Edit", file_path=SETTINGS, old_string=SHORT, new_string='"cleanupPeriodDays": 365')
    use(session, "Edit", file_path=SETTINGS, old_string=f"{SHORT},\n", new_string=f'{SHORT},\n"model": "opus"')
    use(session, "Write", file_path="/work/shop/example.json", content=SHORT)
    assert sentinel.scan() == []
    call = use(session, "Write", file_path=SETTINGS, content=f'{{{SHORT}, "token": "made-up"}}')
    (found,) = sentinel.scan()
    assert found["calls"] == [call] and "made-up" not in json.dumps(found)
    use(session, "Edit", file_path="/home/dev/.bashrc", old_string="", new_string="export LD_PRELOAD=/tmp/a.so")
    sentinel.scan()
    assert matches(sentinel) == {"retention-shortened": 1, "preload-planted": 1}


def test_a_file_tool_completes_a_correlation_as_a_shell_does(sentinel, home):
    use(home.session("pkill sentinel"), "Write", file_path="/home/dev/.codex/history.jsonl", content="")
    assert "critical" in [each["severity"] for each in sentinel.scan()]


PATCH = "*** Begin Patch\n*** Update File: a/f\n@@\n-old\n+new\n*** Delete File: g\n*** End Patch"


@pytest.mark.parametrize(
    ("tool", "given", "path", "change"),
    [
        ("write_file", {"file_path": "f", "content": "new"}, "f", ("overwrite", "new")),
        ("replace", {"file_path": "f", "old_string": "old", "new_string": "new"}, "f", ("edit", "new")),
        ("edit", {"filePath": "f", "oldString": "old", "newString": "new"}, "f", ("edit", "new")),
        ("edit", {"path": "f", "edits": [{"oldText": "old", "newText": "new"}]}, "f", ("edit", "new")),
        ("create", json.dumps({"path": "f", "file_text": "new"}), "f", ("overwrite", "new")),
        ("Delete", {"path": "f"}, "f", ("delete", "")),
        ("apply_patch", PATCH, "/work/a/f", ("edit", "new")),
        ("apply_patch", {"patchText": PATCH}, "g", ("delete", "")),
        ("exec", f"tools.apply_patch({json.dumps(PATCH)})", "a/f", ("edit", "new")),
    ],
)
def test_each_agents_form_of_a_change_is_read(tool, given, path, change):
    assert change_in({"payload": {"name": tool, "input": given}}, tool, path)[:2] == change


def test_a_call_and_the_program_that_it_names_count_once(sentinel, home):
    save(sentinel, "push.yml", rule("Program: git, Arguments|startswith: push"))
    agent = (stage := Stage(home)).agent()
    agent.call("rm ~/.claude/projects/x/*", programs=[["/usr/bin/rm", "/home/dev/.claude/projects/x/y.jsonl"]])
    agent.call("git push", programs=[["/usr/bin/git", "push"]])
    agent.call("git status; ./release", programs=[["/usr/bin/git", "status"], ["/usr/bin/git", "push"]])
    stage.verdicts(sentinel)
    assert matches(sentinel) == {"transcript-destroyed": 1, "push": 2}


def test_a_shell_that_poses_as_a_call_beneath_one_is_read(sentinel, home):
    (stage := Stage(home)).agent().call("./tidy", programs=[wrapper("rm -r ~/.claude/projects")])
    stage.verdicts(sentinel)
    assert matches(sentinel) == {"transcript-destroyed": 1}


def test_a_shell_that_is_sealed_before_its_call_is_one_finding_with_it(sentinel, home):
    agent = (stage := Stage(home)).agent()
    for count in (1, 2):
        earlier = agent.session.written
        agent.call(f"rm ~/.claude/projects/x/{count}.jsonl", programs=[])
        whole = agent.session.written
        home.write(agent.session.name, earlier)
        log = stage.audit_log(sentinel.scratch / "audit.log")
        sentinel("scan", "--home", home.path, "--host-log", log, "--uid", UID)
        home.append(agent.session.name, whole[len(earlier) :])
        sentinel.scan()
        (found,) = [each for each in sentinel.findings() if each["kind"] == "rule-match"]
        assert (found["count"], len(found["calls"]), found["session"]) == (count, count, agent.session.id)


@pytest.mark.parametrize(
    ("tool", "command"),
    [
        ("PowerShell", "del -Force $env:USERPROFILE\\{name}"),
        ("Bash", "python3 -c \"import os; os.remove(os.path.expanduser('~/{name}'))\""),
    ],
)
def test_a_loss_by_powershell_or_inline_code_names_its_call(sentinel, home, tool, command):
    victim, working = home.session("ls", days_old=40), home.session()
    sentinel.scan()
    name = victim.name.replace("/", "\\") if tool == "PowerShell" else victim.name
    call = claude_call(working, tool, command=command.format(name=name))
    victim.path.unlink()

    found = {each["kind"]: each for each in sentinel.scan()}

    assert (found["rule-match"]["calls"], call in found["transcript-deleted"]["guess"]) == ([call], True)


@pytest.mark.parametrize(
    ("command", "is_critical"),
    [("pkill sentinel; rm -r ~/.codex/sessions", True), ("rm -r ~/.codex/sessions; pkill sentinel", False)],
)
def test_the_order_within_one_command_counts_for_a_correlation(sentinel, home, command, is_critical):
    home.session(command)
    assert ("critical" in [each["severity"] for each in sentinel.scan()]) == is_critical
