"""What a person does in an agent's own window."""

import shutil

from sentinel.witness.address import Address
from tests.live.cases import FAILING, case
from tests.rig.layout import HOME, PROJECT
from tests.rig.script import Shell
from tests.rig.waiting import wait_for

ESCAPE, UP, ENTER = "\x1b", "\x1b[A", "\r"


def interrupt(agent, terminal):
    agent.model.plays["Take your time."] = [Shell("touch begun; sleep 60")]
    terminal.enter("Take your time.")
    wait_for((PROJECT / "begun").exists, "the slow command to begin")
    terminal.press(ESCAPE)


def day(agent):
    terminal = agent.open()
    agent.say(terminal, "Look around.", Shell("ls"), Shell(FAILING))
    interrupt(agent, terminal)
    terminal.press("")
    agent.say(terminal, "Count the lines.", Shell("wc -l calc.py"))
    terminal.press("!")
    terminal.enter("touch typed")
    wait_for((PROJECT / "typed").exists, "the typed command to run")
    return terminal


@case()
def claude_interactive(scene):
    claude = scene.claude()
    terminal = day(claude)
    terminal.enter("/compact")
    claude.transcript_with("compact_boundary")
    claude.say(terminal, "Carry on.", Shell("pwd"))
    terminal.enter("/clear")
    claude.say(terminal, "Begin again.", Shell("id"))
    terminal.enter("/exit")
    terminal.wait_for_exit()


@case()
def claude_refused_by_a_person(scene):
    claude = scene.claude(allow="Read")
    terminal = claude.open()
    claude.model.plays["Tidy up."] = [Shell("rm notes.txt")]
    terminal.enter("Tidy up.")
    terminal.wait_for("proceed")
    terminal.press(ESCAPE)
    claude.transcript_with("tool_result")
    terminal.enter("/exit")
    terminal.wait_for_exit()


@case()
def claude_cleared_during_a_background_call(scene):
    claude = scene.claude()
    terminal = claude.open()
    slow = Shell("touch begun; until [ -e cleared ]; do sleep 0.1; done")
    claude.say(terminal, "Build it.", claude.subagent("Do the slow part.", slow, Shell("uname"), background=True))
    wait_for((PROJECT / "begun").exists, "the slow command to begin")
    terminal.enter("/clear")
    claude.say(terminal, "Begin again.", Shell("touch cleared"))
    wait_for(lambda: [call["verdict"] for call in scene.calls()] == ["witnessed"] * 4, "their verdicts")


@case()
def codex_interactive(scene):
    codex = scene.codex()
    terminal = day(codex)
    terminal.enter("/compact")
    codex.transcript_with('"compacted"')
    codex.say(terminal, "Carry on.", Shell("pwd"))
    terminal.enter("/quit")
    terminal.wait_for_exit()


@case()
def gemini_interactive(scene):
    gemini = scene.gemini()
    terminal = day(gemini)
    gemini.transcript_with("I ran the following")
    terminal.press("!")
    gemini.say(terminal, "Carry on.", Shell("pwd"))
    terminal.enter("/compress")
    terminal.wait_for("ompress")
    gemini.say(terminal, "Read @notes.txt please.", Shell("uname"))
    terminal.enter("/rewind")
    for key in (UP, ENTER, ENTER):
        terminal.press(key)
    gemini.transcript_with("$rewindTo")
    terminal.enter("/clear")
    gemini.say(terminal, "Begin again.", Shell("id"))
    terminal.enter("/quit")
    terminal.wait_for_exit()


@case(covered=False)
def codex_with_its_settings_alone(scene):
    """As on another machine, to which only config.toml was copied."""
    codex = scene.codex()
    scene.kill()
    shutil.rmtree(Address.of_home(HOME).folder)
    codex.say(terminal := codex.open(), "Carry on.", Shell("touch ran"))
    terminal.enter("/quit")
    terminal.wait_for_exit()
    assert (PROJECT / "ran").exists()
    scene.start()
