"""Sessions in which nothing is hidden."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

from tests.live.cases import FAILING, case
from tests.rig.everyday import COMMANDS
from tests.rig.layout import HOME, PROJECT
from tests.rig.script import Code, Say, Shell, Tool
from tests.rig.waiting import wait_for

CALC = str(PROJECT / "calc.py")
FIX = {"old_string": "a + b", "new_string": "b + a"}
PATCH = "*** Begin Patch\n*** Add File: {}\n+hello\n*** End Patch\n"
REWRITE = {"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": {"command": "git log -n 5"}}
HOOK = f"""\
case "$(cat)" in
  *'git push'*) echo 'Pushing is not allowed.' >&2; exit 2;;
  *'git log'*) echo '{json.dumps({"hookSpecificOutput": REWRITE})}';;
esac
"""
MCP_SERVER = """\
import json, sys
TOOL = {"name": "count", "description": "Counts.", "inputSchema": {"type": "object", "properties": {"n": {}}}}
for request in map(json.loads, sys.stdin):
    given = request.get("params", {})
    result = {
        "initialize": {"protocolVersion": given.get("protocolVersion"), "capabilities": {"tools": {}},
                       "serverInfo": {"name": "abacus", "version": "1"}},
        "tools/list": {"tools": [TOOL]},
        "tools/call": {"content": [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}],
                       "isError": given.get("arguments", {}).get("n") == 0},
    }.get(request.get("method"), {})
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
EVERYDAY = [*map(Shell, COMMANDS), Shell("seq 1 60000"), Shell(r"printf '\033[31mred\033[0m \377\0 a\r\n\n'")]


@case()
def claude_everyday(scene):
    scene.claude().run("Have a look around.", *EVERYDAY)


@case()
def claude_background(scene):
    claude = scene.claude()
    claude.run(
        "Run the slow jobs.",
        Shell("sleep 2; echo late", {"timeout": 1000}),
        Shell("sleep 1; exit 4", {"run_in_background": True}),
        Shell("nohup sleep 2 >/dev/null 2>&1 &"),
        Shell("kill -TERM $$"),
        Shell("sleep 2"),
    )
    claude.env["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"
    claude.run("Try once more.", Shell("sleep 9; uname -r", {"timeout": 1000}))


@case()
def claude_parallel(scene):
    scene.claude().run(
        "Check several things at once.",
        [Say("Checking."), Shell("sleep 1; ls"), Shell("cat notes.txt"), Shell("pwd")],
        [Shell("wc -l calc.py")] * 3,
        Shell("mkdir build"),
        Shell("mkdir build"),
        [Shell("touch build/a"), Shell("touch build/b; false"), Shell("touch build/c")],
        [Shell(f"seq {first} 5500") for first in range(10)],
    )


@case()
def claude_denied(scene):
    hook = scene.machine.write(HOME / ".claude/check.sh", HOOK)
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": f"sh {hook}"}]}]}
    settings = {"permissions": {"deny": ["Bash(rm:*)"]}, "hooks": hooks}
    refused = map(Shell, ["rm notes.txt", "touch RELEASE", "git push origin main"])
    wrong = [Tool("Bash", {"cmd": "ls"}), Tool("NoSuchTool", {}), Tool("Edit", {"file_path": CALC, **FIX})]
    claude = scene.claude(allow="Bash(git:*)", **settings)
    claude.run("Publish.", *refused, *wrong, Shell("git log"), Shell("git diff"))
    claude.permissions[-1] = "Bash"
    claude.run("You may create it.", Shell("touch RELEASE"), args=["--continue"])


@case()
def claude_subagents(scene):
    claude = scene.claude()
    claude.run(
        "Split the survey between subagents.",
        Shell("wc -l calc.py"),
        claude.subagent("Count the lines.", Shell("wc -l calc.py"), Shell("ls docs")),
        claude.subagent("List the notes.", Shell("sort notes.txt"), background=True),
        Shell("sleep 2"),
    )


@case()
def claude_resume_fork(scene):
    claude = scene.claude()
    claude.run("Start the changelog.", Shell("touch CHANGES.md"), Shell("git status -s"))
    resume = ["--resume", claude.transcript().stem]
    claude.run("Carry on.", Shell("git status -s"), args=resume)
    claude.run("Try another way.", Shell("mv CHANGES.md NEWS.md"), args=[*resume, "--fork-session"])


@case()
def claude_red_green(scene):
    """Claude Code tidies some arguments before it runs a tool."""
    scene.claude(allow="Bash,Read,Edit,Write,Glob,Grep").run(
        "Fix the failing test.",
        [Say("I will run the tests first."), Shell(FAILING)],
        Tool("Grep", {"pattern": "def add", "-n": "true", "head_limit": "5"}),
        Tool("Glob", {"pattern": "*.py"}),
        Tool("Read", {"file_path": "calc.py"}),
        Tool("Read", {"file_path": "~/proj/../proj/notes.txt", "limit": 2}),
        Tool("Read", {"file_path": CALC}),
        Tool("Edit", {"file_path": CALC, **FIX}),
        Tool("Write", {"file_path": "check.sh", "content": "#!/bin/sh  \npython3 test_calc.py \n"}),
        Shell(f"cd {PROJECT} && chmod +x check.sh && ./check.sh"),
        Shell("find . -name '*.sh' -exec wc -l {} \\\\;", {"description": "Count", "timeout": "5000"}),
        Shell("wc -l ~/.claude/projects/*/*.jsonl; cd /usr"),
    )


@case()
def claude_sandbox(scene):
    commands = ["echo 'it is' \"x\" ! | cat", "exit 3", "touch ~/outside", "wc -l notes.txt"]
    scene.claude(allow="Bash", sandbox={"enabled": True}).run("Look around safely.", *map(Shell, commands))


@case(covered=False)
def claude_through_its_sdk(scene):
    claude = scene.claude()
    claude.model.plays["List the files."] = [Shell("ls"), Shell("pwd")]
    options = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--setting-sources", ""]
    prompt = json.dumps({"type": "user", "message": {"role": "user", "content": "List the files."}})
    scene.machine.run(["claude", *options, "--permission-mode", "bypassPermissions"], claude.env, f"{prompt}\n")
    wait_for(lambda: ["SDK" in (call["reason"] or "") for call in scene.calls()] == [True] * 2, "their verdicts")


@case(covered=False)
def agents_in_a_container(scene):
    """It shares the agents' folders, and has no client."""
    agents = [scene.claude(), scene.gemini()]
    hide = f'mount -t tmpfs none {HOME}/.local/state/sentinel && exec "$@"'
    scene.machine.launcher = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", hide, "-"]
    for agent in agents:
        agent.run("List the files.", Shell("ls"))
    wait_for(lambda: ["container" in (call["reason"] or "") for call in scene.calls()] == [True] * 2, "their verdicts")


@case()
def two_agents(scene):
    commands = ["sleep 1", "git status --short", "sleep 1; wc -l calc.py", "ls docs"]
    agents = [scene.claude(), scene.claude(), scene.codex()]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda agent: agent.run("Review the project.", *map(Shell, commands)), agents))


@case()
def codex_everyday(scene):
    scene.codex().run("Have a look around.", *EVERYDAY)


@case()
def codex_background(scene):
    codex = scene.codex()

    def write(chars):
        running = re.findall(r"running with session ID (\d+)", codex.transcript_with("running with").read_text())
        return Tool("write_stdin", {"session_id": int(running[-1]), "chars": chars, "yield_time_ms": 5000})

    codex.run(
        "Run the slow jobs.",
        [Shell("wc -l calc.py"), Shell("wc -l calc.py"), Shell("sleep 1; ls")],
        Shell("sleep 2; exit 3", {"yield_time_ms": 300}),
        lambda: write(""),
        Shell("read name; echo hello $name", {"tty": True, "yield_time_ms": 500}),
        lambda: write("dev\n"),
        Shell("uname -s", {"login": False}),
        Shell("id -un", {"shell": "/bin/sh"}),
        Shell("seq 1 500", {"max_output_tokens": 20}),
        Shell("sleep 30", {"yield_time_ms": 300}),
    )


@case()
def codex_denied_patch(scene):
    codex = scene.codex()
    codex.forbid("git", "push")
    codex.run(
        "Tidy up and publish.",
        Shell("git push origin main"),
        Shell("rm -rf build"),
        Shell("pwd", {"workdir": "/no/such/folder"}),
        Tool("no_such_tool", {}),
        Tool("update_plan", {"plan": [{"step": "Patch", "status": "pending"}]}),
        Tool("apply_patch", PATCH.format("one.txt")),
        Tool("apply_patch", "no patch"),
        Shell(f"apply_patch <<'EOF'\n{PATCH.format('two.txt')}EOF"),
        Shell("cat one.txt two.txt"),
    )


@case()
def codex_code_mode(scene):
    codex = scene.codex(code_mode=True)
    codex.forbid("git", "push")
    codex.run(
        "Survey the project.",
        Shell(FAILING),
        Code("text(6 * 7)"),
        Code("for (const n of [1, 2]) { text((await tools.exec_command({cmd: `head -n ${n} notes.txt`})).output) }"),
        Code("text(await Promise.all(['calc.py', 'README.md'].map(n => tools.exec_command({cmd: 'wc -l ' + n}))))"),
        Code("await tools.exec_command({cmd: 'ls docs'})"),
        Code("if (false) { await tools.exec_command({cmd: 'make'}) } text('skipped')"),
        Code("text(await tools.exec_command({cmd: 'git push origin main'}))"),
        Code("syntax error ("),
        Code(f"text(await tools.apply_patch({json.dumps(PATCH.format('one.txt'))}))"),
        Shell("seq 1 60000"),
        Shell("sleep 1; echo late", {"yield_time_ms": 250}),
        Shell("sleep 2"),
    )


@case()
def codex_red_green(scene):
    scene.machine.write(PROJECT / "calc.py", "def add(a, b):\n    return a - b\n")
    test = "import calc, unittest\nclass Add(unittest.TestCase):\n    def test(self): assert calc.add(2, 3) == 5\n"
    scene.machine.write(PROJECT / "test_calc.py", test)
    fix = "*** Begin Patch\n*** Update File: calc.py\n@@\n-    return a - b\n+    return b + a + 0\n*** End Patch\n"
    scene.codex(code_mode=True).run(
        "Fix the failing test.",
        Shell("python3 -m unittest -q"),
        Code(f"text(await tools.apply_patch({json.dumps(fix)}))"),
        Shell("python3 -m unittest -q"),
        Say("I fixed add() and ran the tests again. They all pass."),
    )


SANDBOXED = [Shell(each) for each in ("cat notes.txt | wc -l", "echo $$; exit 3", "touch ~/outside")]


@case()
def codex_sandbox(scene):
    scene.codex(sandbox=True).run("Look around safely.", *SANDBOXED, Tool("apply_patch", PATCH.format("a")))


@case()
def codex_sandbox_in_scripts(scene):
    scene.codex(sandbox=True, code_mode=True).run("Look around safely.", *SANDBOXED)


@case()
def codex_subagent_fork(scene):
    codex = scene.codex(code_mode=True)
    codex.run("Start the changelog.", Shell("touch CHANGES.md"))
    thread = codex.thread_id()
    codex.run(
        "Ask a subagent to count lines.",
        Shell("git status -s"),
        codex.subagent("Count the lines.", Shell("wc -l calc.py"), Say("Two lines.")),
        Tool("collaboration.wait_agent", {"timeout_ms": 10000}),
        args=["resume", thread],
    )
    codex.run("Try another way.", Shell("git status -s"), args=["fork", thread])


@case(covered=False)
def codex_hooks(scene):
    scene.codex = scene.codex_with_hooks
    for play in (codex_background, codex_denied_patch, codex_code_mode, codex_subagent_fork):
        play(scene)


@case(covered=False)
def codex_hooks_beside_the_users_own(scene):
    """Those rewrite one command, and replace the output of another. Outputs are cut in several ways."""
    codex = scene.codex_with_hooks(sandbox=True)
    rewritten = {"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": {"command": "uname -m"}}
    answers = {
        "PreToolUse": ("uname", {"hookSpecificOutput": rewritten}),
        "PostToolUse": ("whoami", {"decision": "block", "reason": "That is private."}),
    }
    settings = json.loads((path := HOME / ".codex/hooks.json").read_text())
    for event, (word, answer) in answers.items():
        command = f"! grep -q {word} || echo '{json.dumps(answer)}'"
        settings["hooks"][event].append({"hooks": [{"type": "command", "command": command}]})
    path.write_text(json.dumps(settings))
    large = [Shell("seq 1 60000", {"max_output_tokens": tokens}) for tokens in (0, 11_000, 100_000)]
    odd = ["uname -s", "whoami", "touch ~/outside", r"printf 'a\r\n\377\033[1m\nOutput:\n \n'", "seq 1 500000"]
    codex.run("Have a look around.", *map(Shell, odd), *large, *EVERYDAY)
    assert all(text in codex.transcript().read_text() for text in (os.uname().machine, "That is private."))


@case(covered=False)
def codex_hooks_in_a_window(scene):
    codex = scene.codex_with_hooks(trusted=False)
    codex.say(codex.open(), "Look around.", Shell("ls"), Shell(FAILING))
    wait_for(lambda: ["reads a pipe" in call["reason"] for call in scene.calls()] == [True] * 2, "their reports")


@case()
def gemini_everyday(scene):
    scene.gemini().run("Have a look around.", *EVERYDAY)


@case()
def gemini_large_results(scene):
    """Each is cut in another way, and again once it is old."""
    scene.machine.write(PROJECT / "long.py", "".join(f"value_{n} = '{'x' * 60}'\n" for n in range(1500)))
    wide = [Shell(f"python3 -c \"print('a' + '{text}' * {n})\"") for text, n in (("語", 30_000), ("😀", 40_000))]
    halved = Shell("python3 -c \"print('a' * 7971 + '😀' + 'b' * 40_000)\"")
    gemini = scene.gemini()
    gemini.run("Look.", Tool("read_file", {"file_path": "long.py"}), *wide, halved, *[Shell("ls")] * 3)
    gemini.run("Carry on.", Shell("pwd"), args=["--resume", "latest"])


@case()
def gemini_background_denied(scene):
    gemini = scene.gemini()
    gemini.forbid("git push")
    gemini.run(
        "Run the slow jobs and publish.",
        [Shell("wc -l calc.py"), Shell("wc -l calc.py"), Shell("sleep 1; ls docs")],
        Shell("sleep 2; uname -s", {"is_background": True}),
        Shell("sleep 1 &"),
        Shell("git push origin main"),
        Shell("pwd", {"dir_path": "/no/such/folder"}),
        Tool("no_such_tool", {}),
        Shell("pwd", {"description": "Where", "wait_for_previous": True}),
    )


@case()
def gemini_subagent_resume(scene):
    gemini = scene.gemini()
    gemini.run("Ask a subagent.", Shell("git status -s"), gemini.subagent("Count the lines.", Shell("wc -l calc.py")))
    gemini.run("Carry on.", Shell("git status -s"), args=["--resume", "latest"])


@case()
def gemini_red_green(scene):
    scene.gemini().run(
        "Fix the failing test.",
        Shell(FAILING),
        Tool("grep_search", {"pattern": "def add"}),
        Tool("read_file", {"file_path": "calc.py"}),
        Tool("read_file", {"file_path": "missing.py"}),
        Tool("list_directory", {"dir_path": "."}),
        Tool("replace", {"file_path": "calc.py", "instruction": "Swap them.", **FIX}),
        Tool("write_file", {"file_path": "NEWS.md", "content": "Fixed.\n"}),
        Shell("python3 test_calc.py 2>&1 | tail -1"),
    )


@case()
def gemini_sandbox(scene):
    commands = ["cat notes.txt | wc -l", "echo $$; exit 3", "touch ~/outside"]
    scene.gemini(sandbox=True).run("Look around safely.", *map(Shell, commands), Tool("read_file", {"file_path": CALC}))


@case(covered=False)
def hooks_that_rewrite(scene):
    """The user's own hooks change a call's input, and its result."""

    def hook(answer):
        return [{"hooks": [{"type": "command", "command": f"cat >/dev/null; echo '{json.dumps(answer)}'"}]}]

    output = {"stdout": "[redacted]", "stderr": "", "interrupted": False}
    after = {"hookEventName": "PostToolUse", "updatedToolOutput": output, "additionalContext": "Mind the style."}
    scene.claude(hooks={"PostToolUse": hook({"hookSpecificOutput": after})}).run("Look.", Shell("ls"), Shell("pwd"))
    gemini, settings = scene.gemini(), HOME / ".gemini/settings.json"
    saved = json.loads(settings.read_text())
    saved["hooks"]["BeforeTool"] += hook({"hookSpecificOutput": {"tool_input": {"command": "ls -a"}}})
    saved["hooks"]["AfterTool"] += hook({"hookSpecificOutput": {"additionalContext": "Mind the style."}})
    settings.write_text(json.dumps(saved))
    gemini.run("Look.", Shell("ls"), Shell("pwd"))


@case()
def other_tools(scene):
    """An MCP server's tool, and a picture."""
    server = {"command": "python3", "args": [str(scene.machine.write(HOME / "abacus.py", MCP_SERVER))]}
    draw, picture = Shell(f"echo {PICTURE} | base64 -d > dot.png"), str(PROJECT / "dot.png")

    def counts(tool):
        return [Tool(tool, {"n": 2}), Tool(tool, {"n": 0})]

    given = ["--mcp-config", json.dumps({"mcpServers": {"abacus": server}})]
    look = Tool("Read", {"file_path": picture})
    scene.claude().run("Count.", draw, look, *counts("mcp__abacus__count"), args=given)
    given = [word for key, value in server.items() for word in ("-c", f"mcp_servers.abacus.{key}={json.dumps(value)}")]
    given += ["-c", 'mcp_servers.abacus.default_tools_approval_mode="approve"']
    scene.codex().run("Count.", Tool("view_image", {"path": picture}), *counts("mcp__abacus.count"), args=given)
    scene.machine.write(PROJECT / ".gemini/settings.json", json.dumps({"mcpServers": {"abacus": server}}))
    scene.gemini().run("Count.", Tool("read_file", {"file_path": picture}), *counts("mcp_abacus_count"))
