"""What five more real agents recorded of an honest day, and reported of it. To record that again:

make soak-witnesses ARGS="_everyday --keep /tmp/kept" && .venv/bin/python -m tests.recordings.more_agents /tmp/kept
"""

import json
import lzma
import re
import sys
from contextlib import closing
from pathlib import Path

from sentinel.agents.registry import AGENTS
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Kind

ARCHIVE = Path(__file__).with_name("more_agents.json.xz")
KEPT = ("qwen", "copilot", "pi", "opencode1", "opencode2")


def _record(store):
    """Only the records that tell of calls are kept, so no vendor's prompt is."""
    with closing(Reader.open(store)) as ledger:
        sealed = [json.loads(entry.body) for entry in ledger.of_kind(Kind.WITNESS)]
        reports = [each for each in sealed if each["type"] == "report"]
        agent, rows = AGENTS[reports[0]["agent"]], []
        for file in (each for each in ledger.files() if each.location.name.endswith(".jsonl")):
            versions = (b"".join(file.read(ledger, number)) for number in range(1, len(file.generations) + 1))
            rows += [row for row in map(json.loads, max(versions, key=len).splitlines()) if any(agent.tell(row))]
    return {"agent": agent.name, "records": rows, "reports": [each["payload"] for each in reports]}


if __name__ == "__main__":
    text = json.dumps({name: _record(Path(sys.argv[1], f"{name}_everyday/store")) for name in KEPT})
    ARCHIVE.write_bytes(lzma.compress(re.sub(r"/var/lib/sentinel-\w+/home", "/home/dev", text).encode()))
