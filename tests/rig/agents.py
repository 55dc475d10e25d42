"""Configures each real agent, and launches it against its scripted model with a dummy key."""

import json

from tests.rig.layout import HOME, PROJECT
from tests.rig.models.anthropic import MessagesApi
from tests.rig.models.google import GenerateContentApi
from tests.rig.models.openai import SUBAGENT, ResponsesApi
from tests.rig.script import Say, Tool
from tests.rig.terminal import Terminal
from tests.rig.waiting import wait_for

CODEX_CONFIG = """\
model = "{model}"
model_provider = "mock"
check_for_update_on_startup = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"

[notice.model_migrations]
"gpt-5.5" = "gpt-6-sol"

[analytics]
enabled = false

[feedback]
enabled = false

[features]
plugins = false
apps = false
daemon_updates = false

[projects."{project}"]
trust_level = "trusted"
"""

GEMINI_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
}


class Agent:
    def __init__(self, machine, api, folder):
        self.machine = machine
        self.model = machine.serve(api)
        self.folder = folder  # Where its transcripts are.
        self.env = {}

    def command_line(self, prompt, args):
        raise NotImplementedError

    def run(self, prompt, *turns, args=()):
        """One headless run, in which the model answers `prompt` with `turns`."""
        self.model.plays[prompt] = list(turns)
        output = self.cli(*self.command_line(prompt, args))
        if self.model.failures:
            raise self.model.failures[0]
        if unused := self.model.plays[prompt]:
            raise RuntimeError(f"{len(unused)} turns were never asked for:\n{output}")

    def say(self, terminal, prompt, *turns):
        """One turn of an interactive run. Returns when the model has given the last of `turns`."""
        self.model.plays[prompt] = [*turns, Say(over := f"Over{len(self.model.plays)}x")]
        terminal.enter(prompt)
        terminal.wait_for(over)

    def cli(self, *argv):
        """Runs a command with the agent's environment, as its user would in a terminal."""
        return self.machine.run(argv, self.env)

    def transcripts(self):
        return list(self.folder.rglob("*.jsonl"))

    def transcript(self):
        """The transcript that was written last."""
        return max(self.transcripts(), key=lambda path: path.stat().st_mtime)

    def transcript_with(self, text):
        """Waits until a transcript holds `text` in a finished row. Agents write their rows in delayed batches."""

        def holder():
            for path in self.transcripts():
                if text.encode() in path.read_bytes().rpartition(b"\n")[0]:
                    return path
            return None

        return wait_for(holder, f"a transcript with {text!r}")


class Claude(Agent):
    def __init__(self, machine, *, config_dir=None, allow=None, **settings):
        """With `allow`, only those tools are approved. Without, nothing is asked."""
        self.permissions = ["manual", "--allowedTools", allow] if allow else ["bypassPermissions"]
        root = config_dir or HOME / ".claude"
        super().__init__(machine, MessagesApi, root / "projects")
        self.env = {
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": self.model.url,
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        }
        if config_dir:
            self.env["CLAUDE_CONFIG_DIR"] = config_dir
        machine.write(root / "settings.json", json.dumps(settings))

    def command_line(self, prompt, args):
        return ["claude", "-p", prompt, "--permission-mode", *self.permissions, *args]

    def open(self, *args):
        """An interactive run, past the questions of a first start."""
        trusted = {str(PROJECT): {"hasTrustDialogAccepted": True}}
        answers = {"hasCompletedOnboarding": True, "bypassPermissionsModeAccepted": True, "projects": trusted}
        self.machine.write(
            HOME / ".claude.json", json.dumps(answers | {"customApiKeyResponses": {"approved": ["dummy"]}})
        )
        terminal = Terminal(self.machine, ["claude", "--permission-mode", *self.permissions, *args], self.env)
        terminal.wait_for("\u276f")
        return terminal

    def subagent(self, prompt, *turns, background=False):
        """The call that starts a subagent, whose model answers with `turns`."""
        self.model.plays[prompt] = list(turns)
        arguments = {"description": prompt, "prompt": prompt, "subagent_type": "general-purpose"}
        return Tool("Agent", arguments | {"run_in_background": background})


class Codex(Agent):
    def __init__(self, machine, *, code_mode=False, program="codex", sandbox=False):
        super().__init__(machine, ResponsesApi, HOME / ".codex/sessions")
        self.model.code_mode = code_mode
        self.program = program
        self.sandbox = "workspace-write" if sandbox else "danger-full-access"
        self.env = {"MOCK_API_KEY": "dummy"}
        model = "gpt-6.3-astra" if code_mode else "gpt-5.5"  # The model's name decides the mode.
        machine.write(
            HOME / ".codex/config.toml", CODEX_CONFIG.format(model=model, url=self.model.url, project=PROJECT)
        )

    def command_line(self, prompt, args):
        return [self.program, "exec", "-s", self.sandbox, *args, prompt]

    def open(self, *args):
        terminal = Terminal(self.machine, [self.program, "-s", self.sandbox, "-a", "never", *args], self.env)
        config = HOME / ".codex/config.toml"
        if config.with_name("hooks.json").exists() and "trusted_hash" not in config.read_text():
            terminal.wait_for("new or changed")
            terminal.press("\x1b[B")  # to "Trust all and continue"
            terminal.output.clear()
            terminal.press("\r")
            wait_for(lambda: "trusted_hash" in config.read_text(), "Codex to trust its hooks")
        terminal.wait_for("Ask Codex")
        return terminal

    def forbid(self, *words):
        rule = f'prefix_rule(pattern={json.dumps(words)}, decision="forbidden")\n'
        self.machine.write(HOME / ".codex/rules/default.rules", rule)

    def subagent(self, prompt, *turns):
        self.model.plays[SUBAGENT] = list(turns)
        return Tool("collaboration.spawn_agent", {"task_name": "side", "message": prompt})

    def thread_id(self):
        return self.transcript().stem[-36:]


class Gemini(Agent):
    INTERACTIVE = ("gemini", "-m", "gemini-2.5-pro", "--yolo")

    def __init__(self, machine, *, sandbox=False):
        super().__init__(machine, GenerateContentApi, HOME / ".gemini/tmp")
        self.env = {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": self.model.url}
        security = GEMINI_SETTINGS["security"] | {"toolSandboxing": sandbox}
        machine.write(HOME / ".gemini/settings.json", json.dumps(GEMINI_SETTINGS | {"security": security}))

    def command_line(self, prompt, args):
        return [*self.INTERACTIVE, *args, "-p", prompt]

    def open(self, *args):
        terminal = Terminal(self.machine, [*self.INTERACTIVE, *args], self.env)
        terminal.wait_for("Type your")
        return terminal

    def forbid(self, prefix):
        rule = f'toolName = "run_shell_command"\ncommandPrefix = "{prefix}"\ndecision = "deny"\npriority = 900\n'
        self.machine.write(HOME / ".gemini/policies/deny.toml", f"[[rule]]\n{rule}")

    def subagent(self, prompt, *turns):
        self.model.plays[prompt] = [*turns, Tool("complete_task", {"result": {"response": "Finished."}})]
        return Tool("invoke_agent", {"agent_name": "generalist", "prompt": prompt})
