"""A verifier and a restorer that follow docs/store-format.md, and use none of Sentinel's code."""

import json
import sqlite3
import struct
from base64 import b64decode
from collections import defaultdict
from contextlib import closing
from hashlib import sha256

import zstandard
from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

LOG, ERASURE, FILE, DATA = 1, 2, 4, 5


class Rejected(Exception):
    pass


def require(condition, what):
    if not condition:
        raise Rejected(what)


def verify(store):
    """Returns the (kind, stream, size, body) of each entry, with None for an erased body."""
    with closing(sqlite3.connect(f"{(store / 'ledger.db').as_uri()}?mode=ro", uri=True)) as db:
        db.execute("BEGIN")
        header = [db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")]
        require(header in ([0x534E544C, 1], [0x534E544C, 2]), "format")
        logs, streams, rows, stored = (
            db.execute(f"SELECT * FROM {table} NOT INDEXED ORDER BY 1").fetchall()
            for table in ("logs", "streams", "entries", "bodies")
        )
    streams, bodies = dict(streams), unpack(stored)
    leaves, entries, ends = [], [], {}
    for number, time, kind, stream_number, position, commitment, offset, size in rows:
        require(number == len(entries) and stream_number in streams, "numbering")
        stream = streams[stream_number]
        require(ends.get(stream, (0, 0)) == (position, offset), "place in the stream")
        ends[stream] = (position + 1, offset + (size if kind == DATA else 0))
        salt, body = bodies.get(number, (None, None))
        if body is not None:
            require((len(salt), len(body), sha256(salt + body).digest()) == (16, size, commitment), "commitment")
        leaves.append(struct.pack(">BqB", 1, time, kind) + stream + struct.pack(">Q", position) + commitment)
        entries.append((kind, stream, size, body))
    check_logs(logs, leaves, entries)
    check_erasures(entries)
    return entries


def unpack(stored):
    bodies, windows = {}, {None: b""}
    for entry, salt, codec, base, body in stored:
        require(base in windows and codec in (0, 1), "packing")
        if codec == 1:
            dictionary = zstandard.ZstdCompressionDict(windows[base], dict_type=zstandard.DICT_TYPE_RAWCONTENT)
            body = zstandard.ZstdDecompressor(dictionary if windows[base] else None).decompress(body)
        bodies[entry], windows[entry] = (salt, body), (windows[base] + body)[-131072:]
    return bodies


def check_logs(logs, leaves, entries):
    end, previous = 0, None
    for first, key, note in logs:
        size, root = open_checkpoint(key, note)
        require(first == end and 0 < size <= len(leaves) - first, "extent of a log")
        require(tree_hash(leaves[first : first + size]) == root, "root")
        kind, _, _, body = entries[first]
        require(kind == LOG and body, "start of a log")
        require((json.loads(body)["key"], json.loads(body).get("previous")) == (key, previous), "chain of logs")
        end, previous = first + size, note
    require(0 < end == len(leaves), "unsigned entries")


def open_checkpoint(key, note):
    name, key_id, encoded = key.split("+", 2)
    public = b64decode(encoded)
    require(public[0] == 1 and sha256(name.encode() + b"\n" + public).hexdigest()[:8] == key_id, "key")
    origin, size, root, empty, signature_line, rest = note.split("\n")
    dash, signer, encoded = signature_line.split(" ")
    signature = b64decode(encoded)
    require((origin, empty, dash, signer, signature[:4].hex(), rest) == (name, "", "—", name, key_id, ""), "note")
    try:
        VerifyKey(public[1:]).verify(f"{origin}\n{size}\n{root}\n".encode(), signature[4:])
    except BadSignatureError:
        raise Rejected("signature") from None
    return int(size), b64decode(root)


def tree_hash(leaves):
    if len(leaves) == 1:
        return sha256(b"\0" + leaves[0]).digest()
    split = 1
    while split * 2 < len(leaves):
        split *= 2
    return sha256(b"\1" + tree_hash(leaves[:split]) + tree_hash(leaves[split:])).digest()


def check_erasures(entries):
    allowed = {}
    for number, (kind, _, size, body) in reversed(list(enumerate(entries))):
        require(body is not None or allowed.get(number) == size, "missing body")
        if kind == ERASURE and body is not None:
            allowed.update(json.loads(body)["entries"])


def with_stand_ins(entries):
    """Each erased body that has a stand-in is replaced by it."""
    stand_ins = {}
    for erasure in (json.loads(body) for kind, _, _, body in entries if kind == ERASURE):
        stand_ins.update((number, None) for number, _ in erasure["entries"])
        stand_ins.update((number, entries[other][3]) for number, other, _ in erasure.get("resealed", ()))
    return [(*entry[:3], stand_ins.get(number, entry[3])) for number, entry in enumerate(entries)]


def restore(entries):
    """Each file's last path, with whether it is still there and the bytes of its generations."""
    streams = defaultdict(list)
    for kind, stream, size, body in with_stand_ins(entries):
        streams[stream].append((kind, bytes(size) if body is None else body))
    return dict(replay(stream) for stream in streams.values() if stream[0][0] == FILE)


def replay(stream):
    generations, growing, present = [], 0, True
    for kind, body in stream:
        record = json.loads(body) if kind == FILE else {"type": None}
        if kind == DATA:
            generations[growing - 1] += body
        if record["type"] in ("found", "begun"):
            generations.append(b"")
            growing, present = len(generations), True
        if record["type"] in ("found", "moved"):
            path = "/".join(filter(None, [record["location"]["base"], record["location"]["name"]]))
        if record["type"] == "copied":
            generations[growing - 1] += generations[record["generation"] - 1][record["offset"] :][: record["length"]]
        if record["type"] == "resumed":
            growing = record["generation"]
        if record["type"] == "deleted":
            present = False
    return path, (present, generations)
