"""docs/store-format.md is enough to verify and restore a store."""

import re
from contextlib import closing
from pathlib import Path

import pytest

from sentinel.ledger.database import SCHEMA
from sentinel.ledger.leaf import commit_to, encode_leaf
from sentinel.ledger.merkle import leaf_hash
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.files import Begun, Copied, Deleted, Fingerprint, Found, Location, Moved, Resumed, Seen
from tests.ledger import independent
from tests.ledger.stores import A, B, data, entries, line, noise, tampering, verified

PAGE = (Path(__file__).parents[2] / "docs/store-format.md").read_text(encoding="utf-8")


def test_the_independent_verifier_imports_nothing_of_ours():
    assert not re.search(r"^\s*(from|import) (sentinel|tests|\.)", Path(independent.__file__).read_text(), re.MULTILINE)


def test_it_reads_what_sentinel_reads(specimen):
    ours = [(entry.kind, entry.stream, entry.size, entry.body) for entry in entries(specimen[0])]
    assert independent.verify(specimen[0]) == ours


def test_it_follows_a_chain_whose_window_slides(store, writer):
    texts = [noise(number % 3, 40_000) + line(number) for number in range(8)]
    writer.append([data(text) for text in texts])
    assert [body for _, _, _, body in independent.verify(store)[1:]] == texts


@pytest.mark.parametrize(
    ("statement", "objection"),
    [
        ("UPDATE entries SET time = time + 1 WHERE number = 7", "root"),
        ("UPDATE entries SET offset = offset + 1 WHERE number = 7", "place"),
        ("UPDATE bodies SET salt = zeroblob(16) WHERE entry = 7", "commitment"),
        ("DELETE FROM bodies WHERE entry = 3", "missing body"),
        ("DELETE FROM entries WHERE number = 3", "numbering"),
        ("DELETE FROM logs WHERE first > 0", "unsigned"),
        ("UPDATE logs SET checkpoint = replace(checkpoint, char(10) || '38', char(10) || '37')", "signature"),
    ],
)
def test_it_rejects_tampering(filled, statement, objection):
    with tampering(filled) as db:
        db.execute(statement)
    with pytest.raises(independent.Rejected, match=objection):
        independent.verify(filled)


def test_it_restores_every_generation_as_sentinel_does(store, writer):
    def change(record, stream=A):
        return draft(Kind.FILE, record, stream)

    writer.append([change(Found(0, Location("claude-code", ".claude", "a.jsonl"))), data(b"one\n"), data(b"two\n")])
    writer.append([change(Found(0, Location("other", "", "b")), B), data(b"key", B), data(b"rest", B)])
    writer.erase([5], "a secret")
    writer.append([change(Begun(8, "replaced")), data(b"zero\n"), change(Copied(13, 1, 4, 4))])
    writer.start_log("promotion")
    writer.append([change(Resumed(13, 1)), data(b"late\n"), change(Resumed(18, 2)), data(b"three\n")])
    writer.append([change(Seen(24, Fingerprint(1, 15, 2, 3), 4)), change(Deleted(7), B)])
    writer.append([change(Moved(24, Location("claude-code", ".claude", "moved.jsonl")))])
    expected = {
        ".claude/moved.jsonl": (True, [b"one\ntwo\nlate\n", b"zero\ntwo\nthree\n"]),
        "b": (False, [b"\0\0\0rest"]),
    }

    assert independent.restore(independent.verify(store)) == expected
    with closing(Reader.open(store)) as reader:
        for file in reader.files():
            generations = [b"".join(file.read(reader, number + 1)) for number in range(len(file.generations))]
            assert (file.present, generations) == expected.pop(file.location.path)
    assert expected == {}


def test_unknown_kinds_and_fields_are_carried_and_ignored(store, writer):
    found = b'{"type":"found","at":0,"novel":1,"location":{"agent":"x","base":"","name":"f","novel":2}}'
    writer.append([Draft(Kind.FILE, found, A), Draft(200, b"not JSON", A), data(b"text")])

    assert verified(store).entries == 4
    assert independent.restore(independent.verify(store)) == {"f": (True, [b"text"])}
    assert [b"".join(file.read(writer.reader, 1)) for file in writer.reader.files()] == [b"text"]


def test_the_page_has_the_schema_and_every_kind():
    assert [statement for statement in SCHEMA if f"{statement};" not in " ".join(PAGE.split())] == []
    assert [kind for kind in Kind if f"| {kind.value} | `{kind.name}` |" not in PAGE] == []


def test_the_pages_example_is_right():
    commitment = commit_to(bytes(range(16)), b"hello\n")
    assert commitment.hex() in PAGE
    assert leaf_hash(encode_leaf(1_700_000_000_000_000, Kind.DATA, b"\xaa" * 16, 1, commitment)).hex() in PAGE
