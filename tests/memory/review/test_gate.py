import json
import subprocess
from contextlib import closing

import pytest

from sentinel.api import actions, client
from sentinel.api.requests import Submit
from sentinel.config.store import Store
from sentinel.ledger.note import Signer
from sentinel.ledger.writer import Writer
from sentinel.memory.records import Proposal
from sentinel.model.actions import SignedAction
from sentinel.model.entries import Kind, draft
from sentinel.model.memory import Approve
from tests.memory.gate import calling

CLAIM = "Deploys need the staging flag"


@pytest.fixture
def gate(gate):
    gate.scan()
    return gate


def test_an_entry_is_recalled_only_between_its_approval_and_its_withdrawal(gate, home):
    held, other = gate.propose(CLAIM), gate.propose("数据库在周五备份", "ops")
    assert held["state"] == "pending" and gate.propose(f" {CLAIM}\n") == held and gate.recalled() == []

    assert gate("memory approve", held["id"], *gate.key).status == 3
    assert gate("memory approve", held["id"], "--why", "Because.").status == 3
    assert gate.recalled() == []
    assert gate.approve(held)["why"] == "It cost us an afternoon."
    gate.approve(other)
    assert (gate.recalled("how do we deploy?"), gate.recalled("备份")) == ([CLAIM], ["数据库在周五备份"])
    assert gate.recalled('" OR *') == gate.recalled("kittens") == []

    memory = home / "AgentMemory/MEMORY.md"
    assert CLAIM in memory.read_text() and memory.stat().st_uid == home.owner
    home.append("AgentMemory/MEMORY.md", b"- 2026-08-01: Deploys need no flag. Source: me. Why it mattered: x\n")
    assert gate.scan() == [] and gate.recalled("deploy") == [CLAIM]

    gate.rows("memory reject", held["id"], *gate.key)
    assert gate.recalled("deploy") == [] and CLAIM not in memory.read_text() and "no flag" in memory.read_text()
    assert gate("memory approve", held["id"], "--why", "Again.", *gate.key).status == 3
    assert gate.propose(CLAIM)["state"] == "rejected"
    assert gate("verify", "--deep").status == 0


def test_an_incomplete_entry_is_refused_and_the_queue_is_bounded(gate, sentinel):
    whole = {"--claim": CLAIM, "--source": "README.md", "--source-date": "1 August 2026"}
    faults = [(name, text) for name in whole for text in (None, " ", "\u200b", "x" * 300_000)]
    faults += [("--source", "N/A"), *(("--source-date", day) for day in ("2026-02-30", "01/02/2026", "2999-01-01"))]
    for name, text in faults:
        done = gate("memory propose", *(f"{key}={value}" for key, value in (whole | {name: text}).items() if value))
        assert (done.status, "Refused" in done.err) == (1, True), (name, text)
    assert gate.rows("memory list") == []

    sentinel.configure("[review]\nmax_pending = 2\n")
    assert [gate.propose(f"Fact {n}", date="1 Aug 2026")["state"] for n in range(3)] == ["pending"] * 2 + ["refused"]
    assert {row["source_date"] for row in gate.rows("memory list")} == {"2026-08-01"}


def test_only_the_enrolled_key_on_the_exact_text_approves(gate, sentinel):
    number, store = int(gate.propose(CLAIM)["id"]), Store.at(sentinel.store)
    signer = actions.unlock(store, lambda _: "only a person knows")
    actions.act(store, signer, Approve(number, "Deploys need no flag", "docs/deploy.md", "2026-08-01", "Why.", "me"))
    actions.act(store, signer, Approve(number, CLAIM, "docs/deploy.md", "2026-08-01", " ", "me"))
    text = {"type": "approve", "id": number, "claim": CLAIM, "source": "docs/deploy.md", "source_date": "2026-08-01"}
    forged = Signer("sentinel-operator", bytes(32)).sign(json.dumps(text | {"why": "Why.", "by": "me"}) + "\n")
    with closing(Writer.open(sentinel.store)) as writer:
        writer.append([draft(Kind.OPERATOR, SignedAction(forged))])

    assert gate.recalled() == [] and [row["state"] for row in gate.rows("memory list")] == ["pending"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_approved_entries_pass_the_check_whatever_they_say(gate, sentinel, home, encoding):
    sentinel.configure('[review]\nvault = "~/notes"\n[memory]\nmax_lines = 4\n')
    start = "# Mémoire\r\n- 2026-08-01: first".encode(encoding)
    home.write("notes/MEMORY.md", start)
    home.write("notes/01_Daily/2026-08-01.md", b"# Day\n")
    claims = [
        "See [[Nowhere]], ![a](b.png) and @secrets.md <!-- `",
        "see nowhere a b png and secrets md",
        "C:\\[x]\x1b",
        "More",
    ]
    for claim in claims:
        gate.approve(gate.propose(claim))

    checked = subprocess.run(sentinel.command("memory check", home / "notes"), env=sentinel.env, capture_output=True)
    assert checked.returncode == 0, checked.stdout
    written = (home / "notes/MEMORY.md").read_bytes()
    assert written.startswith(start) and written.decode(encoding).count("\r\n") == 4
    assert (home / "notes/Approved.md").read_text().count("\n") == 2 and sorted(gate.recalled()) == sorted(claims)


def test_review_shows_what_is_hidden_and_who_proposed_it_and_takes_one_unlock(gate, home, monkeypatch):
    session = home.session("ls", "pwd")
    gate.scan()
    home.write(session.name, session.without(1, 2))
    assert gate.scan()
    with calling(session, "Bash", command="sentinel memory propose --claim 'Use tabs'"):
        first = gate.propose("Use tabs\u202e\U000e0041\ufe0f\x1b[2K")
    for claim in ("Second", "Third", "Fourth"):
        gate.propose(claim)
    gate.scan()
    unlocks, unlock = [], actions.unlock
    monkeypatch.setattr(actions, "unlock", lambda *given: unlocks.append(1) or unlock(*given))

    shown = gate("memory review", *gate.key, typed="r\n\na\n\na\nIt broke the build.\ns\n").out

    assert "Use tabs\\u202e\\U000e0041\\ufe0f\\x1b[2K" in shown and "4 invisible characters" in shown
    assert f"session {session.id[:8]}" in shown and "transcript-rewritten" in shown
    states = [row["state"] for row in gate.rows("memory list", "--all")]
    assert (states, unlocks) == (["rejected", "approved", "pending", "pending"], [1])
    assert gate.rows("memory list", first["id"])[0]["sessions"] == [session.id]


def test_the_mcp_server_offers_two_tools_and_the_daemon_trusts_no_client(gate, sentinel):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with sentinel.daemon(), subprocess.Popen(sentinel.command("memory mcp"), env=sentinel.env, **pipes) as server:

        def ask(method, **params):
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
                file=server.stdin,
                flush=True,
            )
            return json.loads(server.stdout.readline())["result"]

        def call(name, **arguments):
            result = ask("tools/call", name=name, arguments=arguments)
            return result["isError"], result["content"][0]["text"]

        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "test", "version": "1"})
        assert sorted(tool["name"] for tool in ask("tools/list")["tools"]) == ["propose", "recall"]
        failed, said = call("propose", claim=CLAIM, source="", source_date="2026-08-01")
        assert failed and "lacks a source" in said
        assert not call("propose", claim=CLAIM, source="ops", source_date="2026-08-01", why="Mine.")[0]
        assert call("approve")[0] and CLAIM not in call("recall", text="deploy")[1]
        gate.approve(*gate.rows("memory list"))
        assert CLAIM in call("recall", text="deploy")[1]

        (receipt,) = client.ask(Store.at(sentinel.store), Submit(Proposal("A claim", "", "")))
        assert receipt.state == "refused"
        (receipt,) = client.ask(Store.at(sentinel.store), Submit(Proposal("For everyone", "ops", "2026-08-01")))
        assert gate.rows("memory list", receipt.id)[0]["project"]["root"] == str(sentinel.home.path)
