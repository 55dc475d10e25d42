"""A scan packs one batch of large files while it writes the one before."""

from contextlib import closing
from random import Random

from sentinel.ledger.packing import WINDOW
from sentinel.ledger.reader import Reader
from sentinel.mirror.tracked import Outbox

MIB = 1 << 20


def test_several_batches_are_sealed_whole_and_in_their_order(sentinel, home):
    session, random = home.session("ls"), Random(0)
    folder = session.path.with_suffix("") / "tool-results"
    sizes = (17 * MIB + 5, 9 * MIB + WINDOW, 100)
    contents = [b"".join(random.randbytes(64) * 1024 for _ in range(size >> 16 or 1))[:size] for size in sizes]
    for number, content in enumerate(contents):
        home.write(folder / f"{number}.txt", content)
    assert sentinel.scan() == []
    with closing(Reader.open(sentinel.store)) as ledger:
        sealed = {file.location.name[-5:]: b"".join(file.read(ledger, 1)) for file in ledger.files()}
    assert [sealed[f"{number}.txt"] == content for number, content in enumerate(contents)] == [True] * 3


def test_only_the_last_batch_is_read_back_from_memory():
    class Ledger:
        def stream_bytes(self, stream, offset, length):
            yield b"FIRST"[offset : offset + length]

    out = Outbox(Ledger())
    for offset, body in ((0, b"first"), (5, b"last")):
        out.add_data(b"s", offset, body)
        out.take()
    assert b"".join(out.stream_bytes(b"s", 0, 9)) == b"firstlast"
    out.forget_all_but_last()
    assert b"".join(out.stream_bytes(b"s", 0, 9)) == b"FIRSTlast"
