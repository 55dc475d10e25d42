import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentinel.model import clock
from sentinel.model.clock import DAY, HOUR, MINUTE, SECOND

MOMENT = 1_700_000_000 * SECOND


def test_now_is_in_microseconds():
    before, now, after = time.time_ns(), clock.now(), time.time_ns()
    assert before // 1000 <= now <= after // 1000


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2023-11-14T22:13:20Z", MOMENT),
        ("2023-11-14T22:13:20", MOMENT),
        ("2023-11-15T00:13:20+02:00", MOMENT),
        ("2023-11-14T22:13:20.123456789Z", MOMENT + 123_456),
    ],
)
def test_times_are_read_exactly(text, moment):
    assert clock.parse_time(text) == moment


@pytest.mark.parametrize(
    "value",
    [None, 17, [], "", "soon", "\ud800" * 12, "2023-13-01", "1969-12-31T23:59:59Z", "9999-12-31T23:59:59-23:00"],
)
def test_anything_else_is_no_time(value):
    assert clock.parse_time(value) is None


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(0, clock.LAST_MOMENT))
def test_a_printed_time_reads_back_to_the_millisecond(moment):
    assert clock.parse_time(clock.rfc3339(moment)) == moment - moment % clock.MILLISECOND


def test_times_are_printed_in_utc_and_absurd_ones_are_clamped():
    assert clock.rfc3339(MOMENT + 5999) == "2023-11-14T22:13:20.005Z"
    assert clock.readable(MOMENT) == "2023-11-14 22:13:20 UTC"
    assert [clock.readable(moment)[:10] for moment in (-(2**63), 2**63)] == ["1970-01-01", "9999-01-01"]


def test_a_duration_takes_the_largest_unit_that_it_has_two_of():
    spans = [-SECOND, 119 * SECOND, 2 * MINUTE, 119 * MINUTE, 47 * HOUR, 2 * DAY]
    assert [clock.duration(span) for span in spans] == ["0 s", "119 s", "2 min", "119 min", "47 h", "2 days"]
