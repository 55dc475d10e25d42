"""The rule files that are in force: those that were sealed last."""

from pathlib import Path

from sentinel.config.rule_files import gather
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.rules import RuleSet, decode_rules_record


def in_force(ledger: Reader, store: Path) -> RuleSet:
    return _last_sealed(ledger) or gather(None, store)


def _last_sealed(ledger: Reader) -> RuleSet | None:
    records = (decode_rules_record(each.body) for each in ledger.of_kind(Kind.RULES, newest_first=True) if each.body)
    return next((record for record in records if isinstance(record, RuleSet)), None)


class SealedRules:
    """Has the rule files sealed when they change."""

    def __init__(self, folder: Path | None, store: Path, ledger: Reader) -> None:
        self._folder, self._store = folder, store
        self._sealed = _last_sealed(ledger)

    def changes(self) -> list[Draft]:
        """Returns the rule set for the caller to seal, if the rule files have changed."""
        before, self._sealed = self._sealed, gather(self._folder, self._store)
        return [] if before == self._sealed else [draft(Kind.RULES, self._sealed)]
