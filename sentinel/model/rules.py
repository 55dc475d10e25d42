"""Detection rules: their texts, what they compile to, and the events that they run on. See docs/rules.md."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from sentinel.model.findings import Severity

Category = Literal["tool_call", "process_creation", "file_event", "file_access", "network_connection", "action"]
Origin = Literal["call", "user", "agent", "other"]


class RuleFile(msgspec.Struct, frozen=True, omit_defaults=True):
    path: str
    text: str
    shipped: bool = False
    problem: str | None = None  # why it could not be read


class RuleSet(msgspec.Struct, frozen=True, tag="set"):
    """The rule files that apply to the entries after this record, up to the next rule set."""

    version: str  # Sentinel's, since another may compile the same texts differently
    files: tuple[RuleFile, ...]
    own: tuple[str, ...] = ()  # the store and the rules folder, wherever they were put

    def with_files(self, files: Iterable[RuleFile]) -> "RuleSet":
        by_path = {file.path: file for file in (*self.files, *files)}
        return msgspec.structs.replace(self, files=tuple(by_path.values()))


class Rule(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    title: str
    file: str
    level: str
    severity: Severity
    categories: tuple[str, ...]
    selects: tuple[str, ...]  # SQL for the events that match or, for a correlation, that may take part
    id: str | None = None
    reason: str = ""
    false_positives: tuple[str, ...] = ()
    suppressions: tuple[str, ...] = ()  # their titles
    silent: bool = False  # it only serves a correlation
    stages: tuple[str, ...] = ()  # a correlation's SQL, of which the last gives its occurrences
    timespan: int = 0  # how far a correlation looks back, with those that it builds on
    groups: tuple[str, ...] = ()  # the fields by which a correlation, and all that it builds on, groups events
    needs_each: bool = False  # of a correlation: a group occurs only if each of `selects` has an event in it
    names: tuple[str, ...] | None = None  # globs for every `Program` and `Variable` that it names, if that is known
    tags: tuple[str, ...] = ()  # such as ATT&CK's techniques
    deed: str | None = None  # completes "The agent …" in the title of an incident


class Problem(msgspec.Struct, frozen=True):
    file: str
    rule: str | None
    reason: str

    def __str__(self) -> str:
        return f"{self.file}{f', rule {self.rule}' if self.rule else ''}: {self.reason.rstrip('.')}."


class Compiled(msgspec.Struct, frozen=True, tag="compiled"):
    of: int  # the set's entry
    rules: tuple[Rule, ...]
    problems: tuple[Problem, ...]


decode_rules_record = msgspec.json.Decoder(RuleSet | Compiled).decode


class Event(msgspec.Struct, frozen=True, rename="pascal", omit_defaults=True, forbid_unknown_fields=True):
    category: Category
    time: str | None = None
    source: Literal["transcript", "witness", "host"] | None = None
    origin: Origin | None = None
    agent: str | None = None
    session: str | None = None
    call: str | None = None
    tool: str | None = None
    command_line: str | None = None
    current_directory: str | None = None
    image: str | None = None
    process_id: int | None = None
    parent_process_id: int | None = None
    parent_image: str | None = None
    parent_command_line: str | None = None
    call_process_id: int | None = None
    program: str | None = None
    arguments: str | None = None
    effect: str | None = None
    target: str | None = None
    target_kind: str | None = None
    target_filename: str | None = None
    file_name: str | None = None
    destination_hostname: str | None = None
    destination_ip: str | None = None
    destination_port: int | None = None
    initiated: Literal["true"] | None = None
    variable: str | None = None
    value: str | None = None
    removed: str | None = None
    cut: bool = False


class Hit(msgspec.Struct, frozen=True):
    """One row of a hunt."""

    rule: str
    entry: int
    event: dict[str, Any]
