import pytest
import zstandard

from sentinel.agents import framing
from sentinel.agents.base import Place, Role
from sentinel.agents.other import Other
from sentinel.agents.reading import Reader
from sentinel.model.runs import Limits

PLAIN = '{"a": "x\u2028y"}\n\n{"b": 2}\n'.encode()
RECORDS = PLAIN.split(b"\n")[:-1]
FORMS = {
    "plain": PLAIN,
    "no last line end": PLAIN[:-1],
    "CRLF": PLAIN.replace(b"\n", b"\r\n"),
    "BOM": b"\xef\xbb\xbf" + PLAIN,
    "UTF-16": PLAIN.decode().encode("utf-16"),
    "UTF-32": PLAIN.decode().encode("utf-32"),
    "zstd": zstandard.compress(PLAIN),
    "two zstd frames": zstandard.compress(PLAIN[:5]) + zstandard.compress(PLAIN[5:]),
}


def records(content, *, size=1 << 20, document=False, **limits):
    chunks = [content[start : start + size] for start in range(0, len(content), size)]
    return list(framing.records(chunks, Other(), Place(Role.TRANSCRIPT, document=document), Limits(**limits)))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_plain_one_however_it_is_cut(form):
    for size in range(1, len(FORMS[form]) + 1):
        assert records(FORMS[form], size=size) == RECORDS


def test_a_record_over_the_limit_is_named_and_the_next_is_read():
    def cut(filler):
        return records(b"{}\n" + filler * 100 + b"\n{}\n", size=7, record_bytes=50)

    first, long, last = cut(b"a")

    assert first == last == b"{}"
    assert "limits.record_mib" in long
    assert long.digest != cut(b"b")[1].digest


def test_decompression_is_bounded():
    found = records(zstandard.compress(b"a" * (8 << 20)), decompressed_bytes=1 << 20)
    assert ["limits.decompressed_mib" in each for each in found] == [True]


def test_damaged_zstd_is_named():
    assert records(FORMS["zstd"][:4] + b"\xff" * 40) == ["damaged zstd data"]


def test_a_document_is_one_value_over_many_lines():
    assert records(b'{\n "a": 1\n}', document=True) == [b'{"a":1}']
    assert records(b"", document=True) == []
    assert isinstance(records(b'{\n "a": ', document=True)[0], framing.Unparsed)
    assert "limits.record_mib" in records(b" " * 99, document=True, record_bytes=50)[0]


def test_reading_names_damage():
    assert Reader(Other()).events(b"{}") == ([], None)
    assert Reader(Other()).events(b'\0\0{"a": 1}') == ([], "a run of NUL bytes")


def test_a_parser_that_fails_costs_one_record():
    class Broken(Other):
        def read(self, record, memory):
            raise KeyError

    assert Reader(Broken()).events(b"{}") == ([], "a record that the parser failed on (KeyError)")
