"""Times what follows an erasure and an upgrade: the index's update beside its rebuild, and the first ruling."""

import argparse
import os
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from sentinel.index import database, listing, schema
from sentinel.index.builder import Builder
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from tests.benchmarks.scan import MB
from tests.benchmarks.transcripts import Transcripts
from tests.program import Sentinel, stop
from tests.rig.waiting import wait_for
from tests.simulator import Home


def show(what, began):
    print(f"| {what} | {time.monotonic() - began:.2f} s |", flush=True)


def time_expiry(store, session):
    with closing(Writer.open(store)) as writer:
        ledger = writer.reader
        with closing(database.readable(store, ledger, maintained=False)) as db:
            parts = [part.number for stream in listing.streams_of(db, session.id) for part in ledger.parts(stream)]
        writer.erase(parts, "retention", scrub="no")
        began = time.monotonic()
        database.follow_erasures(store, ledger)
        show("The index after one session has expired, scrubbed", began)
        began = time.monotonic()
        with closing(database.temporary()) as db, closing(Builder(db, ledger)) as builder:
            builder.catch_up(ledger.size())
        show("The same index, built anew", began)


def time_upgrade(sentinel, session):
    with closing(sqlite3.connect(sentinel.store / schema.FILE_NAME)) as db:
        db.execute(f"PRAGMA user_version = {schema.VERSION - 1}")
    with sentinel.daemon() as daemon, closing(Reader.open(sentinel.store)) as ledger:

        def is_named():
            with closing(database.readable(sentinel.store, ledger, maintained=True, interim=True)) as db:
                return db.execute("SELECT 1 FROM subjects WHERE session = ?", (session.id,)).fetchone()

        began = time.monotonic()
        session.path.unlink()
        wait_for(is_named, "the finding")
        show("After an upgrade: a deletion at the daemon's start is reported", began)
        while database.fit(sentinel.store, ledger) not in database.USABLE:
            time.sleep(0.1)
        show("After an upgrade: the index is rebuilt", began)
        stop(daemon)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    with tempfile.TemporaryDirectory(prefix="sentinel-bench-") as folder:
        (scratch := Path(folder).resolve()).chmod(0o755)
        sentinel = Sentinel(scratch, home := Home(scratch / "home"))
        Transcripts().fill(home.path, parser.parse_args().megabytes * MB)
        for path in home.path.rglob("*"):
            os.chown(path, home.owner, -1)
        expired, deleted = home.session("ls"), home.session("pwd")
        sentinel.scan()
        print("| Work | Time |\n|---|---|")
        time_expiry(sentinel.store, expired)
        time_upgrade(sentinel, deleted)
        assert sentinel("verify", "--deep").returncode == 0


if __name__ == "__main__":
    main()
