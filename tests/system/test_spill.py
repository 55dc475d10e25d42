from random import Random

from sentinel.system import spill
from sentinel.system.spill import SpilledDict, Spool, spilled_sort


def test_they_hold_what_their_kin_in_memory_do(monkeypatch):
    monkeypatch.setattr(spill, "_ITEMS", 5)
    monkeypatch.setattr(spill, "_KEYS", 5)
    monkeypatch.setattr(spill, "_BYTES", 100)
    monkeypatch.setattr(spill, "_PAGE_BYTES", 20)
    random, plain, spilled = Random(1), {}, SpilledDict()
    for value in range(300):
        key = random.choice([None, "\ud800", (random.randrange(20), "a"), random.randrange(20)])
        assert (spilled.get(key), key in spilled) == (plain.get(key), key in plain)
        if value % 4:
            spilled[key] = plain[key] = value % 7 or None
        else:
            assert spilled.pop(key, 0) == plain.pop(key, 0)
    assert dict(spilled) == plain
    rows = Spool(tuple[int, int], ((random.randrange(9), number) for number in range(100)))
    assert list(spilled_sort(rows, lambda row: row[0])) == sorted(rows)
    assert [one == other for one, other in zip(rows, rows, strict=True)] == [True] * len(rows)
