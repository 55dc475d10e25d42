import pytest

from sentinel.agents.registry import agent_named
from sentinel.detect.tampering import record_diff

OLD = [b'{"type":"user","uuid":"%d"}' % number for number in range(30_000)]
NEW = b'{"type":"user","uuid":"new"}'
CHANGES = {
    "changed": [*OLD[:15_000], b'{"type":"system","uuid":"15000"}', *OLD[15_001:]],
    "removed-and-grown": [*OLD[:9000], *OLD[9003:], NEW],
    "inserted-twice": [*OLD[:100], NEW, *OLD[100:20_000], NEW, *OLD[20_000:]],
    "swapped": [*OLD[15_000:], *OLD[:15_000]],
    "cut": OLD[:25_000],
}


def compared(new):
    found = record_diff.compare(OLD.__iter__, new.__iter__, agent_named("claude-code"), parsed=False)
    return found.total, found.lost, found.changed, found.inserted, found.reordered, found.at_end, found.notes


@pytest.mark.parametrize("new", CHANGES.values(), ids=CHANGES)
def test_blanking_what_is_shared_changes_no_result(new, monkeypatch):
    expected = compared(new)
    monkeypatch.setattr(record_diff, "_MANY_RECORDS", 1000)
    assert compared(new) == expected
    assert record_diff.without_shared(OLD.__iter__, new.__iter__)[2] > 10_000
