"""The Merkle tree of RFC 6962, section 2.1. It knows no file, clock or socket."""

from collections.abc import Callable, Sequence
from hashlib import sha256

HASH_SIZE = 32
EMPTY_ROOT = sha256().digest()

# The hash of the complete subtree of 2**level leaves that starts at leaf index * 2**level.
Subtrees = Callable[[int, int], bytes]
Node = tuple[int, int, bytes]  # level, index, hash


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Frontier:
    """The right edge of a growing tree: O(log n) hashes, which give its root."""

    def __init__(self, size: int = 0, peaks: Sequence[bytes] = ()) -> None:
        self.size = size
        self.peaks = list(peaks)

    @classmethod
    def of(cls, size: int, subtrees: Subtrees) -> "Frontier":
        levels = [level for level in reversed(range(size.bit_length())) if size >> level & 1]
        return cls(size, [subtrees(level, (size >> level) - 1) for level in levels])

    def add(self, digest: bytes) -> list[Node]:
        """Add a leaf's hash. Returns the inner nodes that it completes."""
        completed = []
        level, index = 0, self.size
        while index & 1:
            digest = node_hash(self.peaks.pop(), digest)
            level, index = level + 1, index >> 1
            completed.append((level, index, digest))
        self.peaks.append(digest)
        self.size += 1
        return completed

    def root(self) -> bytes:
        if not self.peaks:
            return EMPTY_ROOT
        digest = self.peaks[-1]
        for peak in reversed(self.peaks[:-1]):
            digest = node_hash(peak, digest)
        return digest


def root(size: int, subtrees: Subtrees) -> bytes:
    return Frontier.of(size, subtrees).root()


def prove_inclusion(index: int, size: int, subtrees: Subtrees) -> list[bytes]:
    """Returns the audit path of RFC 6962, section 2.1.1: the sibling hashes from the leaf upward."""
    if not 0 <= index < size:
        raise ValueError(f"a tree of {size} leaves has no leaf {index}")
    proof, low, high = [], 0, size
    while high - low > 1:
        middle = low + _split(high - low)
        if index < middle:
            proof.append(_range_hash(middle, high, subtrees))
            high = middle
        else:
            proof.append(_range_hash(low, middle, subtrees))
            low = middle
    return proof[::-1]


def check_inclusion(digest: bytes, index: int, size: int, proof: Sequence[bytes], wanted: bytes) -> bool:
    """Checks an inclusion proof, as in RFC 9162, section 2.1.3.2."""
    if not 0 <= index < size or len(digest) != HASH_SIZE:
        return False
    last = size - 1
    for sibling in proof:
        if last == 0:
            return False
        if index & 1 or index == last:
            digest = node_hash(sibling, digest)
            while index and not index & 1:
                index, last = index >> 1, last >> 1
        else:
            digest = node_hash(digest, sibling)
        index, last = index >> 1, last >> 1
    return last == 0 and digest == wanted


def prove_consistency(old: int, size: int, subtrees: Subtrees) -> list[bytes]:
    """Returns the consistency proof of RFC 6962, section 2.1.2."""
    if not 0 < old <= size:
        raise ValueError(f"a tree of {size} leaves does not extend one of {old}")
    proof, low, high = [], 0, size
    while old != high:
        middle = low + _split(high - low)
        if old <= middle:
            proof.append(_range_hash(middle, high, subtrees))
            high = middle
        else:
            proof.append(_range_hash(low, middle, subtrees))
            low = middle
    if low:
        proof.append(_range_hash(low, high, subtrees))
    return proof[::-1]


def check_consistency(old: int, size: int, proof: Sequence[bytes], old_root: bytes, new_root: bytes) -> bool:
    """Checks a consistency proof (RFC 9162, section 2.1.4.2). A proof from size 0 shows nothing, and is refused."""
    if not 0 < old <= size:
        return False
    if old == size:
        return not proof and old_root == new_root
    if not proof:
        return False
    first, *rest = [old_root, *proof] if old & (old - 1) == 0 else proof
    index, last = old - 1, size - 1
    while index & 1:
        index, last = index >> 1, last >> 1
    then = now = first
    for sibling in rest:
        if last == 0:
            return False
        if index & 1 or index == last:
            then, now = node_hash(sibling, then), node_hash(sibling, now)
            while index and not index & 1:
                index, last = index >> 1, last >> 1
        else:
            now = node_hash(now, sibling)
        index, last = index >> 1, last >> 1
    return last == 0 and then == old_root and now == new_root


def _split(count: int) -> int:
    """The largest power of two strictly below `count`."""
    return 1 << (count - 1).bit_length() - 1


def _range_hash(low: int, high: int, subtrees: Subtrees) -> bytes:
    count = high - low
    if count & (count - 1) == 0:
        return subtrees(count.bit_length() - 1, low // count)
    middle = low + _split(count)
    return node_hash(_range_hash(low, middle, subtrees), _range_hash(middle, high, subtrees))
