"""The figures behind `status`."""

import sqlite3
from dataclasses import dataclass

from sentinel.index import file_counts, unknown, verdict_counts
from sentinel.index.listing import OPEN
from sentinel.model.calls import Verdict
from sentinel.model.findings import Severity
from sentinel.model.views import AgentView

_EXAMPLES = 3


@dataclass(frozen=True)
class Overview:
    findings: dict[str, int]
    agents: tuple[AgentView, ...]
    shell_calls: dict[str, int]
    sources: tuple[str, ...]
    covered_calls: int  # shell calls at a time for which there is host evidence
    unknown: tuple[str, ...]  # remarks on what is sealed and not understood
    skipped: int
    skips: tuple[tuple[str, str], ...]  # the first few: path and reason


def overview(db: sqlite3.Connection) -> Overview:
    open_findings = dict(db.execute(f"SELECT severity, count(*) FROM findings WHERE {OPEN} GROUP BY 1"))
    verdicts = verdict_counts.by_verdict(db)
    sources = tuple(source for (source,) in db.execute("SELECT DISTINCT source FROM spans ORDER BY 1"))
    return Overview(
        findings={str(each): open_findings.get(each, 0) for each in Severity},
        agents=file_counts.agents(db),
        shell_calls={str(each): verdicts.get(each, 0) for each in Verdict},
        sources=sources,
        covered_calls=verdict_counts.covered(db) if sources else 0,
        unknown=tuple(unknown.remarks(db)),
        skipped=db.execute("SELECT count(*) FROM skips").fetchone()[0],
        skips=tuple(db.execute("SELECT path, reason FROM skips ORDER BY blinding DESC, path LIMIT ?", (_EXAMPLES,))),
    )
