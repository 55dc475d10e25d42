"""What the fuzzer found, and a few seeded changes to the inputs that it starts from."""

import random
from pathlib import Path

import pytest

from tests.soak.parsers import PARSERS
from tests.soak.seeds import literals


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("found").glob("*")), ids=lambda path: path.name)
def test_what_the_fuzzer_found_stays_fixed(path, tmp_path):
    PARSERS[path.name.partition(".")[0]](path.read_bytes(), tmp_path)


@pytest.mark.parametrize("name", PARSERS)
def test_no_error_escapes_from_a_parser(name, tmp_path):
    chance, pieces = random.Random(name), [*literals(name), b"\n", b"\0", b"\xff", b'{"type":"user"}']
    for _ in range(15):
        PARSERS[name](b"".join(chance.choices(pieces, k=chance.randrange(6))), tmp_path)
