"""What `memory check` says an agent never loads, against what the real agent sends to its model."""

import json
import re

import pytest

from sentinel.config.memory import MemorySettings
from sentinel.memory.check import check_folder
from tests.rig.agents import Claude, Codex, Gemini
from tests.rig.layout import HOME, PROJECT
from tests.rig.script import Say

pytestmark = pytest.mark.xdist_group("live")

MEMORY = HOME / ".claude/projects" / re.sub(r"\W", "-", str(PROJECT)) / "memory"


def numbered(count, width, filler="a"):
    return "".join(f"L{number:03}x".ljust(width, filler) + "z\n" for number in range(count))


def sent_by(agent):
    requests, answer = [], agent.model.answer

    def overheard(path, request):
        requests.append(json.dumps(request, ensure_ascii=False))
        return answer(path, request)

    agent.model.answer = overheard
    agent.run("Say hello.", Say("Hello."))
    return "\n".join(requests)


def first_line_missing(text, sent):
    # The agent's own warning quotes a line, in quotes.
    loaded = re.findall(r'(?<!")L\d{3}x[^z\\]*z', sent)
    return next(number for number, line in enumerate(text.splitlines(), 1) if line[:1] == "L" and line not in loaded)


def problems(folder):
    return check_folder(folder, MemorySettings()).problems


@pytest.mark.parametrize(
    "index",
    [
        "---\na: b\n---\n\n# Index\n\n<!--\nold\n-->\n\ntext\n<!-- old -->\n" + numbered(250, 8),
        numbered(190, 198, "陶"),
        numbered(190, 198).replace("\n", "\r\n"),
    ],
    ids=["lines", "characters", "crlf"],
)
def test_claude_code_cuts_its_index_there(machine, index):
    machine.write(MEMORY / "MEMORY.md", index)
    assert [each.line for each in problems(MEMORY)] == [first_line_missing(index, sent_by(Claude(machine)))]


def test_codex_cuts_its_instructions_there(machine):
    text = machine.write(PROJECT / "AGENTS.md", numbered(400, 98)).read_text()
    assert [each.line for each in problems(PROJECT)] == [first_line_missing(text, sent_by(Codex(machine)))]


@pytest.mark.parametrize(("agent", "name"), [(Claude, "CLAUDE.md"), (Gemini, "GEMINI.md")])
def test_imports_end_there(machine, agent, name):
    machine.write(PROJECT / name, "@hop1.md\n")
    for hop in range(1, 9):
        machine.write(PROJECT / f"hop{hop}.md", f"reached{hop} @hop{hop + 1}.md\n")
    last = max(re.findall(r"reached(\d)", sent_by(agent(machine))))
    assert [each.file for each in problems(PROJECT)] == [f"hop{last}.md"]
