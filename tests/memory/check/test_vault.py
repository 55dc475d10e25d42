import os

import pytest

from sentinel.config.memory import MemorySettings
from sentinel.memory.check import check_folder
from sentinel.memory.entries import MAX_BYTES
from sentinel.model.errors import SentinelError
from tests.memory.vaults import HEALTHY, checked, lines, write
from tests.needs import need_root, shared


def problems(root, memory, others=None, **settings):
    return lines(checked(root, HEALTHY | {"MEMORY.md": memory} | (others or {}), **settings).problems)


def test_entries_need_a_real_date_and_each_day_one_note(tmp_path):
    memory = "- none\n- 2026-02-30 a\n- 2026-08-22 b\n  - detail\n- 22 Aug 2026 c\n-\n<!--\n- old\n-->\n> - quoted\n"
    assert problems(tmp_path, memory) == [
        'MEMORY.md:1: entry does not start with a date: "none"',
        'MEMORY.md:2: entry starts with 2026-02-30, which is no date: "2026-02-30 a"',
        "MEMORY.md:3: 2026-08-22 has entries and no daily note 01_Daily/2026-08-22.md",
    ]


@pytest.mark.parametrize(
    "name", ["2026/2026-09-15", "2026/09/15", "15.09.2026", "2026-09-15 Tuesday", "Sep 15th, 2026"]
)
def test_daily_notes_are_found_however_named(tmp_path, name):
    assert problems(tmp_path, "- 2026-09-15 a\n", {f"01_Daily/{name}.md": ""}) == []


def test_an_open_date_is_settled_by_its_neighbours_or_the_setting(tmp_path):
    missing = "MEMORY.md:1: 01/02/2026 has entries and no daily note 01_Daily/2026-02-01.md"
    assert problems(tmp_path, "- 01/02/2026 a\n") == [
        f"{missing} or 01_Daily/2026-01-02.md; set memory.date_order to say which"
    ]
    assert problems(tmp_path, "- 01/02/2026 a\n", {"01_Daily/2026-01-02.md": ""}) == []
    assert problems(tmp_path, "- 01/02/2026 a\n- 21/08/2026 b\n") == [missing]
    assert problems(tmp_path, "- 01/02/2026 a\n", date_order="day-first") == [missing]


def test_duplicates(tmp_path):
    facts = ["Café opens.", "**CAFE\u0301**  opens", "Use C++", "Use C#", "x < 1", "x > 1", "-5 is safe", "5 is safe"]
    found = problems(tmp_path, "".join(f"- 2026-08-21: {fact}\n" for fact in facts))
    assert [each.partition(': "')[0] for each in found] == ["MEMORY.md:2: duplicate of line 1"]


def test_names_and_limits_are_settings(tmp_path):
    files = {"Brain.md": "- 2026-08-21 a\n\n- 2026-08-21 b\n", "log/days/2026-08-21.md": "", "t/x.md": "[[Gone]]"}
    files |= {"In/a.md": "[[x]]", "In/deep/b.png": "", "In/.gitkeep": "", "In/Thumbs.db": ""}
    names = {"file": "brain.md", "daily": "log/days/", "inbox": "In", "ignore": ("t",)}
    assert lines(checked(tmp_path, files, **names, max_lines=1, max_inbox_files=1).problems) == [
        "Brain.md:3: 2 non-blank lines, over the limit of 1; move old entries to the archive",
        "In:: 2 files, over the limit of 1",
    ]


@pytest.mark.parametrize(
    ("memory", "said"),
    [
        (None, "is missing"),
        ("\n", "is empty"),
        (b"- 2026-08-21 a\n\0\0\0", "holds NUL bytes"),
        ("# Memory\n- 2026-08-21 [[Глазурь]]\n".encode("cp1251"), ":2: is not valid UTF-8 (byte 0xc3)"),
        ("- 2026-08-21 café\n".encode("cp1252"), ":1: is not valid UTF-8 (byte 0xe9)"),
    ],
)
def test_a_memory_that_cannot_be_read_is_one_problem(tmp_path, memory, said):
    (found,) = problems(tmp_path, memory)
    assert said in found


def test_odd_files_neither_hang_nor_hide(tmp_path):
    write(tmp_path, HEALTHY | {"big.md": "", os.fsdecode(b"\xff.md"): "[a](%00) [[\x1b]]"})
    os.truncate(tmp_path / "big.md", MAX_BYTES + 1)
    os.mkfifo(tmp_path / "pipe.md")
    for name, target in {"loop.md": "loop.md", "nowhere.md": "gone", "Notes/up": "..", "Again": "Notes"}.items():
        (tmp_path / name).symlink_to(target)
    found = check_folder(tmp_path, MemorySettings()).problems
    assert [each.file for each in found] == ["big.md", "loop.md", "nowhere.md", "pipe.md", *["\U0010ffff.md"] * 2]


def test_with_an_owner_nothing_of_another_user_is_read(tmp_path):
    need_root()
    vault = write(tmp_path / "vault", HEALTHY | {"key": "[[secret]]"})
    write(tmp_path, {"theirs/secret.md": "[[secret]]"})
    for path in (vault, *vault.rglob("*")):
        os.chown(path, 54321, -1)
    (vault / "file.md").symlink_to("../theirs/secret.md")
    (vault / "folder").symlink_to("../theirs")
    (vault / "key.md").symlink_to("key")
    os.link(tmp_path / "theirs/secret.md", vault / "hard.md")
    report = check_folder(vault, MemorySettings(), 54321)
    assert [each.file for each in report.problems] == ["file.md", "folder", "hard.md", "key.md"]
    assert "secret" not in repr(report)
    with pytest.raises(SentinelError, match="another user"):
        check_folder(vault / "folder", MemorySettings(), 54321)


def test_public_vaults():
    def found(name):
        return check_folder(shared("samples/vaults") / name, MemorySettings()).problems

    assert found("actorforth") == ()
    assert [each.subject for each in found("stockerly")] == ["user_dev.md"]
    names = {path.stem.lower() for path in shared("samples/vaults/kepano-obsidian").rglob("*")}
    dead = found("kepano-obsidian")
    assert len(dead) == 62 and names.isdisjoint(each.subject for each in dead)
