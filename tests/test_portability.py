"""The source uses nothing that Debian 12's Python (3.11.2) gets wrong, or that RHEL 9's SQLite (3.34) lacks."""

import ast
import re
import warnings
from pathlib import Path
from re import _parser

import pytest

SOURCE = Path(__file__).parents[1] / "sentinel"
NEWER_SQL = re.compile(
    r"\b(RETURNING|MATERIALIZED|DROP COLUMN|(RIGHT|FULL)( OUTER)? JOIN|DISTINCT FROM)\b|\) STRICT\b|\w ?->> ?'"
    r"|\b(unixepoch|timediff|concat|concat_ws|octet_length|string_agg|unhex|jsonb\w*)\("
)


def literals(source):
    """With a letter in the place of each part that is filled in, since patterns are put together from pieces."""
    tree = ast.parse(source)
    left_out = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}  # docstrings
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            left_out.update(node.values)
            yield "".join(each.value if isinstance(each, ast.Constant) else "x" for each in node.values)
        elif isinstance(node, ast.Constant) and node not in left_out and isinstance(node.value, str | bytes):
            yield node.value if isinstance(node.value, str) else node.value.decode("latin-1")


def is_mishandled(text):
    if not re.search(r"[*+?}]\+|\(\?>", text):
        return False
    for opened in range(4):  # a piece may open or close groups
        for closed in range(4):
            try:
                with warnings.catch_warnings(action="ignore"):
                    parsed = repr(_parser.parse("(" * opened + text + ")" * closed))
            except re.error:
                continue
            return "POSSESSIVE_REPEAT" in parsed or "ATOMIC_GROUP" in parsed
    return False


def found_by(check):
    return [(path.name, text) for path in SOURCE.rglob("*.py") for text in literals(path.read_text()) if check(text)]


@pytest.mark.parametrize("source", ['r"a*+"', 'rb"(?>a)"', 'rf"(?:{word})++"', 'r"|b){1,5}+"'])
def test_such_a_pattern_would_be_noticed(source):
    assert any(map(is_mishandled, literals(f"pattern = {source}")))


def test_no_pattern_has_a_possessive_quantifier_or_an_atomic_group():
    assert found_by(is_mishandled) == []


def test_no_query_needs_a_newer_sqlite():
    assert found_by(NEWER_SQL.search) == []
    assert not NEWER_SQL.search((SOURCE / "detect/rules/precompiled.json").read_text())
