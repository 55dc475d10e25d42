"""Joins what the host and the witness each say of a call, and seals one verdict on it."""

import sqlite3
from contextlib import closing
from functools import cached_property

import msgspec
from msgspec.structs import replace

from sentinel.agents.registry import agent_named
from sentinel.index.round import Round
from sentinel.model.calls import ACCUSED, Account, Judgement, Verdict

_decode = msgspec.json.Decoder(Judgement).decode


class Accounts:
    """Combines host and witness verdicts for one round, witness first. An unchanged verdict is not sealed again."""

    def __init__(self, round: Round) -> None:
        self._round = round
        self._is_witnessed = round.record.witnesses.first_listening() is not None
        self._has_waiting = False

    def by_host(self, judgement: Judgement) -> None:
        if self._may_be_sealed(judgement):
            self._rule(judgement.digest, judgement, self._take_waiting(judgement.digest))

    def by_witness(self, judgement: Judgement) -> None:
        if self._may_be_sealed(judgement):
            self._has_waiting, body = True, msgspec.json.encode(judgement)
            self._waiting.execute("INSERT OR REPLACE INTO accounts VALUES (?, ?, 0)", (judgement.digest, body))

    def seal(self) -> None:
        """Seals the witness's accounts to which the host had nothing to add."""
        if self._has_waiting:
            with closing(self._waiting) as db:
                for digest, body in db.execute("SELECT digest, body FROM accounts WHERE NOT joined ORDER BY rowid"):
                    self._rule(digest, None, _decode(body))

    @cached_property
    def _waiting(self) -> sqlite3.Connection:
        """A temporary database of witness verdicts, which SQLite moves to an unnamed file if it outgrows memory."""
        db = sqlite3.connect("")
        db.execute("CREATE TABLE accounts (digest TEXT UNIQUE, body BLOB, joined INTEGER)")
        return db

    def _take_waiting(self, digest: str) -> Judgement | None:
        query = "SELECT rowid, body FROM accounts WHERE digest = ?"
        if not (row := self._has_waiting and self._waiting.execute(query, (digest,)).fetchone()):
            return None
        self._waiting.execute("UPDATE accounts SET joined = 1 WHERE rowid = ?", row[:1])
        return _decode(row[1])

    def _may_be_sealed(self, judgement: Judgement) -> bool:
        """No call is accused while a part of its session waits to be parsed."""
        round = self._round
        if judgement.verdict in ACCUSED and round.record.backlog.has_session(judgement.agent, judgement.session):
            round.wait(None, round.since)
            return False
        return True

    def _rule(self, digest: str, host: Judgement | None, witness: Judgement | None) -> None:
        sealed = self._round.record.sealed_verdict(digest) if self._is_witnessed else None
        host, witness = host or (sealed and _hosts_part(sealed)), witness or sealed
        judgement = joined(host, witness) if witness and witness.witness else host
        if judgement and judgement != sealed:
            self._round.rule(judgement)


def seal(round: Round) -> None:
    round.shared(Accounts).seal()


def joined(host: Judgement | None, witnessed: Judgement) -> Judgement:
    witness = witnessed.witness
    assert witness
    if host is None:
        return Judgement(
            witnessed.agent,
            witnessed.session,
            witnessed.call,
            witnessed.digest,
            witness.verdict,
            witness.reason,
            witness.evidence,
            witness=witness,
        )
    hosts = Account(host.verdict, host.reason, host.evidence)
    # A plugin may run a command where the host cannot see it.
    unseen = (host.verdict, witness.verdict) == (Verdict.FABRICATED, Verdict.WITNESSED)
    is_elsewhere = unseen and agent_named(host.agent).alters_commands
    chosen = witness if is_elsewhere or _outweighs(witness.verdict, host.verdict) else hosts
    evidence = tuple(sorted({*host.evidence, *witness.evidence}))
    return replace(host, verdict=chosen.verdict, reason=chosen.reason, evidence=evidence, host=hosts, witness=witness)


def _outweighs(witness: Verdict, host: Verdict) -> bool:
    """Whether the witness's verdict wins. The kernel knows best what ran, but only the witness knows the output."""
    if host in ACCUSED:
        return False
    if host is Verdict.CONFIRMED:
        return witness is Verdict.MISREPORTED
    return witness in (*ACCUSED, Verdict.WITNESSED)


def _hosts_part(sealed: Judgement) -> Judgement | None:
    if not sealed.witness:
        return sealed
    if not (host := sealed.host):
        return None
    return replace(sealed, verdict=host.verdict, reason=host.reason, evidence=host.evidence, host=None, witness=None)
