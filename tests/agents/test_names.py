"""All that Sentinel knows of an agent lies in sentinel/agents/, so that no list elsewhere can drift."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import sentinel
from sentinel.agents import instructions, loading
from sentinel.agents.registry import AGENTS

SOURCE = Path(sentinel.__file__).parent
COMMON_WORDS = {"other", "pi", "cursor"}  # these count only as a whole string, or with their folder's dot
KNOWN = [agent for agent in AGENTS.values() if agent.folder]
WORDS = {word for agent in KNOWN for word in (agent.name.partition("-")[0], agent.variable) if word} - COMMON_WORDS
WORDS.remove("XDG_DATA_HOME")  # which moves Sentinel's own store too
FILES = {*instructions.LOADED_BY, *instructions.IN_PROJECT, *(agent.folder for agent in KNOWN)}
NAMED = re.compile(
    "|".join([*map(re.escape, WORDS), *(rf"{re.escape(name)}\b" for name in FILES), *(f"^{a.name}$" for a in KNOWN)]),
    re.IGNORECASE,
)


def names_in(source):
    """Of the strings and identifiers. Comments, docstrings and a help text's "Such as" may give examples."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Constant):
            is_code = isinstance(node.value, str | bytes) and id(node) not in docstrings
            words = [str(node.value).partition("Such as")[0]] if is_code else []
        else:
            fields = (getattr(node, field, None) for field in ("id", "attr", "name", "arg", "module"))
            words = [word for word in fields if isinstance(word, str) and word.lower() not in COMMON_WORDS]
        yield from (f"{node.lineno}: {word}" for word in words if NAMED.search(word))


def test_no_agent_is_named_outside_its_package():
    files = [file for file in SOURCE.rglob("*.py") if not file.is_relative_to(SOURCE / "agents")]
    assert [f"{file.relative_to(SOURCE)}:{hit}" for file in files for hit in names_in(file.read_text())] == []


@pytest.mark.parametrize(
    "line",
    [
        'a = b == "pi"',
        'a = f"{b}/.cursor/c"',
        'a = "AGENTS.md"',
        "def is_codex(): ...",
        "import sentinel.agents.qwen_code",
    ],
)
def test_each_way_to_name_one_is_seen(line):
    assert list(names_in(line))


def test_each_instruction_file_has_one_agent_whose_rules_it_follows():
    paths = [path for agent in KNOWN for path in (*agent.instructions.files, *agent.instructions.at_top)]
    assert len(paths) == len(set(paths))


def test_the_commit_hook_knows_every_instruction_file_and_loads_no_parser():
    assert set(instructions.LOADED_BY) == loading.FILE_NAMES
    script = "import sys, sentinel.cli.memory.guard; sys.exit('sentinel.agents.registry' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
