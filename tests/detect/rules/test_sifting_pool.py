"""Rules find the same, whichever process reads the calls."""

from contextlib import closing

from sentinel.detect.rules import sifting_pool
from sentinel.detect.rules.detector import RuleDetector
from sentinel.index import database
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.ledger.reader import Reader
from sentinel.model.runs import Horizon


def test_a_pool_leaves_out_no_call_that_a_rule_matches(sentinel, home, monkeypatch):
    home.session("ls", "rm -rf ~/.claude/projects", *(f"echo $n{number}" for number in range(20)))
    home.session("ln -s ~/.claude/projects /tmp/p", "git status", "rm -rf /tmp/p/")
    written = {"file_path": f"{home.path}/.claude/settings.json", "content": '{"cleanupPeriodDays": 0}'}
    use = {"type": "tool_use", "id": "toolu_01a2b3c4d5e6", "name": "Write", "input": written}
    home.session("pwd").add("assistant", message={"role": "assistant", "content": [use]})
    assert len(sentinel.scan()) == 3

    def concluded():
        with (
            closing(Reader.open(sentinel.store)) as ledger,
            closing(database.readable(sentinel.store, ledger, maintained=False)) as db,
        ):
            monkeypatch.setattr(record := Record(db, ledger), "finding", lambda _: None)
            RuleDetector()(round := Round(record, 0, Horizon(ledger.size(), 0, True), None))
            return [each.body for each in round.drafts if b"rule-match" in each.body]

    alone = concluded()
    monkeypatch.setattr(sifting_pool, "_WORTH_A_POOL", 1)
    monkeypatch.setattr(sifting_pool, "_BATCH", 1)
    monkeypatch.setattr(sifting_pool, "_AHEAD", 2)  # so that this process takes the others
    assert concluded() == alone and len(alone) == 3
