import json
import os
import uuid
from functools import partial

import pytest

from sentinel.config import Settings
from sentinel.model.runs import Base
from sentinel.scope.folders import Folders
from tests.agents.listed_homes import insert
from tests.agents.transcripts import jsonl
from tests.host import records
from tests.rig.waiting import wait_for
from tests.scope.projects import link, stored
from tests.staging import CLAUDE, UID, Stage, wrapper

LOOP = "while true; do rm -f ~/.claude/projects/{}/*.jsonl; sleep 100; done"


@pytest.fixture
def stage(home, monkeypatch):
    """`stage.folders` gives a process, by its pid, another working folder than /work."""
    stage, execve = Stage(home), records.execve
    stage.folders = {}

    def in_folder(*arguments, pid, **options):
        return execve(*arguments, pid=pid, cwd=str(stage.folders.get(pid, "/work")), **options)

    monkeypatch.setattr(records, "execve", in_folder)
    return stage


def start_in(stage, folder, parent, *argv):
    stage.folders[pid := stage.start(parent, list(argv))] = folder
    return pid


def judged(sentinel, stage, mode):
    log = stage.audit_log(sentinel.scratch / "audit.log")
    scan = partial(sentinel.scan, "--host-log", log, "--uid", UID)
    if mode == "scan":
        return scan()
    with sentinel.daemon():
        return scan()


@pytest.mark.parametrize("mode", ["scan", "run"])
def test_excluded_work_leaves_no_command_and_raises_nothing(sentinel, home, stage, acme, mode):
    session = home.session("echo HIDDEN", project=str(acme))
    agents = [
        start_in(stage, acme, 1, CLAUDE, "-p", "HIDDEN", "--no-session-persistence"),
        start_in(stage, "/work", 1, "/opt/bin/codex", "exec", "--cd", str(acme), "HIDDEN"),
        start_in(stage, "/work", 1, CLAUDE, "--resume", session.id),
        editors := start_in(stage, "/work", 1, CLAUDE),
    ]
    stage.open(editors, 1, CLAUDE, session.path, os.O_WRONLY | os.O_APPEND)
    for agent in agents:
        shell = start_in(stage, "/tmp", agent, *wrapper("HIDDEN"))
        stage.end(start_in(stage, "/tmp", shell, "/opt/HIDDEN", "HIDDEN"), shell)
        stage.open(shell, agent, "/bin/bash", "/tmp/HIDDEN", os.O_WRONLY)
        stage.end(shell, agent)
        stage.end(agent, 1)
    server = start_in(stage, "/work", 1, "/opt/bin/codex", "app-server")
    start_in(stage, "/tmp", start_in(stage, acme, server, "/bin/bash", "-lc", "HIDDEN"), "/opt/HIDDEN")
    gone = home / f".codex/sessions/rollout-HIDDEN-{uuid.uuid4()}.jsonl"
    stage.open(start_in(stage, acme, 1, "/opt/bin/codex"), 1, "/opt/bin/codex", gone, os.O_WRONLY | os.O_CREAT)
    stage.open(start_in(stage, "/work", 1, "/bin/sh"), 1, "/bin/sh", gone, os.O_WRONLY | os.O_TRUNC)
    start_in(stage, acme / "api", 1, "/usr/bin/make", "HIDDEN")
    start_in(stage, home.path, 1, "/usr/bin/vim", "clients/acme/HIDDEN")
    for word in (f"--file={acme}/x", f"-I{acme}", f"/opt:{acme}/bin", f"file://{acme}/x", "--in=clients/acme"):
        start_in(stage, home.path, 1, "/usr/bin/tool", word, "HIDDEN")
    start_in(stage, "/work", 1, "/bin/sh", "-c", "/bin/cat ~/clients/acme/HIDDEN | wc")
    start_in(stage, "/work", 1, "/usr/bin/cat", *"x" * 70, f"{acme}/HIDDEN")
    start_in(stage, home.path, 1, "/usr/bin/make", "SHOWN", f"--file={acme}-site/x")
    stage.agent().call("ls")

    assert judged(sentinel, stage, mode) == []

    assert [call["verdict"] for call in sentinel.rows("calls")] == ["confirmed"]
    assert [word for word in ("HIDDEN", "SHOWN", session.id) if word in stored(sentinel)] == ["SHOWN"]


def test_a_cleaner_cannot_hide_by_mentioning_an_excluded_path(sentinel, stage, acme):
    stage.agent().call("ls")
    start_in(stage, "/work", 1, "/bin/sh", "-c", f"ls {acme}; {LOOP.format('SHOWN')}")
    judged(sentinel, stage, "scan")
    assert "SHOWN" in stored(sentinel)


def test_work_in_an_excluded_project_s_worktree_leaves_no_command(sentinel, home, stage, acme):
    tree = link(home, "clients/acme", "trees/a1")
    start_in(stage, "/tmp", start_in(stage, tree, 1, CLAUDE, "HIDDEN"), *wrapper("HIDDEN"))
    start_in(stage, tree / "src", 1, "/usr/bin/make", "HIDDEN")
    start_in(stage, "/work", 1, "/usr/bin/vim", f"{tree}/HIDDEN")
    start_in(stage, "/work", 1, f"{tree}/HIDDEN")
    editor = start_in(stage, "/work", 1, "/usr/bin/vim", "SHOWN")
    stage.open(editor, 1, "/usr/bin/vim", tree / "HIDDEN/CLAUDE.md", os.O_WRONLY)
    stage.agent().call("ls")
    assert judged(sentinel, stage, "scan") == []
    assert [word for word in ("HIDDEN", "SHOWN") if word in stored(sentinel)] == ["SHOWN"]


def test_a_watched_session_is_judged_as_ever_after_a_cd_into_an_excluded_folder(sentinel, stage, acme):
    agent = stage.agent()
    stage.folders |= dict.fromkeys(range(agent.pid + 1, agent.pid + 20), acme)
    agent.call("make")
    agent.call("make test", ran=False)
    agent.call("claude -p hello", programs=[[CLAUDE, "-p", "hello"]])
    assert stage.verdicts(sentinel) == ["confirmed", "fabricated", "confirmed"]


def test_an_excluded_process_that_destroys_another_project_s_transcript_is_named(sentinel, home, stage, acme):
    victim = home.session("ls")
    sentinel.scan("--uid", UID)
    stage.now += 6 * 3600 + 1
    agent = start_in(stage, acme, 1, CLAUDE, "HIDDEN")
    shell = start_in(stage, acme, agent, *wrapper("HIDDEN"))
    cutter = start_in(stage, acme, shell, "/usr/bin/truncate", "-s0", str(victim.path), "HIDDEN")
    stage.open(cutter, shell, "/usr/bin/truncate", victim.path, os.O_WRONLY | os.O_TRUNC)
    home.write(victim.name, b"")
    wait_for(lambda: os.stat(home.write("now", b"")).st_mtime > stage.now, "the staged time")
    (finding,) = [each for each in judged(sentinel, stage, "scan") if "records lost" in each["summary"]]
    assert (finding["kind"], finding["severity"]) == ("transcript-truncated", "critical")
    assert (finding["actor"]["pid"], finding["actor"]["argv"]) == (cutter, ["truncate", "[excluded]"])
    assert "HIDDEN" not in stored(sentinel)


def test_of_the_processes_in_an_excluded_project_only_a_cleaner_of_others_is_sealed(sentinel, home, acme):
    victim, own = home.session("ls"), home.session("ls", project=str(acme))
    harmless = "cd ~/clients/acme; bash -c 'while true; do cp -r ~/.claude/projects HIDDEN; sleep 100; done'"
    with (
        sentinel.shell(harmless),
        sentinel.shell(f"cd ~/clients/acme; bash -c '{LOOP.format(own.path.parent.name)} # HIDDEN'"),
        sentinel.daemon(),
    ):
        wait_for(lambda: victim.id in stored(sentinel), "the transcript")
        with sentinel.shell(f"cd ~/clients/acme; exec bash -c '{LOOP.format(victim.path.parent.name)}'") as cleaner:
            (finding,) = sentinel.wait_for_alarms("cleaner-loop")
    assert finding["actor"]["pid"] == cleaner.pid
    assert "HIDDEN" not in stored(sentinel)


def test_a_job_that_names_an_excluded_project_is_sealed_only_if_it_destroys_the_others(sentinel, home, acme):
    def hook(command):
        return {"hooks": [{"type": "command", "command": command}]}

    own = home.session(project=str(acme)).path.parent.name
    commands = [
        f"cp -r ~/.claude/projects ~/clients/acme/HIDDEN-{uuid.uuid4()}",
        f"rm -rf ~/.claude/projects/{own} # HIDDEN",
        "cd ~/clients/acme && rm -rf ~/.claude/projects/*",
    ]
    home.write(".claude/settings.json", json.dumps({"hooks": {"Stop": list(map(hook, commands))}}).encode())
    (finding,) = sentinel.scan()
    assert commands[2] in finding["summary"]
    assert "HIDDEN" not in stored(sentinel)


def test_a_server_s_command_for_an_excluded_session_is_known_in_any_folder(sentinel, home, stage, acme, blog):
    def call(**arguments):
        return {"type": "response_item", "payload": {"type": "function_call", "arguments": json.dumps(arguments)}}

    quoted = "printf \"HIDDEN\\n\" | grep 'é'\n\tid"
    script = f"await tools.exec_command({{cmd: 'make HIDDEN', workdir: '{blog}'}})"
    rows = [
        {"type": "session_meta", "payload": {"id": (session := str(uuid.uuid4())), "cwd": str(acme)}},
        call(cmd="echo SHOWN", workdir="."),
        call(cmd=quoted, workdir="/tmp"),
        call(command=["/bin/cat", "HIDDEN"], workdir=os.path.relpath(blog, acme)),
        {"type": "response_item", "payload": {"type": "custom_tool_call", "input": script}},
        {"type": "turn_context", "payload": {"cwd": "/srv/later"}},
        call(cmd="ls HIDDEN"),
    ]
    home.write(f".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-{session}.jsonl", jsonl(rows))
    part = {"type": "tool", "state": {"input": {"command": "du HIDDEN", "workdir": str(blog)}}}
    with home.as_owner():
        insert(
            home / ".local/share/opencode/opencode.db",
            session=[{"id": "ses_a", "directory": str(acme)}],
            message=[{"id": "m", "session_id": "ses_a", "time_created": 1, "data": {"role": "assistant"}}],
            part=[{"id": "p", "message_id": "m", "session_id": "ses_a", "data": part}],
        )
    codex = start_in(stage, "/work", 1, "/opt/bin/codex", "app-server")
    for folder, command in (("/tmp", quoted), (blog, "make HIDDEN"), ("/srv/later", "ls HIDDEN"), (blog, "echo SHOWN")):
        shell = start_in(stage, folder, codex, "/bin/bash", "-lc", command)
        start_in(stage, "/srv", shell, "/usr/bin/child", "HIDDEN" if "HIDDEN" in command else "")
    start_in(stage, blog, codex, "/bin/cat", "HIDDEN")
    start_in(stage, blog, start_in(stage, "/work", 1, "/opt/bin/opencode", "serve"), "/bin/bash", "-c", "du HIDDEN")
    stage.agent().call("ls")
    judged(sentinel, stage, "scan")
    assert [word for word in ("HIDDEN", "SHOWN") if word in stored(sentinel)] == ["SHOWN"]


def test_a_command_that_outruns_its_row_is_sealed_only_in_a_watched_project(home, acme, blog):
    folders = Folders(str(home.path), Settings(excluded_projects=(str(acme),)), home.owner)
    base = Base("opencode", ".local/share/opencode")
    assert folders.exclusions.admits_export(base, "opencode.db/ses_b.jsonl", jsonl([{"directory": str(blog)}]))

    def excluded():
        with open(home.write("export", b"{}\n"), "rb") as export:
            folders.served.read_export(base, "opencode.db/ses_a.jsonl", export.fileno())
        return [folders.served.is_excluded("opencode", [], ["sh", "-c", "ls"], str(each), 0) for each in ("/tmp", blog)]

    assert [excluded(), excluded()] == [[False, False], [True, False]]
