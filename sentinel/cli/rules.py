import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import click
from msgspec.structs import replace

from sentinel.api.requests import Hunt, Rules
from sentinel.cli import output
from sentinel.cli.columns import Whole
from sentinel.cli.filters import filtered
from sentinel.cli.groups import Group
from sentinel.cli.options import PATH, Target, json_option, on_store
from sentinel.cli.redacting import informed_redactor, redact_option
from sentinel.config import rule_files
from sentinel.detect.rules import documents, examples, precompiled
from sentinel.detect.rules.compiling import Compiler
from sentinel.detect.rules.events import FIELDS
from sentinel.model.errors import SentinelError
from sentinel.model.rules import Hit, Problem, RuleSet
from sentinel.model.text import counted, text_of
from sentinel.model.views import Selection

_SESSIONS = 50  # from which a hunt learns what is secret
_LISTED = "name id title level severity file reason false_positives suppressions silent tags".split()


@click.group(cls=Group)
def rules() -> None:
    """List the detection rules, check them, or run one over the whole history."""


@rules.command("list")
@json_option
@on_store
def list_rules(target: Target, as_json: bool) -> None:
    """List the shipped rules and your own. Broken ones are named on standard error."""
    compiler = _compiled(_rule_set(target))
    if as_json:
        output.print_json({name: getattr(rule, name) for name in _LISTED} for rule in compiler.rules)
    else:
        rows = (
            (
                Whole(rule.name),
                "-" if rule.silent else rule.severity,
                rule.title + (f" ({counted(len(rule.suppressions), 'suppression')})" if rule.suppressions else ""),
            )
            for rule in compiler.rules
        )
        output.table(("RULE", "RAISES", "TITLE"), rows)
    _print_problems(compiler.problems)


@rules.command("test")
@click.argument("paths", nargs=-1, type=PATH, metavar="[FILE]...")
@json_option
@on_store
def test_rules(target: Target, paths: tuple[Path, ...], as_json: bool) -> None:
    """Check that each rule compiles, can match, and matches its examples and no counter-example.

    With FILE, which may be a folder, only the rules in it are checked.
    """
    given = list(rule_files.read_files(paths))
    unread: list[Problem] = []
    if paths and not list(documents.read(given, unread)) and not unread:
        raise SentinelError("There is no rule or suppression there.")
    compiler, wanted = _compiled(_rule_set(target).with_files(given)), {file.path for file in given}
    checked = list(examples.check(compiler, wanted))
    problems = [each for each in compiler.problems if not wanted or each.file in wanted]
    if as_json:
        broken = (examples.Checked(each.rule or "", each.file, 0, (each.reason,)) for each in problems)
        output.print_json(chain(checked, broken))
    problems += [Problem(each.file, each.rule, failure) for each in checked for failure in each.failures]
    _print_problems(problems)
    if problems:
        raise SentinelError(f"The rules have {counted(len(problems), 'problem')}.")
    if not as_json:
        count = counted(sum(each.examples for each in checked), "example")
        output.say(f"Checked {counted(len(checked), 'rule')} and {count}. All is well.")


@rules.command()
@click.argument("rule")
@redact_option
@filtered(f"{', '.join(FIELDS)}.", FIELDS)
@json_option
@on_store
def hunt(target: Target, rule: str, selection: Selection, redact: bool | None, as_json: bool) -> None:
    """Run a rule over everything that is sealed. It raises no finding.

    RULE is a name, an id, or a rule file.
    """
    given = list(rule_files.read_files([Path(rule)])) if os.path.isfile(rule) else []
    wanted = given[0].path if given else text_of(rule)
    hits = list(target.read(Hunt(wanted, tuple(given), None if target.store.private else _rule_set(target), selection)))
    if hits and redact is not False:
        hits = _redacted(target, hits)
    if as_json:
        output.print_json(hits)
    elif hits:
        output.table(("TIME", "ENTRY", "SESSION", "PID", "COMMAND"), map(_row, hits), optional=["ENTRY", "PID"])
    else:
        output.say("No matches.")


def _redacted(target: Target, hits: list[Hit]) -> list[Hit]:
    """Redacts the hits, but keeps their ids, since scripts hand those to other commands."""
    sessions = dict.fromkeys(filter(None, (hit.event.get("Session") for hit in reversed(hits))))
    redactor = informed_redactor(target, Selection(sessions=tuple(sessions)[:_SESSIONS]))
    redactor.learn(hits)
    ids = ({name: hit.event[name] for name in ("Session", "Call") if name in hit.event} for hit in hits)
    return [replace(hit, event=redactor.all(hit.event) | own) for hit, own in zip(hits, ids, strict=True)]


def _compiled(rules: RuleSet) -> Compiler:
    return Compiler(rules.files, precompiled.of_shipped(rules.files))


def _rule_set(target: Target) -> RuleSet:
    """Reads the rule files. A user who may not read the isolated service's files gets the sealed rules."""
    if target.store.private:
        (found,) = target.read(Rules())
    else:
        target.settings()  # a file that was named must not be ignored silently
        found = rule_files.gather(target.rules_folder, target.store.path)
    assert isinstance(found, RuleSet)
    return found


def _print_problems(problems: Iterable[Problem]) -> None:
    for problem in problems:
        output.note(str(problem))


def _row(hit: Hit) -> tuple[str, ...]:
    field = hit.event.get
    what = field("CommandLine") or " ".join(filter(None, map(field, ("Tool", "Image", "Target"))))
    return (
        output.moment(field("Time")),
        str(hit.entry),
        output.session(field("Session")),
        str(field("ProcessId", "-")),
        what,
    )
