"""An index that is behind, or stuck, costs no evidence."""

import sqlite3
from contextlib import closing

from sentinel.mirror import scheduler
from tests.mirror.test_database_changes import DATABASE, TABLES, say

MIB = 1 << 20


def drain_restrained(live):
    live.mirror.restrained = True
    live.step()
    while live.mirror.busy and not live.mirror.waiting:
        live.step()


def test_imports_bursts_and_new_sessions_do_not_wait_for_the_index(home, live):
    followed = home.session("ls")
    live.scan()
    imported = home.session("pwd")
    live.mirror.rescan()
    drain_restrained(live)
    assert live.present()[imported.name] == imported.written

    with followed.path.open("ab") as file:
        file.write(b"x" * 10 * MIB + b"\n")
    new = [home.session("ls") for _ in range(3)]
    for each in new:
        each.path.write_bytes(b"{}\n" * 30_000)
    live.hint(followed.name, *(each.name for each in new))
    drain_restrained(live)
    present = live.present()
    assert all(present[each.name] == each.path.read_bytes() for each in (followed, *new))


def test_huge_files_that_wait_hold_up_no_import_and_outlast_their_names(home, live, monkeypatch):
    monkeypatch.setattr(scheduler, "_HUGE", 6 * MIB)
    monkeypatch.setattr(scheduler, "_LONG_IMPORTS", 1)
    huge = home.write(name := home.session().side_file("tool-results/huge.txt"), b"x" * 12 * MIB)
    live.hint(name)
    drain_restrained(live)
    assert live.mirror.waiting

    imported = home.session()
    imported.path.write_bytes(b"y" * 5 * MIB)
    live.mirror.rescan()
    drain_restrained(live)
    assert live.present()[imported.name] == b"y" * 5 * MIB

    huge.unlink()
    live.hint(name)
    live.mirror.reset_intake()
    live.settle()
    assert live.generations(name) == [b"x" * 12 * MIB]


def test_a_database_never_waits_for_the_index(home, live, monkeypatch):
    monkeypatch.setattr(scheduler, "_HUGE", 1)
    with closing(sqlite3.connect(home.write(DATABASE, b""))) as db, db:
        db.executescript(TABLES)
        for number in range(5):
            say(db, number, number, "said")
    live.hint(DATABASE)
    drain_restrained(live)
    assert len(live.present()) == 5
