"""Tests each rule on the events that its file says it must, and must not, match."""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from sentinel.agents.drill import AGENT, SHELL_TOOL
from sentinel.detect.rules.commands import Commands
from sentinel.detect.rules.compiling import Compiler
from sentinel.detect.rules.documents import Document, guarded
from sentinel.detect.rules.impossible_values import impossible
from sentinel.detect.rules.links import after
from sentinel.detect.rules.prefilter import Prefilter
from sentinel.detect.rules.search import Search
from sentinel.detect.rules.sql_runner import Seen
from sentinel.detect.rules.targets import Targets
from sentinel.index.rule_inputs import Called, Stretch
from sentinel.model.clock import SECOND, parse_time, rfc3339
from sentinel.model.rules import Event, Rule
from sentinel.model.text import shorten
from sentinel.shell import Link

_Step = str | dict[str, Any]
_FOLDER = "/home/dev/shop"
_START = 1_800_000_000 * SECOND


class _Examples(msgspec.Struct, forbid_unknown_fields=True):
    match: list[_Step | list[_Step]] = []
    no_match: list[_Step | list[_Step]] = []


class Checked(msgspec.Struct, frozen=True):
    rule: str
    file: str
    examples: int
    failures: tuple[str, ...]


def check(compiler: Compiler, files: Collection[str] = ()) -> Iterator[Checked]:
    """Tests the rules of those files, or all rules. Unreadable examples are added to the compiler's problems."""
    for rule in (each for each in compiler.rules if not files or each.file in files):
        checked = None
        with guarded(compiler.problems, rule.file, rule.name):
            try:
                checked = _check(rule, compiler.documents[rule.name])
            except msgspec.ValidationError as error:
                raise ValueError(f"bad `examples`: {error}") from None
        if checked:
            yield checked
    for document in compiler.filters:
        if (not files or document.file in files) and (failures := tuple(impossible(document.body))):
            yield Checked(document.name, document.file, 0, failures)


def _check(rule: Rule, document: Document) -> Checked:
    examples = msgspec.convert(document.examples or {}, _Examples)
    failures = [
        f"{'does not match' if wanted else 'must not match, but does'}: {shorten(str(example), 200)}"
        for wanted, listed in ((True, examples.match), (False, examples.no_match))
        for example in listed
        if _matches(rule, example if isinstance(example, list) else [example]) != wanted
    ]
    failures += impossible(document.body)
    return Checked(rule.name, rule.file, len(examples.match) + len(examples.no_match), tuple(failures))


def _matches(rule: Rule, steps: list[_Step]) -> bool:
    events, search = list(_events(rule, steps)), Search([rule])
    found = list(search.matches(lambda stretch, _: events if stretch.end else [], Stretch(0, 1)))
    if search.failed:
        raise ValueError(f"it {search.failed[rule.name][1]}")
    return bool(found)


def _events(rule: Rule, steps: list[_Step]) -> Iterator[Seen]:
    targets, links = Targets(), dict[str, Link]()
    for number, step in enumerate(steps):
        time = _START + number * SECOND
        if isinstance(step, str):
            call = Called(0, number, time, AGENT, "example", "example", SHELL_TOOL, step, _FOLDER, None, False)
            yield from Commands(targets, Prefilter([rule])).of_call(call, links)
            links = after(call, links, targets)
        else:
            event = msgspec.convert({"Category": rule.categories[0], "Time": rfc3339(time), **step}, Event)
            yield Seen(event, 0, number, parse_time(event.time) or time, "example")
