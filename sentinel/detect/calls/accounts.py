"""Joins what the host and the witness each say of a call, and seals one verdict on it."""

from msgspec.structs import replace

from sentinel.agents.registry import agent_named
from sentinel.index.round import Round
from sentinel.model.calls import ACCUSED, Account, Judgement, Verdict


class Accounts:
    """For one round. An account that says nothing new stays as it was last sealed."""

    def __init__(self, round: Round) -> None:
        self._round = round
        self._hosts: dict[str, Judgement] = {}
        self._witnesses: dict[str, Judgement] = {}

    def by_host(self, judgement: Judgement) -> None:
        self._add(self._hosts, judgement)

    def by_witness(self, judgement: Judgement) -> None:
        self._add(self._witnesses, judgement)

    def _add(self, account: dict[str, Judgement], judgement: Judgement) -> None:
        """No call is accused while a part of its session waits to be parsed."""
        round = self._round
        if judgement.verdict in ACCUSED and round.record.backlog.has_session(judgement.agent, judgement.session):
            round.wait(None, round.since)
        else:
            account[judgement.digest] = judgement

    def seal(self) -> None:
        record = self._round.record
        witnessed = record.witnesses.first_listening() is not None
        for digest in self._hosts | self._witnesses:
            sealed = record.sealed_verdict(digest) if witnessed else None
            host = self._hosts.get(digest) or (sealed and _hosts_part(sealed))
            witness = self._witnesses.get(digest) or sealed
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
    """The kernel is the better judge of what ran. Only the witness knows what it printed."""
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
