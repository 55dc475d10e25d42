"""Runs rules over the whole history, and seals nothing."""

from collections.abc import Iterator, Sequence

import msgspec

from sentinel.config import nearest
from sentinel.detect.rules import precompiled
from sentinel.detect.rules.compiling import Compiler
from sentinel.detect.rules.events import Events
from sentinel.detect.rules.links import Links
from sentinel.detect.rules.search import Search
from sentinel.index.record import Record
from sentinel.index.rule_inputs import Stretch
from sentinel.model.errors import SentinelError
from sentinel.model.rules import Hit, Problem, Rule, RuleSet


def hunt(record: Record, rules: RuleSet, wanted: str) -> Iterator[Hit]:
    """Yields one hit per matching call or process. `wanted` is a rule's name or id, or a rule file's path."""
    search = Search(_chosen(Compiler(rules.files, precompiled.of_shipped(rules.files)), wanted))
    given = set()
    for rule, _, events in search.matches(Events(record, rules.own, Links()).during, Stretch(0, record.activity.size)):
        for seen in events:
            if (place := (rule.name, seen.entry, seen.place)) not in given:
                given.add(place)
                yield Hit(rule.name, seen.entry, msgspec.to_builtins(seen.event))
    for rule, reason in search.failed.values():
        raise SentinelError(f"The hunt is incomplete. {Problem(rule.file, rule.name, f'it {reason}')}")


def _chosen(compiler: Compiler, wanted: str) -> Sequence[Rule]:
    if named := [rule for rule in compiler.rules if wanted in (rule.name, rule.id)]:
        return named
    if problem := next((each for each in compiler.problems if wanted in (each.rule, each.file)), None):
        raise SentinelError(str(problem))
    if in_file := [rule for rule in compiler.rules if rule.file == wanted and not rule.silent]:
        return in_file
    closest = nearest(wanted, [rule.name for rule in compiler.rules] or [""])
    raise SentinelError(f"`{wanted}` is no rule, and no file that holds one. The nearest rule is `{closest}`.")
