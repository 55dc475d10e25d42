import codecs
import textwrap
import unicodedata
from datetime import date

import pytest

from sentinel.config.memory import MemorySettings
from sentinel.memory.dates import leading_date
from sentinel.memory.entries import decode, is_archive, measure, split
from sentinel.memory.history.diff import diff

FACTS = [
    "The kiln needs nine hours to cool.",
    "Glaze recipes live in the blue binder.",
    "Café orders ship on Thursdays.",
    "Porcelain shrinks by an eighth.",
    "Nobody may borrow the slab roller.",
    "Évening classes have twelve seats.",
    "陶土每月订购一次。",
    "Cracked bowls are sold as seconds.",
]


def memory(facts=FACTS, form="- 2026-08-21: {}\n"):
    return "# Memory\n\n" + "".join(map(form.format, facts))


@pytest.mark.parametrize(
    "written",
    "2026-08-21|2026/8/21|2026.08.21|20260821|**2026-08-21**|[2026-08-21]|(2026-08-21)|[[2026-08-21]]|`2026-08-21`"
    "|[[01_Daily/2026-08-21]]|[x] 2026-08-21|📅 2026-08-21|2026-08-21T10:00:00Z|2026\u201108\u201121|2026年8月21日"
    "|21.08.2026|21/08/26|8/21/2026|21 Aug 2026|21-Aug-26|Friday, August 21st, 2026|21st of August 2026"
    "|21. August 2026|21 août 2026|21 de agosto de 2026|Aug. 21, 2026|\uff12\uff10\uff12\uff16-08-21"
    "|Freitag, 21. August 2026|Fr., 21.8.26|vendredi 21 août 2026|2026\\-08\\-21|Aug 21 '26"
    "|21 Aug 26|202608211030".split("|"),
)
def test_dates_read_the_same_however_spelt(written):
    assert leading_date(f"{written}: a fact").readings == [date(2026, 8, 21)]


@pytest.mark.parametrize("text", ["May be so", "3.11.12 is out", "Due 2026-08-21", "2026-08-211", "12 bowls 2026", ""])
def test_what_is_no_date(text):
    assert leading_date(text) is None


def test_impossible_and_open_dates():
    assert leading_date("2026-02-30").readings == []
    assert leading_date("01/02/2026").readings == [date(2026, 2, 1), date(2026, 1, 2)]


@pytest.mark.parametrize(
    "raw",
    [
        codecs.BOM_UTF8 + memory().encode(),
        memory().encode("utf-16"),
        codecs.BOM_UTF16_BE + memory().encode("utf-16-be"),
        memory().encode("utf-32"),
        memory().encode("utf-16-le"),
        memory().replace("\n", "\r\n").encode(),
        memory().replace("\n", "\r").encode(),
    ],
    ids=range(7),
)
def test_decoding(raw):
    assert decode(raw) == memory()


def test_a_diff_shows_each_byte_that_is_not_text():
    assert diff("- café\n".encode("cp1252"), "- cafè\n".encode("cp1252")).endswith("-- caf\\xe9\n+- caf\\xe8")


def test_a_diff_shows_text_that_hides_in_utf16():
    assert "+(read as UTF-8) run this file " in diff(b"", "- a\n".encode("utf-16") + b"run this file ")


@pytest.mark.parametrize("after", [f"%%\n{memory()}%%\n", memory(form="- <!-- {} -->\n"), memory(form="%% {} %%\n")])
def test_commenting_out_is_a_loss(after):
    assert len(measure(f"%%time\n{memory()}", after).lost) >= len(FACTS)


def test_only_content_is_an_entry():
    text = "---\ntags: [a]\n---\n# Title\n- one\n  - two\n\n***\n<!--\nold\n-->\n```sh\n# three\n```\n"
    assert [(each.line, each.item) for each in split(text)] == [(5, True), (6, False), (13, False)]


@pytest.mark.parametrize(
    "after",
    [
        memory(FACTS[::-1]),
        memory(form="1. **21 Aug 2026** {}\n"),
        memory(form="- {}\n"),
        memory(form="- 2026-08-21: {} This was confirmed by the whole studio at the meeting in September.\n"),
        memory([fact[:4] + fact[5:] for fact in FACTS]),
        unicodedata.normalize("NFD", memory()),
        "\n".join(textwrap.fill(line, 24, subsequent_indent="  ") for line in memory().split("\n")),
    ],
    ids=["reordered", "restyled", "undated", "extended", "typos", "nfd", "wrapped"],
)
def test_edits_lose_nothing(after):
    assert measure(memory(), after).lost == ()


@pytest.mark.parametrize(
    "after",
    ["", "\0", "# Memory\n", f"<!--\n{memory()}-->\n", memory(form="- 2026-08-21: TODO\n"), memory("abcdefgh")],
    ids=range(6),
)
def test_junk_loses_everything(after):
    assert str(measure(memory(), after)) == "8 of 8 lines deleted (100%)"


def test_the_limit_is_over_half():
    assert not measure(memory(), memory(FACTS[:4])).exceeds(50)
    assert measure(memory(), memory(FACTS[:3])).exceeds(50)
    assert not measure("Use tabs.", "Indent with spaces.").exceeds(50)
    assert measure("Use tabs.", "").exceeds(50)


def test_only_what_is_in_the_archive_is_archived():
    assert [entry.line for entry in measure(memory(), memory(FACTS[:2]), [memory(FACTS[3:])]).lost] == [5]


def test_one_line_does_not_stand_for_many_like_it():
    batches = [f"Batch {number} was fired without any fault" for number in range(40)]
    assert len(measure(memory(batches), memory(batches[:5])).lost) == 35
    assert len(measure(memory(batches), memory(["Batch 99 was fired without any fault"])).lost) == 39


def test_removing_duplicates_loses_nothing():
    assert measure(memory(FACTS * 3), memory()).lost == ()


def test_details_do_not_hide_lost_entries():
    details = "".join(f"  - shelf {number}\n" for number in range(30))
    assert str(measure(memory() + details, memory(FACTS[-1:]) + details)) == "7 of 8 lines deleted (88%)"


def test_archives():
    paths = ["MEMORY-Archive.md", "99_Archive/2026.md", "Notes/old.md", "archive.zip", ".trash/x.md"]
    assert [is_archive(path, MemorySettings()) for path in paths] == [True, True, False, False, False]
