import sqlite3
from contextlib import closing, nullcontext

import msgspec
import pytest

from sentinel.api import actions
from sentinel.config.store import Store
from sentinel.ledger.note import Signer
from sentinel.ledger.writer import Writer
from sentinel.model.actions import Ack, AsSeen, SignedAction
from sentinel.model.entries import Kind, draft
from sentinel.model.errors import SentinelError


@pytest.fixture
def phrase(scratch):
    (scratch / "phrase").write_bytes(b"\xef\xbb\xbfcorrect horse\r\n")
    return ("--passphrase-file", scratch / "phrase")


@pytest.fixture
def losses(sentinel, home):
    """One session deleted and one cut, with their findings."""
    deleted, cut = home.session("ls"), home.session("ls", "pwd")
    sentinel.scan()
    deleted.path.unlink()
    home.write(cut.name, cut.records[0])
    by_kind = {finding["kind"]: finding for finding in sentinel.scan()}
    return cut, by_kind["transcript-deleted"], by_kind["transcript-truncated"]


def open_ids(sentinel):
    return {finding["id"] for finding in sentinel.findings()}


@pytest.mark.parametrize("live", [False, True], ids=["no-daemon", "daemon"])
def test_an_acknowledged_finding_is_closed_and_keeps_its_note(sentinel, losses, phrase, live):
    _, deletion, cut = losses
    with sentinel.daemon() if live else nullcontext():
        done = sentinel("ack", deletion["id"], "--note", "mine \x1b[2J", "--false-alarm", *phrase)
        assert (done.returncode, open_ids(sentinel)) == (0, {cut["id"]})
        (ack,) = [each["acknowledged"] for each in sentinel.findings(everything=True) if each["acknowledged"]]
        assert (ack["note"], ack["false_alarm"]) == ("mine \x1b[2J", True)
        assert "Ruled a false alarm" in (shown := sentinel("findings", "--all").stdout) and "\x1b" not in shown
        assert sentinel("verify", "--deep").returncode == 0


def test_findings_are_chosen_by_kind_and_session(sentinel, losses, phrase):
    session, deletion, _ = losses
    assert sentinel("ack", "--kind", "transcript-deleted", "--session", session.id[:8], *phrase).returncode == 3
    sentinel.rows("ack", "--session", session.id[:8], *phrase)
    assert open_ids(sentinel) == {deletion["id"]}
    sentinel.rows("ack", "--kind", "transcript-deleted", *phrase)
    assert sentinel("scan").returncode == 0


def test_a_finding_opens_again_when_it_happens_again(sentinel, home, losses, phrase):
    session, deletion, cut = losses
    sentinel.rows("ack", deletion["id"], cut["id"], *phrase)
    session.run("whoami")
    assert sentinel.scan() == []
    home.write(session.name, b"")
    assert [finding["id"] for finding in sentinel.scan()] == [cut["id"]]


def test_nothing_is_acknowledged_without_the_passphrase(sentinel, scratch, losses, phrase):
    sentinel("enrol", *phrase)
    (scratch / "guess").write_text("letmein\n")
    assert "terminal" in sentinel("ack", losses[1]["id"]).stderr
    assert "not the passphrase" in sentinel("ack", losses[1]["id"], "--passphrase-file", scratch / "guess").stderr
    assert "no finding 99999" in sentinel("ack", losses[1]["id"], 99999, *phrase).stderr
    assert len(open_ids(sentinel)) == 2


def test_replacing_the_operator_key_is_a_warning(sentinel, home, phrase):
    sentinel.scan()
    sentinel("enrol", *phrase)
    assert sentinel.scan() == [] and "--reset" in sentinel("enrol", *phrase).stderr
    sentinel("enrol", "--reset", *phrase)
    assert [(finding["kind"], finding["severity"]) for finding in sentinel.scan()] == [("operator-key", "warning")]


def test_a_replaced_key_cannot_silence_the_alert_on_itself(sentinel, phrase):
    sentinel.scan()
    sentinel("enrol", *phrase)
    sentinel("enrol", "--reset", *phrase)
    (replaced,) = sentinel.scan()
    sentinel.rows("ack", replaced["id"], *phrase)
    assert f"Warning {replaced['id']}: An operator key" in sentinel("notify", "--via", "stderr").stderr


def test_an_action_signed_with_another_key_counts_for_nothing(sentinel, losses, phrase):
    sentinel("enrol", *phrase)
    seen = AsSeen(losses[1]["id"], losses[1]["raised"], "critical", 99)
    line = msgspec.json.encode(Ack((seen,), "root", "", True)).decode() + "\n"
    forged = SignedAction(Signer("sentinel-operator", bytes(32)).sign(line))
    with pytest.raises(SentinelError, match="not signed with the enrolled"):
        actions.submit(Store.at(sentinel.store), forged)
    with closing(Writer.open(sentinel.store)) as writer:
        writer.append([draft(Kind.OPERATOR, forged)])
    assert len(open_ids(sentinel)) == 2


def test_an_acknowledgement_slipped_into_the_index_fails_verification(sentinel, losses):
    with closing(sqlite3.connect(sentinel.store / "index.db")) as db, db:
        db.execute("INSERT INTO acks VALUES (?, 1, 1, 'root', '', 0)", (losses[1]["id"],))
    assert sentinel("verify").returncode == 2
