"""The three real agents teach one skill between them, and each receives it through its own hook."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from tests.benchmarks.skills.tasks import TASKS
from tests.memory.skills.relay import Relay
from tests.program import Sentinel
from tests.rig.agents import Claude, Codex, Gemini
from tests.rig.layout import HOME, PROJECT
from tests.rig.script import Shell, Tool

pytestmark = pytest.mark.xdist_group("live")

TASK = TASKS[0]
FILE = str(PROJECT / TASK.file)
INSTRUCTIONS = {
    PROJECT / "AGENTS.md": "# Rules\n\nKeep changes small.\n",
    PROJECT / "CLAUDE.md": "<!-- One file for all. -->\n@AGENTS.md\n",
    PROJECT / "GEMINI.md": "Read this too:\n@AGENTS.md\n",
    HOME / ".codex/AGENTS.md": "Answer in English.\n",
    HOME / ".gemini/GEMINI.md": "Answer briefly.\n",  # Gemini CLI loads it, and does not record that
}
SETTINGS = (".claude/settings.json", ".codex/hooks.json", ".gemini/settings.json")


def test_three_agents_prove_a_skill_and_receive_it(machine, scratch):
    claude, codex, gemini = Claude(machine), Codex(machine), Gemini(machine)
    (PROJECT / "test_calc.py").unlink()
    for path, text in INSTRUCTIONS.items():
        machine.write(path, text)
    swap = {"file_path": FILE, "old_string": TASK.bug, "new_string": TASK.fix}
    patch = f"*** Begin Patch\n*** Update File: {TASK.file}\n@@\n-    return {TASK.bug}\n+    return {TASK.fix}\n"
    edits = {
        claude: [claude.subagent("Repair it for me.", Tool("Read", {"file_path": FILE}), Tool("Edit", swap))],
        codex: [Tool("apply_patch", f"{patch}*** End Patch\n")],
        gemini: [Tool("replace", swap | {"instruction": "Repair it."})],
    }
    for agent, turns in edits.items():
        for name, text in TASK.files.items():
            machine.write(PROJECT / name, text)
        agent.run(TASK.prompt, Shell(TASK.command), *turns, Shell(TASK.command))
    (original,) = claude.folder.glob("*/*.jsonl")
    claude.run("Once more.", Shell(TASK.command), args=["--resume", original.stem, "--fork-session"])

    sentinel = Sentinel(scratch, SimpleNamespace(path=HOME))
    (passphrase := scratch / "passphrase").write_text("correct horse\n")
    sentinel.scan()
    *project, unrecorded = INSTRUCTIONS
    sentinel.rows("memory pin", *project, "--passphrase-file", passphrase)
    (skill,) = sentinel.rows("memory skills")
    assert [(each["agent"], each["role"]) for each in skill["sessions"]] == [
        *(("claude-code", "source"), ("codex", "witness"), ("gemini-cli", "none"))
    ]
    assert str(unrecorded) in skill["sessions"][2]["reason"]
    sentinel.rows("memory pin", unrecorded, "--passphrase-file", passphrase)
    assert all(source["pinned"] for source in sentinel.rows("memory pin"))
    sentinel.rows("memory approve", skill["id"], "--passphrase-file", passphrase)

    assert sentinel("memory hook", "--install").returncode == 0
    relay = Relay.inside(machine)
    for name in SETTINGS:
        settings = json.loads((HOME / name).read_text())
        ((group,),) = settings["hooks"].values()
        installed, group["hooks"][0]["command"] = group["hooks"][0]["command"], relay.command
        machine.write(HOME / name, json.dumps(settings))
    run = {"shell": True, "env": sentinel.env, "stdout": subprocess.PIPE, "text": True}
    relay.respond = lambda event: subprocess.run(installed, input=event, **run).stdout
    machine.write(PROJECT / TASK.file, TASK.files[TASK.file])  # a fix that the code already has is not served
    for agent in edits:
        agent.run("Is the mean right?", args=["--dangerously-bypass-hook-trust"] * (agent is codex))
        agent.transcript_with(f"return {TASK.fix}\\nTests that failed before the fix: test_mean")
    sentinel.scan()
    (skill,) = sentinel.rows("memory skills")
    assert [(each["channel"], each["in_transcript"], each["in_code"]) for each in skill["recipients"]] == [
        ("hook", True, False)
    ] * 3

    sentinel.rows("memory export", PROJECT)
    claude.run("Use what you know.", Tool("Skill", {"skill": f"sentinel-{skill['id']}"}))
    claude.transcript_with(f"/.claude/skills/sentinel-{skill['id']}\\n\\nSentinel skill {skill['id']}")


def test_the_host_confirms_the_witnesses_of_a_risky_change(machine, watch):
    claude, file = Claude(machine), PROJECT / "login.py"
    sentinel = watch(claude)
    machine.write(PROJECT / "test_calc.py", TASK.files["test_stats.py"].replace("stats", "login"))
    swap = {"file_path": str(file), "old_string": TASK.bug, "new_string": TASK.fix}

    def skill_after_a_session():
        machine.write(file, TASK.files[TASK.file])
        claude.run(TASK.prompt, Tool("Read", {"file_path": str(file)}), Tool("Edit", swap), Shell(TASK.command))
        sentinel.settle()
        (skill,) = map(json.loads, sentinel.command("memory", "skills", "--json").splitlines())
        return skill["state"], skill["tiers"]

    for _ in range(3):
        assert skill_after_a_session() == ("candidate", ["authentication"])
    assert skill_after_a_session() == ("corroborated", ["authentication"])
