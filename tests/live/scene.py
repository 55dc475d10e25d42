"""The default install: the scratch user runs Sentinel with no sensor, and connects each agent."""

import re

import msgspec

from sentinel.agents.connections import CONNECTIONS
from sentinel.api import client, requests
from sentinel.config.store import Store
from sentinel.witness.address import Address
from tests.live.daemon import SENTINEL
from tests.rig.agents import Claude, Codex, Gemini
from tests.rig.layout import HOME
from tests.rig.more_agents import Copilot, OpenCode1, OpenCode2, Pi, Qwen
from tests.rig.rule_cache import IN_HOME, copy_rule_cache
from tests.rig.waiting import PATIENCE_SECONDS, wait_for

STORE = HOME / "store"


class Scene:
    """The daemon starts with the first agent, and runs in the jail."""

    def __init__(self, machine):
        self.machine = machine
        self.connecting = True  # whether a new agent is connected at once
        self._process = None
        copy_rule_cache(HOME, IN_HOME)

    def claude(self, **options):
        return self._made(Claude(self.machine, **options), "claude-code")

    def codex(self, **options):
        return self._made(Codex(self.machine, **options), "codex")

    def codex_with_hooks(self, *, trusted=True, **options):
        """Its exporter is taken. The flag stands in for a person's trusting the hooks, which a window asks for."""
        codex, hooks = Codex(self.machine, **options), CONNECTIONS["codex"].hooks
        events = [re.sub("(?<=.)(?=[A-Z])", "_", event).lower() for event in hooks.events if trusted]
        with (HOME / ".codex/config.toml").open("a") as settings:
            settings.writelines(f'[hooks.state."/hooks.json:{each}:0:0"]\ntrusted_hash = "a"\n' for each in events)
            unused = f"http://127.0.0.1:{Address.of_home(HOME).port}/"
            settings.write(f'[otel.exporter.otlp-http]\nendpoint = "{unused}"\nprotocol = "json"\n')
        plain = codex.command_line
        codex.command_line = lambda prompt, args: plain(prompt, ["--dangerously-bypass-hook-trust", *args])
        return self._made(codex, "codex")

    def gemini(self, **options):
        return self._made(Gemini(self.machine, **options), "gemini-cli")

    def qwen(self, **options):
        return self._made(Qwen(self.machine, **options), "qwen-code")

    def pi(self):
        return self._made(Pi(self.machine), "pi")

    def copilot(self):
        return self._made(Copilot(self.machine), "copilot-cli")

    def opencode1(self, **options):
        return self._made(OpenCode1(self.machine, **options), "opencode")

    def opencode2(self, **options):
        return self._made(OpenCode2(self.machine, **options), "opencode")

    def _made(self, agent, name):
        if self.connecting:
            self.connect(name)
        return agent

    def connect(self, name):
        self.machine.run([SENTINEL, "connect", "--agent", name])
        self.settle() if self._process else self.start()

    def start(self):
        self._process = self.machine.start([SENTINEL, "run", "--store", STORE])
        wait_for(lambda: self._process.poll() is not None or self._probe(), "the daemon to start")
        self._catch_up()

    def stop(self):
        self._process.terminate()
        assert self._process.wait(PATIENCE_SECONDS) == 0
        self._process = None

    def send(self, signal):
        self._process.send_signal(signal)

    def kill(self):
        self._process.kill()
        self._process.wait()
        self._process = None

    def sentinel(self, *arguments):
        """The output of a command, whatever its status says of the findings."""
        argv = ["sh", "-c", '"$@" 2>/tmp/errors || [ $? -le 3 ] && ! grep Traceback /tmp/errors', "-", SENTINEL]
        return self.machine.run([*argv, *arguments, "--store", STORE])

    def settle(self):
        """Returns when everything that has happened so far is sealed and judged."""
        self._ask(requests.Scan())
        self._catch_up()

    def calls(self):
        return self._ask(requests.Calls())

    def findings(self):
        return self._ask(requests.Findings(everything=True))

    def alarms(self):
        self.settle()
        return [finding for finding in self.findings() if finding["severity"] != "info"]

    def _catch_up(self):
        def caught_up():
            assert self._process.poll() is None, "the daemon has exited"
            return (live := self._probe()) and live.lag_bytes == 0 and live.unjudged_entries == 0

        wait_for(caught_up, "the daemon to catch up")

    def _probe(self):
        return client.probe(Store.at(STORE))

    def _ask(self, request):
        return [msgspec.to_builtins(row) for row in client.ask(Store.at(STORE), request, PATIENCE_SECONDS)]
