import json

import pytest

from sentinel.agents.salvage import salvage

A, B = b'{"n": 1}', b'{"n": 2}'


@pytest.mark.parametrize(
    ("line", "numbers", "problem"),
    [
        (A + B, [1, 2], "two records on one line"),
        (b"\0" * 500 + B, [2], "a run of NUL bytes"),
        (b'{"n": 1, "text": "cut of' + B, [2], "a torn record"),
        (A + b'{"n": 2, "te', [1], "a torn record"),
        (b'{"n": 1, "inner": {"n": 2}, "te', [], "a torn record"),
        (b'{"n": 1, "text": "\xff"}', [1], "not UTF-8"),
        ('{"n": 1, "text": "abc"}'.encode("utf-16-le"), [], "not JSON"),
        (b'{"n":' * 100_000, [], "nested more deeply"),
    ],
    ids=["spliced", "NULs", "torn first", "torn last", "inner object", "bad byte", "UTF-16", "deep"],
)
def test_whole_records_are_recovered_and_the_damage_is_named(line, numbers, problem):
    records, found = salvage(line)

    assert [json.loads(record)["n"] for record in records] == numbers
    assert problem in found


@pytest.mark.parametrize("line", [A + b"\r" + B, b"\xef\xbb\xbf" + A + b"\r" + B])
def test_other_line_ends_and_byte_order_marks_are_no_damage(line):
    assert salvage(line) == ([A, B], None)


@pytest.mark.parametrize("number", [b"1e999", b"-1e999", b"NaN", b"1" * 5000], ids=lambda each: each[:6])
def test_a_number_out_of_range_does_not_hide_its_record(number):
    assert salvage(b'{"n": %b, "m": 1.5}' % number) == ([b'{"n": null, "m": 1.5}'], None)


def test_a_lone_surrogate_is_replaced():
    (record,), _ = salvage(rb'{"text": "a\ud83d"}')
    assert json.loads(record) == {"text": "a\ufffd"}


def test_the_record_after_a_tear_is_found_wherever_the_tear_is():
    torn = b'{"n": 1, "list": [{"k": "v"}, 2], "text": "a \\" {b}"}'
    for cut in range(len(torn)):
        assert salvage(torn[:cut] + B)[0][-1] == B
