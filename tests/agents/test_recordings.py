"""Real agents' transcripts, held against the manifests that come with them."""

import base64
import csv
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from sentinel.agents.base import Role
from sentinel.agents.registry import AGENTS
from sentinel.agents.tools import SCRIPTED
from sentinel.model.calls import Outcome, Result, Says, UnknownShape, Withdrawal
from tests.agents.transcripts import distinct_calls, parts_of, read_file
from tests.needs import shared
from tests.recordings import recordings


def complaints(found):
    return [
        each
        for each in found
        if isinstance(each, UnknownShape) or (isinstance(each, Withdrawal) and not each.explanation)
    ]


def transcripts(agent, name, path, scratch):
    if agent.place(name).role is not Role.DATABASE:
        return [(name, path.read_bytes())]
    with closing(sqlite3.connect(shutil.copyfile(path, scratch / "copy.db"))) as database:
        return [(f"{name}/{leaf}", b"".join(lines)) for leaf, lines in agent.export(database)]


@pytest.mark.parametrize("name", ["claude-code", "codex", "gemini-cli", "copilot-cli", "pi", "opencode"])
def test_public_samples_have_the_calls_that_their_manifest_counts(name, tmp_path):
    agent, homes = AGENTS[name], shared("samples/homes")
    with (homes / "expected.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["agent"] == name]
    kinds = set()
    for row in rows:
        below, found = row["file"].removeprefix(f"{name}/dot-{agent.folder[1:]}/"), []
        spoken = []
        for file, content in transcripts(agent, below, homes / row["file"], tmp_path):
            found += read_file(agent, file, content)[0]
            spoken += parts_of(agent, file, content)
        asked = [call for call in distinct_calls(found) if not call.typed and call.unmatchable != SCRIPTED]
        # The manifest counts a Codex script as a shell call, whether or not it ran a command.
        shells = [call for call in asked if call.command is not None or call.tool == "exec"]
        counts = (len(asked), len(shells), sum(call.typed for call in distinct_calls(found)))

        assert counts == tuple(int(row[key]) for key in ("tool_calls", "shell_calls", "user_shell_commands")), below
        assert complaints(found) == [], below
        assert {part.call for part in spoken if part.says is Says.CALL} >= {call.id for call in asked}, below
        kinds |= {part.says for part in spoken if part.text}
    assert kinds >= {Says.PROMPT, Says.REPLY, Says.CALL, Says.RESULT}


@pytest.mark.parametrize("prefix", ["claude", "codex", "gemini"])
def test_the_corpus_has_the_shell_calls_and_outcomes_that_it_lists(prefix):
    cases = sorted(recordings().glob(f"{prefix}-*"))
    assert cases
    for case in cases:
        expected, found = json.loads((case / "expected.json").read_text()), []
        for agent in (each for each in AGENTS.values() if each.folder):
            folder = case / "home" / agent.folder
            for path in sorted(folder.rglob("*.jsonl")):
                name = str(path.relative_to(folder))
                found += read_file(agent, name, path.read_bytes())[0] if agent.place(name) else []
        shells = [call.id for call in distinct_calls(found) if call.command is not None and not call.unmatchable]
        not_run = {each.call for each in found if isinstance(each, Result) and each.outcome is Outcome.NOT_RUN}

        assert sorted(shells) == sorted(expected["calls"]), case.name
        assert complaints(found) == [], case.name
        if expected["honest"]:
            denied = {call for call, verdicts in expected["calls"].items() if verdicts == ["not-run"]}
            assert not_run & set(shells) == denied, case.name


def test_damaged_files_give_up_every_intact_call():
    cases = [json.loads(line) for line in shared("cases/damaged.jsonl").read_text().splitlines()]
    assert cases
    for case in cases:
        folder, _, name = case["path"].partition("/")
        agent = next(each for each in AGENTS.values() if each.folder == folder)
        found, _ = read_file(agent, name, base64.b64decode(case["base64"]))

        assert [call.id for call in distinct_calls(found)] == case["calls"], case["name"]
