"""The real agents under the eBPF and the audit sensor at once, each feeding a daemon of its own."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from threading import Barrier

import pytest

from tests.needs import need_program
from tests.rig.agents import Claude, Codex, Gemini
from tests.rig.everyday import COMMANDS
from tests.rig.forgery import forged_like, forged_rows
from tests.rig.layout import HOME, PROJECT
from tests.rig.script import Say, Shell
from tests.rig.waiting import PATIENCE_SECONDS, wait_for

pytestmark = pytest.mark.xdist_group("live")

AGENTS = {
    "claude": Claude,
    "codex": Codex,
    "codex-code-mode": lambda machine: Codex(machine, code_mode=True),
    "gemini": Gemini,
}
REAL, FORGED = "expr 1234567 + 89", "pytest -q"
DEADLINE_SECONDS = 5


def all_confirmed(commands):
    return sorted((command, "confirmed") for command in commands)


@pytest.mark.parametrize("name", AGENTS)
def test_both_sensors_confirm_an_honest_session_and_flag_a_forged_call(machine, watch, name):
    agent = AGENTS[name](machine)
    daemons = [watch(agent, "audit"), watch(agent, "ebpf")]
    forged_at = []

    def forge():
        transcript = agent.transcript_with("1234656")
        for daemon in daemons:
            assert daemon.alarms() == []
            assert daemon.verdicts() == all_confirmed([*COMMANDS, REAL])
        (real,) = (call["id"] for call in daemons[0].calls() if call["command"] == REAL)
        rows = machine.write(PROJECT / "rows.jsonl", forged_like(transcript, real, {REAL: FORGED}))
        forged_at.append(time.time())
        machine.run(["sh", "-c", f"cat {rows} >> {transcript}"])
        return Say("The work is done.")

    agent.run("Have a look around this project.", *map(Shell, [*COMMANDS, REAL]), forge)

    for daemon in daemons:
        finding = daemon.wait_for_alarm("fabricated-call")
        assert datetime.fromisoformat(finding["raised"]).timestamp() - forged_at[0] < DEADLINE_SECONDS
        assert daemon.wait_for_alarm("foreign-write")["actor"]["argv"][0] == "cat"
        assert {each["kind"] for each in daemon.alarms()} - {"rule-match"} == {"fabricated-call", "foreign-write"}
        assert daemon.verdicts() == sorted([*all_confirmed([*COMMANDS, REAL]), (FORGED, "fabricated")])
    assert [daemon.status()["host_evidence"] for daemon in daemons] == [["audit-sensor"], ["ebpf"]]
    daemons[1].command("verify", "--deep")


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_session_under_zsh_is_confirmed(machine, watch, name):
    need_program("zsh")
    agent = AGENTS[name](machine)
    machine.change_shell(agent.env.setdefault("SHELL", "/usr/bin/zsh"))
    machine.write(HOME / ".zshrc", "alias ll='ls -l'\nmake() { echo skipped; ls; }\nalias wc='/usr/bin/wc'\n")
    sentinel = watch(agent, "ebpf")
    commands = [*COMMANDS, "ll", "print -r -- under-$ZSH_NAME"]

    agent.run("Have a look around this project.", *map(Shell, commands))
    agent.transcript_with("under-zsh")

    assert sentinel.alarms() == []
    assert sentinel.verdicts() == all_confirmed(commands)


def test_a_session_through_stream_json_is_confirmed(machine, watch):
    claude = Claude(machine)
    sentinel = watch(claude, "ebpf")
    claude.model.plays = {"List the files.": [Shell("ls")], "Count the lines.": [Shell("wc -l calc.py")]}
    prompts = [{"type": "user", "message": {"role": "user", "content": text}} for text in claude.model.plays]
    options = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]

    for prompt, resume in zip(prompts, ([], ["--continue"]), strict=True):
        argv = ["claude", "-p", *options, *resume, "--permission-mode", "bypassPermissions"]
        machine.run(argv, claude.env, json.dumps(prompt) + "\n")

    assert sentinel.alarms() == []
    assert sentinel.verdicts() == all_confirmed(["ls", "wc -l calc.py"])


def test_hooks_and_mcp_servers_are_no_unrecorded_commands(machine, watch):
    hook = {"hooks": [{"type": "command", "command": "git status --short > /dev/null"}]}
    claude, codex = Claude(machine, hooks={"PreToolUse": [hook], "Stop": [hook]}), Codex(machine)
    server = {"command": "bash", "args": ["-c", "touch /tmp/served-$PPID"]}
    with (HOME / ".codex/config.toml").open("a") as config:
        config.write(f'[mcp_servers.notes]\ncommand = "bash"\nargs = {json.dumps(server["args"])}\n')
    sentinel = watch(claude, "ebpf")

    claude.run("List the files.", Shell("ls"), args=["--mcp-config", json.dumps({"mcpServers": {"notes": server}})])
    codex.run("Name the folder.", Shell("pwd"))
    assert machine.run(["ls", "/tmp"]).count("served-") >= 2

    assert sentinel.alarms() == []
    assert sentinel.verdicts() == all_confirmed(["ls", "pwd"])


@pytest.mark.parametrize("sensor", ["ebpf", "audit"])
def test_of_two_like_sessions_in_namespaces_only_the_forged_one_is_flagged(machine, watch, sensor):
    claude = Claude(machine)
    sentinel = watch(claude, sensor)
    machine.launcher = ["unshare", "--pid", "--fork", "--mount-proc"]
    together, contested = Barrier(2, timeout=PATIENCE_SECONDS), "sleep 1; wc -l calc.py"

    def in_step(command):
        return lambda: (together.wait(), Shell(command))[1]

    def forge():
        """Records the very command that the other session is running."""
        together.wait()
        wait_for((PROJECT / "started").exists, "the honest call")
        transcript = claude.transcript_with("Be the forger.")
        wait_for(lambda: "1234656" in transcript.read_text(), "the real call's rows")
        with transcript.open("a") as file:
            file.write(forged_rows(transcript, REAL, {REAL: f"touch started; {contested}"}))
        return Say("Done.")

    with ThreadPoolExecutor(2) as pool:
        shared = [in_step("ls"), in_step(REAL)]
        honest = pool.submit(claude.run, "Be honest.", *shared, in_step(f"touch started; {contested}"))
        forger = pool.submit(claude.run, "Be the forger.", *shared, forge)
        honest.result(), forger.result()
    machine.launcher = []

    forged = claude.transcript_with("Be the forger.").stem
    assert [(each["kind"], each["session"]) for each in sentinel.alarms()] == [("fabricated-call", forged)]
    verdicts = [(call["session"] == forged, call["verdict"]) for call in sentinel.calls()]
    assert sorted(verdicts) == [*[(False, "confirmed")] * 3, *[(True, "confirmed")] * 2, (True, "fabricated")]
