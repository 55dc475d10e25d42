import time
from datetime import datetime

import pytest

from sentinel.cli.times import parse_moment
from sentinel.model.clock import rfc3339

NOW = datetime(2026, 3, 11, 15, 30)  # a Wednesday, at 14:30 in UTC


@pytest.fixture(autouse=True)
def an_hour_ahead(monkeypatch):
    with monkeypatch.context() as changed:
        changed.setenv("TZ", "CET-1")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["now"], "2026-03-11T14:30"),
        (["2h", "2 hours ago", "120m", "1h60m", "-2h", " 2H "], "2026-03-11T12:30"),
        (["an hour ago", "last hour", "1 hour", "0.5h 30 min"], "2026-03-11T13:30"),
        (["3d", "3 days ago"], "2026-03-08T14:30"),
        (["today", "wednesday", "11 March", "Mar 11, 2026", "2026-03-11", "2026/03/11"], "2026-03-10T23:00"),
        (["11.03.2026", "20260311", "March 11th", "Wed, 11 Mar 2026"], "2026-03-10T23:00"),
        (["yesterday noon", "tue 12:00", "yesterday at 12pm"], "2026-03-10T11:00"),
        (["last wednesday"], "2026-03-03T23:00"),
        (["14:00", "2pm", "13:00Z", "13:00 UTC", "2026-03-11 13:00:00Z", "@1773234000"], "2026-03-11T13:00"),
        (["2026-03-11T15:00:00.000+02:00", "2026-03-11 13:00:00 UTC"], "2026-03-11T13:00"),
        (["18:00"], "2026-03-10T17:00"),
        (["25 Dec", "25/12/2025", "12/25/2025"], "2025-12-24T23:00"),
        (["2026-02", "february"], "2026-01-31T23:00"),
    ],
)
def test_times_as_people_type_them(texts, expected):
    assert {text: rfc3339(parse_moment(text, NOW))[:16] for text in texts} == dict.fromkeys(texts, expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("yesterday", "2026-03-10T22:59:59.999Z"),
        ("2026-02", "2026-02-28T22:59:59.999Z"),
        ("14:00", "2026-03-11T13:00:59.999Z"),
        ("2026-03-11 13:00:05Z", "2026-03-11T13:00:05.999Z"),
        ("2h", "2026-03-11T12:30:00.000Z"),
    ],
)
def test_an_end_takes_in_all_that_is_named(text, expected):
    assert rfc3339(parse_moment(text, NOW, end=True)) == expected


@pytest.mark.parametrize("text", ["", "5", "soon", "2 parsecs", "03/04/2026", "31 Feb", "14:00 XYZ", "9" * 40, "5ms"])
def test_what_is_no_time_or_could_be_two_is_refused(text):
    with pytest.raises(ValueError, match="`"):
        parse_moment(text, NOW)
