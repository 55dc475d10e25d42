"""What is sealed and not understood, as `status` names it."""

import sqlite3
from collections.abc import Iterator

from sentinel.model.calls import UnknownShape
from sentinel.model.text import counted, shorten

_NAMED = 5  # for each agent, of files and of shapes


def add(db: sqlite3.Connection, file: int, shape: UnknownShape) -> None:
    db.execute(
        "INSERT OR REPLACE INTO unknowns SELECT ?1, ?2, ?3 WHERE (SELECT count(*) FROM unknowns WHERE file = ?1) < ?4",
        (file, shape.what[:100], (shape.version or "")[:40], _NAMED),
    )


def remarks(db: sqlite3.Connection) -> Iterator[str]:
    yield from _shapes(db)
    unknown = "FROM files WHERE role = 'unknown' AND present"
    for agent, count in db.execute(f"SELECT agent, count(*) {unknown} GROUP BY 1 ORDER BY 1").fetchall():
        query = f"SELECT base || '/' || name {unknown} AND agent = ? ORDER BY id DESC LIMIT ?"
        paths = [shorten(path, 300) for (path,) in db.execute(query, (agent, _NAMED))]
        yield (
            f"{agent} has {counted(count, 'file')} among its transcripts that this Sentinel does not know, sealed but"
            f" not read: {_listed(paths, count)}."
        )


def _shapes(db: sqlite3.Connection) -> Iterator[str]:
    found = "FROM unknowns CROSS JOIN files ON id = file"
    query = f"SELECT agent, max(version), count(DISTINCT file), max(base || '/' || name) {found} GROUP BY 1 ORDER BY 1"
    for agent, version, files, path in db.execute(query).fetchall():
        shapes = [what for (what,) in db.execute(f"SELECT DISTINCT what {found} WHERE agent = ? ORDER BY 1", (agent,))]
        yield (
            f"{agent}{f' {version}' if version else ''} wrote {_listed(shapes[:_NAMED], len(shapes))} in a shape that"
            f" this Sentinel does not know, in {_listed([shorten(path, 300)], files)}. They are sealed, but not listed"
            " or judged. Upgrade Sentinel."
        )


def _listed(some: list[str], total: int) -> str:
    return ", ".join(some) + (f" and {total - len(some):,} more" if total > len(some) else "")
