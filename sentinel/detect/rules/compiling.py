"""Compiles Sigma rules to SQL with pySigma. That is slow to import, so load this only when the rules change."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from copy import deepcopy
from typing import Any

from msgspec.structs import replace
from sigma.backends.sqlite.sqlite import sqliteBackend
from sigma.collection import SigmaCollection
from sigma.correlations import SigmaCorrelationRule
from sigma.processing.conditions import LogsourceCondition
from sigma.processing.pipeline import ProcessingItem, ProcessingPipeline
from sigma.processing.transformations import AddConditionTransformation
from sigma.rule import SigmaDetection, SigmaRule
from sigma.types import SigmaString

from sentinel.config import nearest
from sentinel.detect.rules import documents
from sentinel.detect.rules.documents import Document, guarded
from sentinel.detect.rules.events import FIELDS
from sentinel.detect.rules.sql_runner import RuleFailed, Table
from sentinel.model.clock import SECOND
from sentinel.model.findings import Severity
from sentinel.model.rules import Event, Problem, Rule, RuleFile
from sentinel.model.text import shorten

_SEVERITIES = {"informational": Severity.INFO, "low": Severity.INFO, "critical": Severity.CRITICAL}


class Compiler:
    """Each rule is converted alone, so that a broken one takes down only the correlations that build on it."""

    def __init__(self, files: Iterable[RuleFile], saved: Iterable[Rule] = ()) -> None:
        """`saved` is what the shipped files are known to compile to, by themselves."""
        self.problems: list[Problem] = []
        self.documents: dict[str, Document] = {}  # by name, and by id
        self._rules: dict[str, Rule] = {}
        self.filters: list[Document] = []
        self._parts: dict[str, list[Document]] = {}  # what a rule needs in its collection, itself last
        every = list(documents.read(files, self.problems))
        named = [each for each in every if not each.is_filter and self._register(each)]
        for document in every:
            if document.is_filter:
                with guarded(self.problems, document.file, document.name):
                    self._add_filter(document)
        self._saved = {} if self.filters else {(rule.file, rule.name): rule for rule in saved}
        waiting = sorted(named, key=lambda each: "correlation" in each.body)
        while waiting:
            # In a cycle none is ready. The first then fails on what it lacks, and the others follow.
            document = next((each for each in waiting if not set(self._referred(each)) & set(waiting)), waiting[0])
            waiting.remove(document)
            with guarded(self.problems, document.file, document.name):
                self._add(document)

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(self._rules.values())

    def _register(self, document: Document) -> bool:
        keys = [document.name, *([str(document.body["id"])] if document.body.get("id") else [])]
        if taken := next((key for key in keys if key in self.documents), None):
            reason = f"`{taken}` already names a rule in {self.documents[taken].file}"
            self.problems.append(Problem(document.file, document.name, reason))
            return False
        self.documents |= dict.fromkeys(keys, document)
        return True

    def _named(self, reference: str) -> Document:
        if reference not in self.documents:
            hint = f"; the nearest is `{nearest(reference, list(self.documents))}`" if self.documents else ""
            raise ValueError(f"there is no rule `{reference}`{hint}")
        return self.documents[reference]

    def _add_filter(self, document: Document) -> None:
        """Adds a suppression after trying it on a dummy rule, so that a broken one cannot silence its real rule."""
        source, body = document.body["logsource"], deepcopy(document.body)
        (parsed,) = SigmaCollection.from_dicts([deepcopy(body)]).filters
        for reference in () if isinstance(parsed.filter.rules, str) else parsed.filter.rules:
            if self._named(str(reference.reference)).body.get("logsource") != source:
                raise ValueError(f"`{reference.reference}` is not a rule of the category {source['category']}")
        body["filter"]["rules"] = "any"
        trial = {"title": "Trial", "logsource": source, "detection": {"all": {"Cut": False}, "condition": "all"}}
        _try(Rule("", "", "", "", Severity.INFO, (), _selects([trial, body])[1]))
        self.filters.append(document)

    def _filters_of(self, document: Document) -> list[Document]:
        def applies(rules: Any) -> bool:
            names = [rules] if isinstance(rules, str) else rules
            return not rules or str(rules).lower() == "any" or document in map(self.documents.get, map(str, names))

        same = (each for each in self.filters if each.body["logsource"] == document.body.get("logsource"))
        return [each for each in same if applies(each.body["filter"]["rules"])]

    def _referred(self, document: Document) -> list[Document]:
        names = _references(document.body["correlation"]) if "correlation" in document.body else []
        return [self.documents[name] for name in names if name in self.documents]

    def _add(self, document: Document) -> None:
        if saved := self._saved.get((document.file, document.name)):
            self._rules[saved.name] = saved
            parts = (part for each in self._referred(document) for part in self._parts[each.name])
            self._parts[saved.name] = [*dict.fromkeys(parts), document]
            return
        if "correlation" in document.body:
            self._add_correlation(document)
            return
        filters = self._filters_of(document)
        parsed, selects = _selects([each.body for each in (document, *filters)])
        rule = _rule(document, parsed, (document.body["logsource"]["category"],), selects)
        names = tuple(sorted({name for each in parsed.detection.detections.values() for name in _names(each)}))
        suppressions = tuple(str(each.body["title"]) for each in filters)
        self._rules[rule.name] = _try(replace(rule, suppressions=suppressions, names=names))
        self._parts[rule.name] = [*filters, document]

    def _add_correlation(self, document: Document) -> None:
        own = SigmaCorrelationRule.from_dict(deepcopy(document.body))
        referred = [self._named(name) for name in _references(document.body["correlation"])]
        if broken := next((each for each in referred if each.name not in self._rules), None):
            raise ValueError(f"it builds on `{broken.name}`, which is broken or builds on it in turn")
        parts = [*dict.fromkeys(part for each in referred for part in self._parts[each.name]), document]
        collection = SigmaCollection.from_dicts([deepcopy(each.body) for each in parts])
        converted = json.loads(_backend().convert(collection, "zircolite"))
        plan = converted[-1]["correlation_plan"]
        if "incomplete_window" in plan["diagnostics"]:
            raise ValueError("the absence of an event cannot be correlated, since evidence arrives out of order")
        bases = [self._rules[each.name] for each in referred]
        categories = tuple(dict.fromkeys(category for base in bases for category in base.categories))
        _check_fields(set(plan["required_fields"]["logs"]), categories)
        rule = _rule(document, own, categories, tuple(dict.fromkeys(sql for base in bases for sql in base.selects)))
        timespan = own.timespan.seconds * SECOND + max(base.timespan for base in bases)
        names = tuple(sorted({name for base in bases for name in base.names or ()}))
        shared = (each for each in own.group_by or () if all(each in base.groups for base in bases if base.stages))
        groups = () if own.aliases else tuple(each for each in shared if each in Event.__struct_encode_fields__)
        given = document.body["correlation"]
        is_temporal = str(given["type"]).startswith("temporal") and "condition" not in given
        needs_each = is_temporal and all(len(base.selects) == 1 and not base.stages for base in bases)
        rule = replace(rule, stages=_stages(plan), timespan=timespan, names=names, groups=groups, needs_each=needs_each)
        self._rules[rule.name] = _try(rule)
        self._parts[rule.name] = parts
        # Sigma silences every rule that is referred to. Across files, that would switch off a shipped one unnoticed.
        for base in bases:
            if base.file == document.file and not own.generate:
                self._rules[base.name] = replace(base, silent=True)


def _references(correlation: Any) -> list[str]:
    if not isinstance(correlation, dict):
        return []
    rules, condition = correlation.get("rules"), correlation.get("condition")
    if rules:
        return list(map(str, rules if isinstance(rules, list) else [rules]))
    words = condition.replace("(", " ").replace(")", " ").split() if isinstance(condition, str) else []
    return [word for word in words if word not in ("and", "or", "not")]


def _names(detection: SigmaDetection) -> Iterator[str]:
    """Yields globs for the values with which the detection compares `Program` and `Variable`."""
    for item in detection.detection_items:
        if isinstance(item, SigmaDetection):
            yield from _names(item)
        elif str(item.field).lower() in ("program", "variable"):
            is_plain = [isinstance(each, SigmaString) and not set(str(each)) & set("[\\") for each in item.value]
            yield from map(str, item.value) if all(is_plain) else ["*"]


def _backend() -> Any:
    items = [
        ProcessingItem(
            AddConditionTransformation({"Category": category}), rule_conditions=[LogsourceCondition(category=category)]
        )
        for category in FIELDS
    ]
    options = {"timestamp_field": "Time", "fulltext_field": "CommandLine"}
    return sqliteBackend(ProcessingPipeline(items), **options)  # type: ignore[no-untyped-call]


def _selects(bodies: list[dict[str, Any]]) -> tuple[SigmaRule, tuple[str, ...]]:
    """Compiles the one detection among these documents to SQL, with the other documents as its filters."""
    collection, backend = SigmaCollection.from_dicts(deepcopy(bodies)), _backend()
    selects, (rule,) = backend.convert(collection), collection.rules
    assert isinstance(rule, SigmaRule)
    _check_fields(backend.required_fields(rule), [str(rule.logsource.category)])
    return rule, tuple(selects)


def _check_fields(used: Iterable[str], categories: Sequence[str]) -> None:
    known = {name.lower(): name for category in categories for name in FIELDS[category]}
    if unknown := sorted(name for name in used if name.lower() not in known):
        closest = known[nearest(unknown[0], list(known))]
        raise ValueError(f"{' and '.join(categories)} events have no field `{unknown[0]}`; the nearest is `{closest}`")


def _stages(plan: dict[str, Any]) -> tuple[str, ...]:
    """The statements of the backend's `execute_plan`, which cannot be called without importing all of pySigma."""
    statements = []
    for stage in plan["prepare"]:
        name = stage["name"]
        statements.append(f"CREATE TEMP TABLE {name} AS {stage['select']}")
        for number, columns in enumerate(stage["indexes"]):
            statements.append(f"CREATE INDEX temp.{name}_i{number} ON {name} (`{'`, `'.join(columns)}`)")
    return (*statements, plan["query"])


def _rule(
    document: Document, parsed: SigmaRule | SigmaCorrelationRule, categories: tuple[str, ...], selects: tuple[str, ...]
) -> Rule:
    level = parsed.level.name.lower() if parsed.level else "medium"
    return Rule(
        document.name,
        parsed.title,
        document.file,
        level,
        _SEVERITIES.get(level, Severity.WARNING),
        categories,
        selects,
        id=str(parsed.id) if parsed.id else None,
        reason=" ".join((parsed.description or "").split()),
        false_positives=tuple(map(str, parsed.falsepositives or ())),
        tags=tuple(map(str, parsed.tags)),
        deed=shorten(" ".join(str(document.body.get("incident") or "").split()), 120) or None,
    )


def _try(rule: Rule) -> Rule:
    try:
        with closing(Table([])) as table:
            table.select(rule)
            if rule.stages:
                table.correlate(rule, 0)
    except RuleFailed as error:
        raise ValueError(f"it {error}") from None
    return rule
