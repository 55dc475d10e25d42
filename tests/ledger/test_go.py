"""Go's sumdb/note and sumdb/tlog judge a real store's checkpoints and proofs."""

import os
import subprocess
from contextlib import closing
from pathlib import Path

import msgspec

from sentinel.ledger import merkle
from sentinel.ledger.note import Checkpoint, Signer
from sentinel.ledger.reader import Reader
from tests.needs import need, need_program

GOPATH = Path("/usr/share/gocode")


def true_claims(reader, notes):
    for log in reader.logs():
        verifier, latest = log.open()
        subtrees = reader.subtrees(log)
        signed = {Checkpoint.parse(note).size: note for note in notes if note.startswith(verifier.name)}
        signed[latest.size] = log.checkpoint
        for size, note in signed.items():
            claim = {"Key": log.key, "Checkpoint": note}
            for index in range(size):
                proof = merkle.prove_inclusion(index, size, subtrees)
                yield claim | {"Leaf": reader.leaf(log.first + index), "Index": index, "Proof": proof}
            for old in (old for old in signed if old <= size):
                yield claim | {"Earlier": signed[old], "Proof": merkle.prove_consistency(old, size, subtrees)}


def false_claims(claim):
    origin, size, rest = claim["Checkpoint"].split("\n", 2)
    yield claim | {"Checkpoint": f"{origin}\n{int(size) + 1}\n{rest}"}
    yield claim | {"Key": str(Signer(origin, bytes(32)).verifier)}
    if "Leaf" in claim:
        yield claim | {"Leaf": claim["Leaf"] + b"!"}
        yield claim | {"Index": claim["Index"] + 1}
    for place in range(len(claim["Proof"])):
        yield claim | {"Proof": [*claim["Proof"][:place], bytes(32), *claim["Proof"][place + 1 :]]}


def test_go_accepts_our_checkpoints_and_proofs_and_rejects_altered_ones(specimen, tmp_path):
    need_program("go")
    need((GOPATH / "src/golang.org/x/mod/sumdb").is_dir(), "Debian's golang-golang-x-mod-dev")
    oracle = tmp_path / "oracle"
    env = os.environ | {"GO111MODULE": "off", "GOPATH": str(GOPATH), "GOCACHE": str(tmp_path / "cache")}
    subprocess.run(["go", "build", "-o", oracle, Path(__file__).with_name("oracle.go")], env=env, check=True)
    store, notes = specimen
    with closing(Reader.open(store)) as reader:
        true = list(true_claims(reader, notes))
    false = [altered for claim in true for altered in false_claims(claim)]

    answers = subprocess.check_output([oracle], input=msgspec.json.Encoder().encode_lines(true + false))

    assert len(true) > 400
    assert answers.decode().split() == ["accepted"] * len(true) + ["rejected"] * len(false)
