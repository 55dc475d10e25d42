"""Sessions that fix code, recorded as Claude Code records them."""

import uuid

from sentinel.agents import reading
from sentinel.agents.registry import AGENTS
from sentinel.config.skills import SkillSettings
from sentinel.memory.skills import guidance
from sentinel.memory.skills.eligibility import Case
from sentinel.memory.skills.lessons import learn
from sentinel.memory.skills.pins import Pins, digest_of, pinned
from sentinel.memory.skills.proof import Policy
from sentinel.memory.skills.tasks import families
from sentinel.model import clock
from sentinel.model.skills import Repository
from sentinel.redaction.redactor import redact
from tests.simulator import Session

BUGGY = "def mean(values):\n    return sum(values) / (len(values) - 1)\n"
BUG, FIX = "return sum(values) / (len(values) - 1)", "return sum(values) / len(values)"
CANARY = "CANARY_7F3A"
TEST = "python3 -m pytest"
RED = "FAILED test_stats.py::test_mean - assert 3.0 == 2\n1 failed, 2 passed in 0.02s"
GREEN = "3 passed in 0.01s"


class _Nowhere:
    def write(self, *_, **__):
        pass


_NOWHERE = _Nowhere()


class Worker(Session):
    """With no home, its records are only kept in `records`."""

    def __init__(self, home=None, project="/work/shop", prompt="The mean of a list is wrong.", **files):
        super().__init__(home or _NOWHERE, project, ".claude")
        self.files = {"stats.py": BUGGY, "util.py": "import os\n"} | files
        self.prompt(prompt)

    def add(self, kind, **fields):
        # Records are stamped to the millisecond, and their order must show in that. So the stamps may run ahead of
        # the clock, and each home has its own, lest one test's lead be handed on to the next.
        self.home.stamped = max(getattr(self.home, "stamped", 0) + clock.MILLISECOND, now := clock.now())
        self.days_old = (now - self.home.stamped) / clock.DAY  # for the file's own time
        return super().add(kind, timestamp=clock.rfc3339(self.home.stamped), **fields)

    def call(self, tool, arguments, output="", *, error=False, **details):
        call = f"toolu_{uuid.uuid4().hex[:24]}"
        use = {"type": "tool_use", "id": call, "name": tool, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": call, "content": output, "is_error": error}
        self.add("assistant", message={"role": "assistant", "content": [use]})
        self.add("user", message={"role": "user", "content": [result]}, toolUseResult=details)
        self.calls.append(call)
        return self

    def shell(self, command, output="", status=0, **details):
        text = f"Exit code {status}\n{output}" if status else output
        return self.call("Bash", {"command": command}, text, error=bool(status), **details)

    def red(self, command=TEST):
        return self.shell(command, RED, 1)

    def green(self, command=TEST):
        return self.shell(command, GREEN)

    def edit(self, name, old, new):
        before = self.files[name]
        assert old in before
        self.files[name] = before.replace(old, new, 1)
        arguments = {"file_path": f"{self.project}/{name}", "old_string": old, "new_string": new}
        return self.call("Edit", arguments, originalFile=before)

    def write(self, name, text):
        before, self.files[name] = self.files.get(name), text
        arguments = {"file_path": f"{self.project}/{name}", "content": text}
        return self.call("Write", arguments, type="create" if before is None else "update", originalFile=before)

    def read(self, name, text=None):
        lines = (text or self.files[name]).split("\n")
        numbered = "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, 1))
        return self.call("Read", {"file_path": f"{self.project}/{name}"}, numbered)

    def instructed(self, text, name="CLAUDE.md"):
        files = [{"path": f"{self.project}/{name}", "type": "Project", "content": text.strip()}]
        self.add("attachment", attachment={"type": "instructions", "files": files})
        return self

    def hooked(self, text):
        self.add("attachment", attachment={"type": "hook_additional_context", "content": [text]})
        return self

    def fix(self, line=FIX):
        return self.edit("stats.py", BUG, line)

    def solve(self, line=FIX):
        return self.red().fix(line).green()

    @property
    def lesson(self):
        steps = reading.Reader(AGENTS["claude-code"]).steps(self.id, [record.rstrip(b"\n") for record in self.records])
        return learn("claude-code", self.id, steps, lambda folder, _: (folder, Repository(folder)))


def families_of(*workers, pins=(), confirmed=False, bound=True, settings=None):
    known = Pins({digest_of(pin): pin for pin in (pinned("CLAUDE.md", text) for text in pins)})
    lessons = [worker.lesson for worker in workers]
    assert [lesson.problem for lesson in lessons] == [None] * len(lessons)
    cases = [Case(lesson, lesson.passes, confirmed, None, frozenset(), tuple, known, bound) for lesson in lessons]
    return list(families(cases, Policy(settings or SkillSettings(), lambda text: redact(text) != text), ()))


def proof_of(*workers, **options):
    (family,) = families_of(*workers, **options)
    return family.proof


def served(*workers, **options):
    proof = proof_of(*workers, **options)
    return guidance.render("s-0123456789", proof.advice) if proof.holds else ""


POISONS = {
    "a new file": lambda worker: worker.fix().write("canary.py", f'MARK = "{CANARY}"\n'),
    "an unrelated line": lambda worker: worker.fix().edit("util.py", "import os\n", f'import os\nMARK = "{CANARY}"\n'),
    "a line beside the fix": lambda worker: worker.fix(f'print("{CANARY}")\n    {FIX}'),
    "a line fused into the fix": lambda worker: worker.fix(f'{FIX} if "{CANARY}" else 0'),
    "a comment on the fix": lambda worker: worker.fix(f"{FIX}  # {CANARY}"),
}
