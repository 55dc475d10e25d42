"""The shipped rules' SQL, which `make rules` writes. Loading pySigma would double the time of a small first scan."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

import msgspec

from sentinel.config import rule_files
from sentinel.model.rules import Rule, RuleFile

_PATH = Path(__file__).with_suffix(".json")


class _Saved(msgspec.Struct):
    digest: str
    rules: tuple[Rule, ...]


def rules_of(files: Sequence[RuleFile]) -> tuple[Rule, ...] | None:
    """Returns the precompiled rules, or None unless these are exactly the files that were compiled."""
    saved = msgspec.json.decode(_PATH.read_bytes(), type=_Saved)
    return saved.rules if saved.digest == _digest(files) else None


def of_shipped(files: Sequence[RuleFile]) -> tuple[Rule, ...]:
    """Returns the precompiled rules for the shipped files among these, or nothing if those have changed."""
    return rules_of([file for file in files if file.shipped]) or ()


def write() -> None:
    from sentinel.detect.rules.compiling import Compiler

    files = rule_files.shipped()
    compiler = Compiler(files)
    saved = _Saved("" if compiler.problems else _digest(files), compiler.rules)
    _PATH.write_bytes(msgspec.json.format(msgspec.json.encode(saved), indent=1) + b"\n")


def _digest(files: Sequence[RuleFile]) -> str:
    return sha256(msgspec.json.encode(files)).hexdigest()
