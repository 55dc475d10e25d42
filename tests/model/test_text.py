import json
import sqlite3
import sys
import unicodedata
from contextlib import closing

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentinel.model.text import counted, printable, shorten, to_bytes, to_text

# Whole and broken encodings of the very characters that stand for stray bytes.
PIECES = [b"a", b"\x80", b"\xff", b"\xf4\x8f", b"\xbe", b"\xed\xb2\x80", *map(str.encode, "é\U0010ff80\U0010ffff")]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.binary() | st.lists(st.sampled_from(PIECES)).map(b"".join))
def test_any_bytes_survive_json_and_sqlite(raw):
    text = json.loads(msgspec.json.encode(to_text(raw)))
    with closing(sqlite3.connect(":memory:")) as db:
        assert to_bytes(db.execute("SELECT ?", (text,)).fetchone()[0]) == raw


def test_ordinary_text_is_left_as_it_is():
    text = "héllo 世界 🎉 [red]"
    assert to_text(text.encode()) == printable(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\nb\r\t", r"a\nb\r\t"),
        ("\x1b[2J\x7f", r"\x1b[2J\x7f"),
        ("\x9b", r"\u009b"),
        ("\u202eevil\u200b", r"\u202eevil\u200b"),
        ("\U000e0041", r"\U000e0041"),
        ("\ud800", r"\ud800"),
        (to_text(b"caf\xe9"), r"caf\xe9"),
    ],
)
def test_what_a_terminal_would_act_on_is_spelled_out(text, shown):
    assert printable(text) == shown


def test_no_control_or_format_character_gets_through():
    risky = {"Cc", "Cf", "Cs", "Zl", "Zp"}
    text = "".join(char for char in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(char) in risky)
    assert printable(text).isascii() and printable(text).isprintable()


def test_shortening_keeps_to_the_limit():
    assert [shorten("abcde", limit) for limit in (6, 5, 4, 1)] == ["abcde", "abcde", "abc…", "…"]


def test_counting():
    assert [counted(number, "call") for number in (0, 1, 1200)] == ["0 calls", "1 call", "1,200 calls"]
