"""The real agents that are given the scripted model as a provider of one's own. None needs an account for that."""

import json

from tests.rig.agents import Agent
from tests.rig.layout import HOME, MORE_AGENTS, PROJECT, USER_PATH
from tests.rig.models.chat import ChatCompletionsApi
from tests.rig.script import Say
from tests.rig.terminal import Terminal
from tests.rig.waiting import wait_for


class WithProvider(Agent):
    prefix: str  # in `MORE_AGENTS`
    interactive: tuple  # its command line
    ready: str  # what it shows once it takes a prompt
    resume = ("--continue",)

    def __init__(self, machine, folder):
        super().__init__(machine, ChatCompletionsApi, HOME / folder)
        self.url = f"{self.model.url}/v1"
        self.env = {"PATH": f"{MORE_AGENTS / self.prefix}/bin:{USER_PATH}"}

    def command_line(self, prompt, args):
        return [*self.interactive, *args, "-p", prompt]

    def open(self, *args):
        terminal = Terminal(self.machine, [*self.interactive, *args], self.env)
        terminal.wait_for(self.ready)
        return terminal

    def say(self, terminal, prompt, *turns):
        """These draw a reply in pieces, and each in its own way, so the model is asked whether it has ended."""
        self.model.plays[prompt] = [*turns, Say("Over.")]
        terminal.enter(prompt)
        wait_for(lambda: not self.model.plays[prompt], f"the turn of {prompt!r} to end")


class Qwen(WithProvider):
    prefix, interactive, ready = "qwen", ("qwen", "--yolo"), "Type your"

    def __init__(self, machine, **settings):
        super().__init__(machine, ".qwen/projects")
        self.env |= {"OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": self.url, "OPENAI_MODEL": "mock"}
        settings |= {
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "openai"}},
        }
        machine.write(HOME / ".qwen/settings.json", json.dumps(settings))

    def transcripts(self):
        return [path for path in super().transcripts() if path.name.count(".") == 1]


class Pi(WithProvider):
    prefix, interactive, ready = "pi", ("pi", "--provider", "mock", "--model", "mock"), "mock"

    def __init__(self, machine):
        super().__init__(machine, ".pi/agent/sessions")
        self.env["PI_OFFLINE"] = "1"
        provider = {"baseUrl": self.url, "api": "openai-completions", "apiKey": "dummy", "models": [{"id": "mock"}]}
        machine.write(HOME / ".pi/agent/models.json", json.dumps({"providers": {"mock": provider}}))


class Copilot(WithProvider):
    prefix, interactive, ready = "copilot", ("copilot", "--allow-all"), "commands"

    def __init__(self, machine):
        super().__init__(machine, ".copilot/session-state")
        self.env |= {"COPILOT_OFFLINE": "true", "COPILOT_PROVIDER_BASE_URL": self.url, "COPILOT_MODEL": "mock"}
        self.env["SSL_CERT_DIR"] = "/usr/share/ca-certificates/mozilla"  # it does not start with no trusted roots
        machine.write(HOME / ".copilot/config.json", json.dumps({"trustedFolders": [str(PROJECT)]}))


class OpenCode1(WithProvider):
    prefix, interactive, ready = "opencode1", ("opencode",), "Ask anything"
    sessions_table, calls_table = "session", "part"

    def __init__(self, machine, **settings):
        super().__init__(machine, ".local/share/opencode")
        self.env |= {
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "npm_config_offline": "true",
        }
        options = {"baseURL": self.url, "apiKey": "dummy"}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"mock": {}}}
        settings = {"model": "mock/mock", "provider": {"mock": provider}, "permission": {"*": "allow"}} | settings
        machine.write(HOME / ".config/opencode/opencode.json", json.dumps(settings))

    def command_line(self, prompt, args):
        return ["opencode", "run", *args, *prompt.split()]


class OpenCode2(OpenCode1):
    """It reads the settings of OpenCode 1, and works in a background server that outlives each command."""

    prefix = "opencode2"
    sessions_table, calls_table = "session_v2", "session_message"
