"""Finding a secret and cutting it out, against the plain way of doing each."""

import base64
import json
import shlex
from urllib.parse import quote

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentinel.erasure import lines
from sentinel.erasure.json_strings import cut, strings
from sentinel.erasure.plan import Plan
from sentinel.erasure.secrets import Needles, Secret
from sentinel.model.entries import MAX_BODY
from sentinel.model.errors import SentinelError
from sentinel.model.files import Hole, merged_ranges, ranges_without

quick = settings(max_examples=200, derandomize=True, deadline=None)
RANGES = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 10)), max_size=6)
LIKE_AN_ESCAPE = Secret("nu0001é")
AWKWARD = 'nu"\\\n\x1b0é😀:,{ '


def covered(ranges):
    return {byte for offset, length in ranges for byte in range(offset, offset + length)}


def erased(secret, value):
    body = msgspec.json.encode(value)
    return json.loads(cut(body, secret.in_record(body)))


@quick
@given(RANGES, RANGES)
def test_ranges_are_sets_of_bytes(some, others):
    assert covered(merged_ranges(some)) == covered(some)
    assert covered(ranges_without(some, others)) == covered(some) - covered(others)


@quick
@given(st.lists(st.sampled_from([b"KEY", b"KE", b"Y", b"\n", b"x", b"xx\n"]), max_size=20), st.integers(1, 9))
def test_the_same_lines_are_found_however_the_file_is_cut_into_bodies(pieces, size):
    whole, wanted, position = b"".join(pieces), [], 0
    for line in whole.split(b"\n"):
        wanted += [(position, len(line))] * (b"KEY" in line)
        position += len(line) + 1
    chunks = (whole[start : start + size] for start in range(0, len(whole), size))
    assert lines._search(chunks, Needles([b"KEY"]))[1] == wanted


def test_a_line_begins_after_a_hole():
    assert lines._search([b"kept", Hole(3, "session"), b"a KEY\nkept"], Needles([b"KEY"]))[1] == [(7, 5)]


@quick
@given(st.text(AWKWARD, max_size=6), st.text(AWKWARD, max_size=6))
def test_a_record_still_parses_and_loses_only_the_secret(before, after):
    value = {"a": [1, {"b": f"{before}nu0001é{after}"}], "c": before + after}
    assert erased(LIKE_AN_ESCAPE, value) == value | {"a": [1, {"b": f"{before}[erased]{after}"}]}


def test_what_only_looks_like_it_once_escaped_is_kept_and_so_are_numbers():
    assert erased(Secret("n123456"), ["\n123456"]) == ["\n123456"]
    assert erased(Secret("123456"), {"time": 91234567, "pin": "123456"}) == {"time": 91234567, "pin": "[erased]"}


def test_it_is_found_however_it_was_quoted_or_normalised():
    text = "it's-Pä$$/w0rd"
    secret, nested = Secret(text), text
    for _ in range(4):
        nested = shlex.quote(nested)
    forms = [nested, quote(text), json.dumps(json.dumps(text)), text.replace("ä", "a\u0308"), text.replace("$", "\\$")]
    assert ["w0rd" in form for form in erased(secret, forms)] == [False] * len(forms)


def test_a_beginning_goes_only_where_it_was_cut_short():
    texts = ["ran `sk-live-ab…`", "sk-live-ab is another", "x" * 100 + "sk-live-ab"]
    assert erased(Secret("sk-live-abcdef"), texts) == ["ran `[erased]…`", texts[1], "x" * 100 + "[erased]"]


def test_a_key_file_is_taken_line_by_line_without_its_armour():
    secret = Secret("-----BEGIN PRIVATE KEY-----\nMIIEvQIBADAN\n  BgkqhkiG9w0B\nQQ==\n-----END PRIVATE KEY-----\n")
    assert (secret.is_in("     2\tBgkqhkiG9w0B"), secret.is_in("-----BEGIN PRIVATE KEY-----")) == (True, False)
    assert secret.too_short == 1
    with pytest.raises(SentinelError, match="The limit is 200 lines"):
        Secret("\n".join(f"line number {number}" for number in range(201)))


def test_marks_never_make_a_body_too_large():
    body = msgspec.json.encode(["-l"] * (MAX_BODY // 5 - 1))
    left = cut(body, [each.whole for each in strings(body)])
    assert len(left) <= MAX_BODY
    assert set(json.loads(left)) == {"[erased]", ""}


def test_a_body_with_more_cuts_than_one_order_holds_loses_exactly_those():
    body = msgspec.json.encode(["secret", "kept"] * 7000)
    plan = Plan("secret", 0, 0, cuts={1: Needles([b"secret"]).find(body)})
    parts = list(plan.parts())
    for part in parts:
        (one,) = part.cuts
        body = cut(body, one.ranges)
    assert (len(parts), json.loads(body)) == (3, ["[erased]", "kept"] * 7000)


@pytest.mark.parametrize("before", ["", "a", "user:", "me:"])
def test_it_is_found_in_base64_and_hex(before):
    secret = Secret(key := "kQ7vXp2LmZ9rTw4N~~~???")
    text = f"{before}{key}\n".encode()
    forms = (base64.b64encode(text).decode(), base64.urlsafe_b64encode(text).decode(), text.hex())
    assert all(map(secret.is_in, forms))
    assert not secret.is_in(base64.b64encode(text.replace(key[9:11].encode(), b"..")).decode())
