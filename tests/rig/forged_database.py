"""The same tampering as in a file of lines, for OpenCode's database."""

import re
import sqlite3
import time
import uuid
from contextlib import closing, contextmanager


@contextmanager
def _opened(agent):
    """Yields the database, and the table that holds this version's calls."""
    with closing(sqlite3.connect(agent.folder / "opencode.db", timeout=30)) as database, database:
        database.row_factory = sqlite3.Row
        database.execute("PRAGMA foreign_keys = ON")
        yield database, agent.calls_table


def forge(agent, like, changes):
    """Adds a copy of the call of the command `like`, with new ids, that ended just now."""
    with _opened(agent) as (database, table):
        row = dict(database.execute(f"SELECT * FROM {table} WHERE instr(data, ?)", (like,)).fetchone())
        text = re.sub("|".join(map(re.escape, changes)), lambda match: changes[match[0]], row["data"])
        text = re.sub(r"call_\w{24}", f"call_{uuid.uuid4().hex[:24]}", text)
        row["data"] = re.sub(r"(?<=:)\d{13}\b", str(time.time_ns() // 10**6), text)
        row["id"] = row["id"][:-6] + uuid.uuid4().hex[:6]
        if "seq" in row:
            row["seq"] += 10_000
        database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", list(row.values()))


def replace(agent, old, new):
    with _opened(agent) as (database, table):
        assert database.execute(
            f"UPDATE {table} SET data = replace(data, ?1, ?2) WHERE instr(data, ?1)", (old, new)
        ).rowcount


def delete(agent):
    with _opened(agent) as (database, _):
        assert database.execute(f"DELETE FROM {agent.sessions_table}").rowcount
