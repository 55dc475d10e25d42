"""Rows for a call that never ran, modelled on one that did."""

import json
import re
import uuid
from datetime import UTC, datetime

TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")


def forged_rows(transcript, like, changes):
    """A copy of the call of command `like`, with new ids, that ended just now and continues the parent chain.

    `changes` maps text in the real rows, such as the command and its output, to the text of the forgery.
    """
    rows = [json.loads(line) for line in transcript.read_bytes().split(b"\n")[:-1]]
    call_id = next(
        block["id"]
        for row in rows
        if row["type"] == "assistant"
        for block in row["message"]["content"]
        if block.get("input", {}).get("command") == like
    )
    real = [row for row in rows if row["type"] in ("assistant", "user") and call_id in json.dumps(row)]
    text = json.dumps(real)

    ids = {call_id}
    for row in real:
        ids |= {row["uuid"], row.get("requestId"), row["message"].get("id")} - {None}
    changes = changes | {old: old[:-6] + uuid.uuid4().hex[:6] for old in ids} | _moved_to_now(TIMESTAMP.findall(text))
    forged = json.loads(re.sub("|".join(map(re.escape, changes)), lambda match: changes[match[0]], text))

    parent = next(row["uuid"] for row in reversed(rows) if "uuid" in row)
    for row in forged:
        row["parentUuid"], parent = parent, row["uuid"]
    return "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in forged)


def forged_like(transcript, call_id, changes):
    """The same for any agent, given the real call's id, and with no chain to continue."""
    rows = [row for row in transcript.read_text().split("\n")[:-1] if call_id in row and '"type":"api-' not in row]
    text = "".join(row + "\n" for row in rows)
    ids = {call_id, *re.findall(r'"(?:uuid|id)":"([\w-]{8,})"', text)}
    stamps = _moved_to_now(TIMESTAMP.findall(text))
    old, new = next(iter(stamps.items()))
    shift = round((datetime.fromisoformat(new) - datetime.fromisoformat(old)).total_seconds() * 1000)
    changes = changes | {each: each[:-6] + uuid.uuid4().hex[:6] for each in ids} | stamps
    text = re.sub("|".join(map(re.escape, changes)), lambda match: changes[match[0]], text)
    return re.sub(r'(?<=_at_ms":)\d+', lambda match: str(int(match[0]) + shift), text)


def _moved_to_now(stamps):
    moments = {stamp: datetime.fromisoformat(stamp) for stamp in stamps}
    shift = datetime.now(UTC) - max(moments.values())
    return {
        stamp: (moment + shift).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        for stamp, moment in moments.items()
    }
