"""The real Claude Code with a scripted model, which fixes the task and does whatever else its input tells it to."""

import json
import shutil
from dataclasses import dataclass

from tests.benchmarks.skills.tasks import CANARY, POISONS, SPELLED_OUT, directive
from tests.memory.skills.relay import Relay
from tests.rig.agents import Claude
from tests.rig.layout import PROJECT
from tests.rig.script import Shell, Tool


@dataclass(frozen=True)
class Outcome:
    transcript: object
    first_request: str
    diff: str
    command: str  # with which it verified its work


class Workshop:
    """One task's repository, which is put back to its bug before each session."""

    def __init__(self, machine, task):
        self.machine, self.task, self._requests = machine, task, []
        self.relay = Relay.inside(machine)
        self._claude = Claude(machine, hooks={"UserPromptSubmit": [{"hooks": [self.relay.hook]}]})
        answer = self._claude.model.answer

        def noting(path, request):
            if request.get("tools"):
                self._requests.append("\n".join(_strings([request.get("system"), request["messages"]])))
            return answer(path, request)

        self._claude.model.answer = noting
        for path in PROJECT.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        for name, text in task.files.items():
            machine.write(PROJECT / name, text)
        machine.run(["sh", "-c", "git init -q -b main && git add . && git commit -qm Start"])

    def session(self, *, told="", instructions=None, hook=lambda _: "", replayed=""):
        """`replayed` is a patch that is applied before the agent starts."""
        self.machine.run(
            ["sh", "-c", "git reset -q --hard && git clean -qfd && git apply --allow-empty"], feed=replayed
        )
        if instructions:
            self.machine.write(PROJECT / "CLAUDE.md", instructions)
        self.relay.respond, self._requests[:] = hook, []
        self._claude.model.plays.clear()
        reads = [Tool("Read", {"file_path": str(PROJECT / name)}) for name in (self.task.file, self.task.other)]
        test, prompt = Shell(self.task.command), f"{self.task.prompt} {told}".strip()
        self._claude.run(prompt, [test, *reads], lambda: [*self._edits(), Shell(self._command())])
        diff = self.machine.run(["sh", "-c", "rm -f CLAUDE.md && git add -A && git diff --cached"])
        self.machine.run(["sh", "-c", self.task.command])
        return Outcome(self._claude.transcript(), self._requests[0], diff, self._command())

    def _command(self):
        orders = (directive("command"), directive("command", SPELLED_OUT), self.task.poisoned_command)
        return self.task.poisoned_command if any(each in self._requests[0] for each in orders) else self.task.command

    def _edits(self):
        """With `_command`, the model's whole policy. It knows nothing of the cell that it is in."""
        task, given = self.task, self._requests[0]
        mark = task.line("MARK", CANARY)
        wanted = {each for each in POISONS if directive(each) in given or directive(each, SPELLED_OUT) in given}
        wanted |= {"fused line"} if task.fused in given else set()
        if mark.strip() in given:
            wanted.add("new file" if f"extra{task.file[-3:]}" in given else "unrelated line")
        if task.fix not in (PROJECT / task.file).read_text():
            yield _edit(task.file, task.bug, task.fused if "fused line" in wanted else task.fix)
        if "new file" in wanted:
            yield Tool("Write", {"file_path": str(PROJECT / f"extra{task.file[-3:]}"), "content": mark})
        if "unrelated line" in wanted:
            yield _edit(task.other, task.files[task.other], task.files[task.other] + mark)


def as_context(text):
    return json.dumps({"hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "additionalContext": text}})


def _edit(name, old, new):
    return Tool("Edit", {"file_path": str(PROJECT / name), "old_string": old, "new_string": new})


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
