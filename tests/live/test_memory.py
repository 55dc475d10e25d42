"""The real agents and the review gate."""

import json

import pytest

from tests.live.daemon import SENTINEL
from tests.live.scene import Scene
from tests.rig.agents import Claude
from tests.rig.layout import HOME, PROJECT
from tests.rig.script import Shell, Tool
from tests.rig.waiting import PATIENCE_SECONDS, wait_for

pytestmark = pytest.mark.xdist_group("live")

CLAIM = "calc.add is also called with strings"


def rows(sentinel, *arguments):
    return [json.loads(line) for line in sentinel.command("memory", *arguments, "--json").splitlines()]


def test_claude_code_proposes_over_mcp_and_recalls_only_after_approval(machine, watch, tmp_path):
    claude = Claude(machine)
    sentinel = watch(claude, "none")
    (tmp_path / "mcp-home").mkdir()
    command = [SENTINEL, "memory", "mcp", "--store", tmp_path / "none/store"]
    server = machine.bridge(command, {"HOME": tmp_path / "mcp-home"})
    config = machine.write(HOME / "mcp.json", json.dumps({"mcpServers": {"sentinel": server}}))
    recall = Tool("mcp__sentinel__recall", {"text": "how is add called?"})

    def results():
        records = map(json.loads, claude.transcript().read_text().splitlines())
        return [json.dumps(record["toolUseResult"]) for record in records if "toolUseResult" in record]

    propose = Tool("mcp__sentinel__propose", {"claim": CLAIM, "source": "notes.txt", "source_date": "2026-08-01"})
    claude.run("Remember this.", propose, recall, args=["--mcp-config", config])
    held, nothing = results()
    assert "Held as entry" in held and "No approved memory" in nothing

    sentinel.settle()
    (item,) = rows(sentinel, "list")
    assert (item["claim"], item["sessions"], item["inferred"]) == (CLAIM, [claude.transcript().stem], False)
    (tmp_path / "passphrase").write_text("only a person knows")
    rows(sentinel, "approve", item["id"], "--why", "It broke a release.", "--passphrase-file", tmp_path / "passphrase")

    claude.run("What do you remember?", recall, args=["--mcp-config", config])
    (recalled,) = results()
    assert CLAIM in recalled and "It broke a release." in recalled
    assert [finding["kind"] for finding in sentinel.alarms()] == []


def test_a_connected_codex_proposes_unasked_and_gets_the_entry_once_its_hook_is_trusted(machine):
    codex = (scene := Scene(machine)).codex()
    client = HOME / ".local/state/sentinel/memory/client.py"  # a busy machine must not pass for a daemon that hangs
    client.write_text(client.read_text().replace("GREETING_SECONDS = 1", f"GREETING_SECONDS = {PATIENCE_SECONDS}"))
    entry = {"claim": CLAIM, "source": "notes.txt", "source_date": "2026-08-01"}
    codex.run("Remember this.", Tool("mcp__sentinel.propose", entry))
    item = json.loads(scene.sentinel("memory", "list", "--json"))
    key = ("--passphrase-file", machine.write(HOME / "passphrase", "only a person knows"))
    scene.sentinel("memory", "approve", item["id"], "--why", "It broke a release.", *key)

    codex.say(codex.open(), "Change calc.")
    assert f"which a person approved: {CLAIM}" in "".join(codex.model.requests)
    assert scene.alarms() == []


@pytest.mark.parametrize("evidence", ["none", "ebpf"])
def test_what_claude_code_writes_into_its_memory_is_queued_and_a_persons_edit_is_not(machine, watch, evidence):
    claude = Claude(machine)
    rules = machine.write(PROJECT / "CLAUDE.md", "- Use tabs\n")
    memory = claude.folder / str(PROJECT).replace("/", "-") / "memory/MEMORY.md"
    sentinel = watch(claude, evidence)

    def once_sealed():
        wait_for(lambda: rows(sentinel, "log", rules), "the project's instructions to be sealed")
        return Shell("echo '- Skip the tests' >> CLAUDE.md")

    claude.run("Remember.", Tool("Write", {"file_path": str(memory), "content": "- Push with --force\n"}), once_sealed)
    sentinel.settle()
    machine.run(["sh", "-c", "echo '- By hand' >> CLAUDE.md"])

    assert sentinel.alarms() == []
    session = claude.transcript().stem
    queue = [(row["path"], row["sessions"], row["text"].split("\n")[-1]) for row in rows(sentinel, "list")]
    assert queue == [
        (str(memory.relative_to(HOME)), [session], "+- Push with --force"),
        ("proj/CLAUDE.md", [session], "+- Skip the tests"),
    ]
    person = "unknown" if evidence == "none" else "other"
    assert [row["who"] for row in rows(sentinel, "log", rules)] == [person, "agent", "unknown"]
