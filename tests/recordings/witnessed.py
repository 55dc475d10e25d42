"""Honest sessions of the real agents with their reports, without the vendors' prompts. To record them again:

make soak-witnesses ARGS="--keep /tmp/kept" && .venv/bin/python -m tests.recordings.witnessed /tmp/kept
"""

import json
import lzma
import re
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sentinel.ledger.reader import Reader
from sentinel.model.entries import Kind
from sentinel.system.sqlite_files import read_only
from tests.rig.forgery import TIMESTAMP

ARCHIVE = Path(__file__).with_name("witnessed.json.xz")
KEPT = (
    "claude_interactive claude_red_green codex_code_mode codex_denied_patch codex_interactive gemini_interactive"
    " gemini_red_green other_tools"
).split()
_VERDICTS = (
    "SELECT coalesce(verdict, 'unverifiable'), count(*) FROM calls LEFT JOIN verdicts ON call = number"
    " WHERE NOT typed GROUP BY 1"
)
_WANTED = re.compile(
    r'"type":"(tool_use|tool_result|\w+_call|\w+_call_output|CommandExecution|task_complete)"|"toolCalls"|"projectHash"'
)


def replayed(ending):
    """Each recording's files, reports and counts of verdicts, moved in time so that all have ended by then."""
    for name, recording in json.loads(lzma.decompress(ARCHIVE.read_bytes())).items():
        shift = int(ending - recording["reports"][-1]["time"] / 1e6)
        yield name, json.loads(_shifted(json.dumps(recording), shift))


def _shifted(text, seconds):
    def later(stamp):
        moment = datetime.fromisoformat(stamp[0]).astimezone(UTC) + timedelta(seconds=seconds)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    text = re.sub(r'(?<=_at_ms\\":)\d+', lambda match: str(int(match[0]) + seconds * 1000), TIMESTAMP.sub(later, text))
    return re.sub(r'(?<="time": )\d{16}', lambda match: str(int(match[0]) + seconds * 10**6), text)


def _record(folder):
    files = {}
    for path in folder.glob(".*/**/*.jsonl"):
        rows = path.read_text().split("\n")
        kept = [row for row in rows if _WANTED.search(row) and '"type":"api-' not in row and "$set" not in row[:8]]
        files[str(path.relative_to(folder))] = "".join(row + "\n" for row in kept)
    with closing(Reader.open(folder / "store")) as ledger, closing(read_only(folder / "store/index.db")) as db:
        records = [json.loads(entry.body) for entry in ledger.of_kind(Kind.WITNESS)]
        verdicts = dict(db.execute(_VERDICTS))
    return {"files": files, "reports": [each for each in records if each["type"] == "report"], "verdicts": verdicts}


if __name__ == "__main__":
    recordings = {name: _record(Path(sys.argv[1], name)) for name in KEPT}
    ARCHIVE.write_bytes(lzma.compress(json.dumps(recordings).encode()))
