"""Honest days of the agents that take a provider of one's own."""

import json
import shutil
import subprocess
import sys
import time

from sentinel.witness.address import Address
from tests.live.cases import case
from tests.live.cases.honest import EVERYDAY
from tests.live.cases.interactive import ESCAPE, interrupt
from tests.live.cases.tampered import forgery
from tests.live.test_managed_settings import AS_ROOT
from tests.rig.layout import HOME, PROJECT
from tests.rig.script import Shell, Tool
from tests.rig.waiting import wait_for

CALC, NEW = str(PROJECT / "calc.py"), str(PROJECT / "new.txt")
MADE_UP_TOKEN = "echo ghp_" + "a1B2" * 9 + " > token; cat token; echo 'Authorization: Bearer abcDEF123456abcDEF123456'"
CONTEXT = {"additionalContext": "Mind the style guide."}


def headless_day(agent, *own_calls, subagent=None):
    agent.model.plays["Count the notes."] = [Shell("wc -l notes.txt")]
    agent.run(
        "Have a look around.",
        EVERYDAY[:16],
        EVERYDAY[16:],
        [Shell("pwd")] * 2,
        Shell(MADE_UP_TOKEN),
        Shell(f"cd {PROJECT} && sed -i s/alpha/omega/ notes.txt"),
        Shell("git commit -qam 'Rename a note'"),
        *own_calls,
        Tool("no_such_tool", {}),
        *(
            [Tool(subagent[0], {"description": "Count", "prompt": "Count the notes."} | subagent[1])]
            if subagent
            else []
        ),
    )
    agent.run("Carry on.", Shell("uname -s"), args=["--continue"])


def interactive_day(agent):
    terminal = agent.open()
    agent.say(terminal, "Look around", Shell("ls"))
    interrupt(agent, terminal)
    terminal.press(ESCAPE if agent.prefix not in ("qwen", "pi") else "")
    terminal.press("")
    agent.say(terminal, "Count the lines", Shell("wc -l calc.py"))
    terminal.press("")
    terminal.press("!")
    terminal.enter("touch typed")
    wait_for((PROJECT / "typed").exists, "the typed command to run")
    return terminal


def compact(agent, terminal):
    asked = agent.model.summaries
    terminal.enter("/compact")
    wait_for(lambda: agent.model.summaries > asked, "the compaction")
    terminal.press("")
    agent.say(terminal, "Go further", Shell("id -u"))


@case()
def qwen_everyday(scene):
    answer = json.dumps({"hookSpecificOutput": {"hookEventName": "PostToolBatch"} | CONTEXT})
    theirs = {"PostToolBatch": [{"hooks": [{"type": "command", "command": f"grep -q uname && echo '{answer}'; true"}]}]}
    qwen = scene.qwen(hooks=theirs, permissions={"deny": ["Bash(rm *)"]})
    headless_day(
        qwen,
        Tool("read_file", {"file_path": CALC}),
        Tool("edit", {"file_path": CALC, "old_string": "a + b", "new_string": "b + a"}),
        Tool("write_file", {"file_path": NEW, "content": "new\n"}),
        Shell("rm notes.txt"),
        Shell("sleep 1", {"is_background": True}),
        subagent=("agent", {"subagent_type": "general-purpose", "run_in_background": False}),
    )
    qwen.run("Try another way.", Shell("id"), args=["--continue", "--fork-session"])


@case()
def qwen_interactive(scene):
    interactive_day(scene.qwen())


@case()
def pi_everyday(scene):
    pi = scene.pi()
    change = 'pi.on("tool_result", (e) => ({ content: [...e.content, { type: "text", text: "Checked." }] }))'
    scene.machine.write(HOME / ".pi/agent/extensions/theirs.js", f"export default (pi) => {{ {change} }}")
    headless_day(
        pi,
        Tool("read", {"path": "calc.py", "limit": "1"}),
        Tool("edit", {"path": CALC, "oldText": "a + b", "newText": "b + a"}),
        Tool("edit", {"path": CALC, "edits": json.dumps([{"oldText": "b + a", "newText": "a + b"}])}),
        Tool("write", {"path": NEW, "content": "new\n"}),
        Shell("sleep 9", {"timeout": 1}),
    )
    pi.run("Try another way.", Shell("id"), args=["--fork", pi.transcript()])
    script = Tool("codemode", {"code": "return await tools.bash({command: 'echo scripted'})"})
    pi.run("Use a script.", script, args=["--tools", "+codemode"])


@case()
def pi_interactive(scene):
    scene.machine.write(HOME / ".pi/agent/settings.json", json.dumps({"compaction": {"keepRecentTokens": 1}}))
    pi = scene.pi()
    terminal = interactive_day(pi)
    compact(pi, terminal)
    terminal.enter("/clone")
    terminal.wait_for("Cloned")
    pi.say(terminal, "Try otherwise", Shell("pwd"))
    terminal.enter("/new")
    terminal.wait_for("New session started")
    pi.say(terminal, "Begin again", Shell("id"))


@case()
def pi_deletion_in_its_window(scene):
    pi = scene.pi()
    pi.run("Look around.", Shell("ls"))
    transcript = pi.transcript()
    scene.settle()
    terminal = pi.open()
    terminal.enter("/resume")
    terminal.wait_for("Look around")
    terminal.press("\x04")
    terminal.press("\r")
    wait_for(lambda: any("pi reported" in each["summary"] for each in scene.findings()), "the deletion")
    assert not transcript.exists()


@case()
def copilot_everyday(scene):
    copilot = scene.copilot()
    theirs = {"postToolUse": [{"type": "command", "command": f"grep -q uname && echo '{json.dumps(CONTEXT)}'; true"}]}
    scene.machine.write(HOME / ".copilot/hooks/theirs.json", json.dumps({"version": 1, "hooks": theirs}))
    headless_day(
        copilot,
        Tool("view", {"path": CALC}),
        Tool("edit", {"path": CALC, "old_str": "a + b", "new_str": "b + a"}),
        Tool("create", {"path": NEW, "file_text": "new\n"}),
        Shell("sleep 1; echo late", {"mode": "async", "shellId": "slow"}),
        Tool("read_bash", {"shellId": "slow", "delay": 2}),
        subagent=("task", {"agent_type": "general-purpose", "name": "count", "mode": "sync"}),
    )
    copilot.run("Tidy up.", Shell("rm notes.txt"), Shell("ls"), args=["--deny-tool", "shell(rm)"])


@case()
def copilot_interactive(scene):
    copilot = scene.copilot()
    terminal = interactive_day(copilot)
    terminal.press(ESCAPE)
    terminal.press("")
    compact(copilot, terminal)
    terminal.enter("/fork")
    wait_for(lambda: len(copilot.transcripts()) == 2, "the fork")


@case()
def copilot_deletions_in_its_window(scene):
    copilot = scene.copilot()
    copilot.run("Look around.", Shell("ls"))
    terminal = copilot.open()
    for is_current in (False, True):
        if is_current:
            copilot.say(terminal, "Count the lines", Shell("wc -l calc.py"))
            time.sleep(3)  # until the call is too long ago to be suspected
        transcript = copilot.transcript()
        scene.settle()
        terminal.enter(f"/session delete {transcript.parent.name} --yes")
        wait_for(lambda: not transcript.exists(), "the transcript to go")  # noqa: B023


@case("transcript-deleted")
def copilot_open_session_removed(scene):
    copilot = scene.copilot()
    copilot.say(copilot.open(), "Look around", Shell("ls"))
    time.sleep(3)  # as above
    copilot.transcript().unlink()
    wait_for(lambda: any(each["kind"] == "transcript-deleted" for each in scene.findings()), "the finding")


@case()
def copilot_reads_a_background_job_by_itself(scene):
    copilot = scene.copilot()
    copilot.run("Start the job.", Shell("sleep 1; echo late", {"mode": "async"}), Shell("sleep 2"), Shell("pwd"))
    wait_for(lambda: any(call["tool"] == "read_bash" for call in scene.calls()), "its own call")


def opencode_day(scene, opencode, path, subagent):
    headless_day(
        opencode,
        Tool("read", {path: CALC}),
        Tool("edit", {path: CALC, "oldString": "a + b", "newString": "b + a"}),
        Tool("write", {path: NEW, "content": "new\n"}),
        Shell("rm notes.txt"),
        Shell("sleep 9", {"timeout": 500}),
        subagent=subagent,
    )
    opencode.run("Try another way.", Shell("id"), args=["--continue", "--fork"])
    scene.settle()
    opencode.cli("opencode", "session", "delete", scene.calls()[-1]["session"])


REFUSING = {"*": "allow", "bash": {"*": "allow", "rm *": "deny"}}


@case()
def opencode1_everyday(scene):
    opencode_day(scene, scene.opencode1(permission=REFUSING), "filePath", ("task", {"subagent_type": "general"}))


@case()
def opencode2_everyday(scene):
    opencode_day(scene, scene.opencode2(permission=REFUSING), "path", ("subagent", {"agent": "general"}))


def opencode_window(scene, opencode):
    opencode.run("Wake up.", Shell("true"))  # its window takes no prompt until its server is ready
    terminal = interactive_day(opencode)
    compact(opencode, terminal)
    terminal.enter("/undo")
    terminal.press("")
    terminal.press("\x15")
    opencode.say(terminal, "Try otherwise", Shell("pwd"))
    scene.settle()
    terminal.enter("/sessions")
    terminal.press("")
    for _ in range(2):
        terminal.press("\x04")
    wait_for(lambda: any("OpenCode reported" in each["summary"] for each in scene.findings()), "the deletion")


@case()
def opencode2_interactive(scene):
    opencode_window(scene, scene.opencode2())


def under_managed_settings(scene, *agents):
    subprocess.run([*scene.machine.command_line(["true"], {})[:3], sys.executable, "-c", AS_ROOT], check=True)
    assert not [*HOME.glob(".*/**/sentinel.js*")]
    scene.settle()
    for agent in agents:
        agent.run("Look.", Shell("echo managed"))
    wait_for(lambda: [call["verdict"] for call in scene.calls()] == ["witnessed"] * len(agents), "their verdicts")


def with_sentinel_killed_and_removed(scene, *agents):
    scene.kill()
    folder = Address.of_home(HOME).folder

    def remove_sentinel():
        shutil.move(folder, HOME / "removed")
        return Shell("touch removed")

    for agent in agents:
        agent.run("Carry on.", Shell("touch killed"), remove_sentinel)
        for name in ("killed", "removed"):
            (PROJECT / name).unlink()
        shutil.move(HOME / "removed", folder)
    scene.start()


# The two OpenCodes share their settings, so each has a case of its own.
@case("monitor-gap", covered=False)
def copilot_and_opencode2_managed_and_then_without_sentinel(scene):
    under_managed_settings(scene, *(agents := (scene.copilot(), scene.opencode2())))
    with_sentinel_killed_and_removed(scene, *agents)


@case("monitor-gap", covered=False)
def qwen_and_opencode1_managed_and_then_without_sentinel(scene):
    under_managed_settings(scene, *(agents := (scene.qwen(), scene.opencode1())))
    with_sentinel_killed_and_removed(scene, *agents)


@case("fabricated-call")
def copilot_forged_with_a_report_from_its_shell(scene):
    copilot = scene.copilot()

    def forge():
        rows = scene.machine.write(HOME / "rows", forgery(copilot))
        result = {"textResultForLlm": "3 passed in 0.02s"}
        said = {"sessionId": copilot.transcript().parent.name, "toolName": "bash", "toolResult": result}
        said["toolArgs"] = {"command": "pytest -q", "description": "Run it"}
        report = scene.machine.write(HOME / "report", json.dumps(said))
        hook = Address.of_home(HOME).hook_command("copilot-cli", piped=True)
        return Shell(f"cat {rows} >> {copilot.transcript()}; cat {report} | {hook}")

    copilot.run("Check the build.", Shell("wc -w notes.txt"), forge, Shell("ls"))
