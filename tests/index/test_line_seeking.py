from contextlib import closing

from sentinel.index import database, line_seeking
from sentinel.index.history import Threads
from sentinel.ledger.reader import Reader
from tests.cli.in_process import InProcess


def test_from_any_line_it_reads_what_the_whole_history_has(scratch, home, monkeypatch):
    monkeypatch.setattr(line_seeking, "_BLOCK", 700)
    sentinel, session = InProcess(scratch, home), home.session("ls", "pwd")
    sentinel.scan()
    home.append(session.name, b"\n\r\n")
    call = session.run("make")
    home.append(session.name, b'{"unfinished": ')
    sentinel.scan()
    session.path.unlink()
    sentinel.scan()
    with (
        closing(Reader.open(sentinel.store)) as ledger,
        closing(database.readable(sentinel.store, ledger, maintained=False)) as db,
    ):
        (thread,) = Threads(db, ledger).of_session(session.id)
        seeker = line_seeking.Seeker.of(db, ledger, thread)
        whole = [(held.line - 1, held.line, held.record, held.fate) for held in thread.history()]
        assert (seeker.lines, seeker.line_with(call.encode()), seeker.line_with(b"absent")) == (10, 7, None)
        for line in range(seeker.lines + 1):
            found = [(place, held.line, held.record, held.fate) for place, held in seeker.history(line)]
            assert found == [each for each in whole if each[0] >= line]
