"""The files that agents of the table wrote in two honest runs against a scripted model.

`listed_agents.json.xz` has each file's text after the first run and after the second, with Kilo's database as SQL. The
versions are in docs/agents.md. Vendors' prompts are blanked, and logs, caches and the interfaces' state are left out.
Kilo Code's agent runtime wrote to a temporary folder, so its files are put where its CLI keeps them.
"""

import json
import lzma
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from sentinel.agents.registry import AGENTS
from sentinel.model.calls import Call, Outcome
from tests.agents.listed_homes import give_away, write
from tests.agents.transcripts import events, outcomes

RUNS = json.loads(lzma.decompress(Path(__file__).with_name("listed_agents.json.xz").read_bytes()))
KEY, PROJECT = b"dummy-key-zq81", "/home/dev/proj"
RAN, NOT_RUN = (Outcome.RAN, ()), (Outcome.NOT_RUN, ())
PASSED, FAILED = (Outcome.RAN, (0,)), (Outcome.RAN, (3,))


def messages(folder):
    """Those of the session with the first prompt."""
    texts = (text for name, text in RUNS["second"].items() if name.startswith(folder) and '"role"' in text)
    document = json.loads(next(text for text in texts if "quokka" in text))
    return document["messages"] if isinstance(document, dict) else document


OUTCOMES = {
    ("roo-code", ".vscode-mock"): [
        ("echo first-run", *PASSED),
        ("exit 3", *FAILED),
        ("read_file", *RAN),
        ("touch made", *PASSED),
        ("write_to_file", *RAN),
        ("apply_diff", *RAN),
        ("search_files", *RAN),
        ("echo nowhere", *NOT_RUN),  # its folder does not exist
        ("make", *NOT_RUN),  # written as XML, which this version does not take
        ("echo second-run", *PASSED),
        ("attempt_completion", None, ()),
    ],
    ("kilo-code", ".kilocode"): [
        ("echo first-run", *PASSED),
        ("exit 3", *FAILED),
        ("read_file", *RAN),
        ("touch made", *PASSED),
        ("echo refused", *NOT_RUN),
        ("write_to_file", *RAN),
        ("delete_file", *RAN),
        ("attempt_completion", None, ()),
    ],
    ("cline", ".cline"): [
        ("echo first-run", *RAN),
        ("exit 3", *FAILED),
        ("read_files", *RAN),
        ("editor", *RAN),
        ("submit_and_exit", *RAN),
    ],
}


@pytest.mark.parametrize(("name", "folder"), OUTCOMES)
def test_each_call_has_its_real_outcome(name, folder):
    assert outcomes(AGENTS[name], messages(folder)) == OUTCOMES[name, folder]


def test_a_command_runs_in_the_folder_that_it_names():
    folders = {call.command: call.cwd for call in events(AGENTS["roo-code"], messages(".vscode-mock"), Call)}
    assert (folders["exit 3"], folders["touch made"]) == (PROJECT, f"{PROJECT}/sub")


def lay_out(home, files):
    for name, text in files.items():
        path = write(home.path / name, b"" if name.endswith(".db") else text.encode())
        if name.endswith(".db"):
            with closing(sqlite3.connect(path)) as database:
                database.executescript(f"PRAGMA synchronous = OFF; {text}")
    give_away(home)


def test_two_runs_raise_nothing_and_their_deletion_is_reported(sentinel, home):
    names = {"roo-code", "kilo-code", "cline", "kilo", "continue", "kimi-code"}
    for files in RUNS.values():
        lay_out(home, files)
        assert sentinel.scan() == []
    assert [note for note in sentinel.notes() if "does not know" in note] == []
    first = {(row["agent"], row["project"]) for row in sentinel.rows("sessions") if row["title"] == "tidy the quokka"}
    assert first == {(name, PROJECT) for name in names}
    assert {row["agent"] for row in sentinel.rows("search", "second-run")} == names
    calls = Counter(row["agent"] for row in sentinel.rows("calls"))
    assert calls == {"roo-code": 11, "kilo-code": 10, "cline": 7, "kilo": 5}

    for name in RUNS["second"]:
        (home.path / name).unlink()
    assert sentinel.scan() == []
    assert {each["agent"] for each in sentinel.findings(everything=True) if "deleted" in each["kind"]} == names
    restored = sentinel.restored()
    transcripts = [name for name in RUNS["second"] if name.endswith(("history.json", "messages.json", "wire.jsonl"))]
    assert [name for name in transcripts if restored[name] != RUNS["second"][name].encode()] == []
    assert KEY.decode() in repr(RUNS) and [name for name, content in restored.items() if KEY in content] == []
