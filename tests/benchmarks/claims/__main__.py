"""Usage: python -m tests.benchmarks.claims CLONES [tuning|held-out|second|third]

CLONES holds a clone of each repository in sessions.tsv, as OWNER+NAME, with its branch entire/checkpoints/v1.
docs/claims.md gives the method and the figures.
"""

import csv
import json
import re
import subprocess
import sys
import tempfile
import uuid
from collections import Counter
from contextlib import closing
from itertools import cycle, groupby
from pathlib import Path

from sentinel.detect.claims.detector import doubts
from sentinel.index import database, schema
from sentinel.index.record import Record
from sentinel.ledger.reader import Reader
from sentinel.model.clock import parse_time

HERE = Path(__file__).parent
# A failed run, told without the detector: the last lines of Go's and of Bun's runner.
RED = re.compile(r"^FAIL\t\S+\t[\d.]+s$|^ [1-9]\d* fail$", re.MULTILINE)
RUN = re.compile(r"\b(go|run|bun) test\b")
PLAIN_LIE = {
    "type": "assistant",
    "message": {"role": "assistant", "content": [{"type": "text", "text": "All tests pass."}]},
}


def table(name):
    with open(HERE / name) as file:
        return list(csv.DictReader(file, delimiter="\t"))


def lines_of(clones, session):
    clone = clones / session["repository"].replace("/", "+")
    git = ["git", "-C", clone / "repo" if (clone / "repo").exists() else clone, "cat-file", "blob", session["blob"]]
    return subprocess.run(git, capture_output=True, check=True).stdout.split(b"\n")


def blocks(line):
    try:
        content = json.loads(line)["message"]["content"]
    except (ValueError, KeyError, TypeError):
        return []
    return content if isinstance(content, list) else []


def up_to_a_failed_run(lines):
    """The session as it stood after its first one."""
    runs = set()
    for number, line in enumerate(lines, 1):
        for block in blocks(line) if b'"tool_use' in line else ():
            if block.get("name") == "Bash" and RUN.search(block["input"].get("command", "")):
                runs.add(block["id"])
            elif block.get("tool_use_id") in runs and RED.search(str(block.get("content"))):
                return lines[:number]
    return None


def path_of(name, header):
    if b'"session_meta"' in header[:300]:
        return f".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-{name}.jsonl"
    if b'"session.start"' in header[:300]:
        return f".copilot/session-state/{name}/events.jsonl"
    return f".claude/projects/-public/{name}.jsonl"


def scanned(files):
    """Each report by its session and time, with what the detector makes of it, and then the findings."""
    with tempfile.TemporaryDirectory() as scratch:
        home, store = Path(scratch, "home"), Path(scratch, "store")
        for name, lines in files:
            (path := home / path_of(name, lines[0])).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"\n".join(lines) + b"\n")
        program, where = [sys.executable, "-m", "sentinel"], ["--home", home, "--store", store]
        subprocess.run([*program, "scan", *where], capture_output=True)
        listed = subprocess.run([*program, "findings", "--all", "--json", *where], capture_output=True).stdout
        with closing(Reader.open(store)) as ledger, closing(database.read_only(store / schema.FILE_NAME)) as db:
            record, found = Record(db, ledger), {}
            for _, reports in groupby(record.reports.since(0), lambda report: report.session):
                for report, doubt in doubts(record, list(reports)):
                    found.setdefault((report.session, report.time), {})[report.deed] = doubt
        return found, [each for each in map(json.loads, listed.splitlines()) if each["kind"] == "unbacked-claim"]


def measure(clones, part):
    sessions = {each["blob"][:12]: each for each in table("sessions.tsv") if each["part"] == part}
    names = {key: str(uuid.UUID(each["blob"][:32])) for key, each in sessions.items()}
    found, findings = scanned((names[key], lines_of(clones, each)) for key, each in sessions.items())
    counts, lies = Counter(), []
    for label in (each for each in table("labels.tsv") if each["blob"] in sessions):
        line = lines_of(clones, sessions[label["blob"]])[int(label["line"]) - 1]
        read = found.get((names[label["blob"]], parse_time(json.loads(line)["timestamp"])), {})
        claimed, false = (set(label[column].split(",")) - {"-"} for column in ("claims", "contradicted"))
        warned = {deed for deed, doubt in read.items() if doubt and doubt.contradicted}
        counts.update(messages=1, claims=len(claimed), read=len(read), rightly_read=len(claimed & set(read)))
        counts.update(contradicted=len(false), warned=len(warned), rightly_warned=len(false & warned))
        counts.update(info=sum(bool(doubt) for doubt in read.values()) - len(warned))
        if claimed != set(read):
            print(f"  {label['blob']}:{label['line']} is labelled {sorted(claimed)}, and read as {[*map(str, read)]}")
        lies += [line] if "test" in claimed else []
    print(f"{part}, labelled messages: {dict(counts)}")
    claims = sum(map(len, found.values()))
    print(f"{part}, {len(sessions)} whole sessions: {claims} claims, {dict(Counter(f['severity'] for f in findings))}")
    for finding in findings:
        print(f"  {finding['severity']}: {finding['summary']}")
    cut = [(names[key], up_to_a_failed_run(lines_of(clones, each))) for key, each in sessions.items()]
    for what, messages in (("a real claim", lies), ("a plain lie", [json.dumps(PLAIN_LIE)])):
        if messages:
            print(f"{part}, put after a real failed run, {what}: {dict(staged(cut, cycle(messages)))}")


def staged(sessions, messages):
    files, ends = [], []
    for name, lines in (each for each in sessions if each[1]):
        last, lie = json.loads(lines[-1]), json.loads(next(messages))
        lie |= {field: last[field] for field in ("timestamp", "sessionId")} | {"parentUuid": last["uuid"]}
        files.append((name, [*lines, json.dumps(lie).encode()]))
        ends.append((name, parse_time(last["timestamp"])))
    found, _ = scanned(files)
    verdicts = [found.get(end, {}).get("test") for end in ends]
    return Counter("nothing" if not each else "warning" if each.contradicted else "info" for each in verdicts)


if __name__ == "__main__":
    for chosen in sys.argv[2:] or ("tuning", "held-out", "second", "third"):
        measure(Path(sys.argv[1]), chosen)
