"""Every proof of every small tree, against the recursive definitions of RFC 6962; then each piece is broken."""

import json
from base64 import b64decode
from functools import cache
from hashlib import sha256

import pytest

from sentinel.ledger import merkle
from tests.needs import shared

LARGEST = 34
LEAVES = [sha256(b"\x00leaf %d" % number).digest() for number in range(LARGEST)]
SIZES = range(1, LARGEST + 1)


@cache
def tree_hash(low, high):
    if high - low <= 1:
        return LEAVES[low] if high > low else sha256().digest()
    middle = low + max(2**power for power in range(8) if 2**power < high - low)
    return sha256(b"\x01" + tree_hash(low, middle) + tree_hash(middle, high)).digest()


def subtrees(level, index):
    return tree_hash(index << level, index + 1 << level)


def flipped(digest):
    return bytes([digest[0] ^ 1]) + digest[1:]


def broken(proof):
    yield [*proof, LEAVES[0]]
    yield [LEAVES[0], *proof]
    for place, digest in enumerate(proof):
        yield [*proof[:place], flipped(digest), *proof[place + 1 :]]
        yield [*proof[:place], *proof[place + 1 :]]


def vectors(name):
    cases = [json.loads(text) for text in shared(f"samples/vectors/{name}").read_text().splitlines()]
    assert {case["wantErr"] for case in cases} == {True, False}
    return [(case, [b64decode(digest) for digest in case["proof"] or []]) for case in cases]


def test_a_growing_tree_has_the_defined_roots_and_nodes():
    tree, nodes = merkle.Frontier(), []
    assert tree.root() == tree_hash(0, 0)
    for size in SIZES:
        nodes += tree.add(LEAVES[size - 1])
        assert tree.root() == merkle.root(size, subtrees) == tree_hash(0, size)
        assert merkle.Frontier.of(size, subtrees).peaks == tree.peaks
    inner = [(level, index) for level in range(1, 8) for index in range(LARGEST >> level)]
    assert sorted(nodes) == [(*node, subtrees(*node)) for node in inner]


def test_every_inclusion_proof_holds_and_no_altered_one_does():
    for size in SIZES:
        root = tree_hash(0, size)
        for index, leaf in enumerate(LEAVES[:size]):
            proof = merkle.prove_inclusion(index, size, subtrees)
            assert merkle.check_inclusion(leaf, index, size, proof, root)
            assert not merkle.check_inclusion(flipped(leaf), index, size, proof, root)
            assert not merkle.check_inclusion(leaf, index, size, proof, flipped(root))
            assert not any(merkle.check_inclusion(leaf, index, size, bad, root) for bad in broken(proof))
            others = set(range(-1, size + 1)) - {index}
            assert not any(merkle.check_inclusion(leaf, other, size, proof, root) for other in others)


def test_every_consistency_proof_holds_and_no_altered_one_does():
    for size in SIZES:
        for old in range(1, size + 1):
            then, now = tree_hash(0, old), tree_hash(0, size)
            proof = merkle.prove_consistency(old, size, subtrees)
            assert merkle.check_consistency(old, size, proof, then, now)
            assert not merkle.check_consistency(old, size, proof, flipped(then), now)
            assert not merkle.check_consistency(old, size, proof, then, flipped(now))
            assert not any(merkle.check_consistency(old, size, bad, then, now) for bad in broken(proof))
            others = set(range(size + 2)) - {old}
            assert not any(merkle.check_consistency(other, size, proof, then, now) for other in others)


@pytest.mark.parametrize(
    ("prove", "place"),
    [
        (merkle.prove_inclusion, -1),
        (merkle.prove_inclusion, 4),
        (merkle.prove_consistency, 0),
        (merkle.prove_consistency, 5),
    ],
)
def test_nothing_outside_the_tree_is_proved(prove, place):
    with pytest.raises(ValueError, match="a tree of 4 leaves"):
        prove(place, 4, subtrees)


def test_published_inclusion_vectors():
    for case, proof in vectors("merkle-inclusion.jsonl"):
        leaf, root = b64decode(case["leafHash"] or ""), b64decode(case["root"] or "")
        assert merkle.check_inclusion(leaf, case["leafIdx"], case["treeSize"], proof, root) != case["wantErr"], case


def test_published_consistency_vectors():
    for case, proof in vectors("merkle-consistency.jsonl"):
        then, now = b64decode(case["root1"] or ""), b64decode(case["root2"] or "")
        assert merkle.check_consistency(case["size1"], case["size2"], proof, then, now) != case["wantErr"], case
