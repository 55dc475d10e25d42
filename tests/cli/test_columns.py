"""Tables fit their width, and keep whole what a user types back."""

import pytest

from sentinel.cli import output
from sentinel.cli.columns import cut, width_of

HEADINGS = ("TIME", "SESSION", "AGENT", "FILE", "WHAT")
FIRST, TWIN = "019a2b3c-4d5e-7f60-8123-456789abcdef", "019a2b3c-4d5e-7aaa-8123-456789abcdef"
PATH = "/home/ann/" + "deep/" * 12 + "calc.py"


@pytest.fixture
def printed(capsys, monkeypatch):
    def lines(room, sessions=(FIRST,), what="試験を実行する " * 12):
        monkeypatch.setenv("COLUMNS", str(room)) if room else monkeypatch.delenv("COLUMNS", raising=False)
        rows = [(output.moment("2026-05-01T10:00:00Z"), output.session(id), "codex", PATH, what) for id in sessions]
        output.table(HEADINGS, rows, paths=["FILE"], optional=["AGENT"])
        return capsys.readouterr().out.splitlines()

    return lines


@pytest.mark.parametrize("room", [60, 80, 100, 132, 200])
def test_a_table_fills_its_width_and_no_more(printed, room):
    lines = printed(room)
    assert room - 2 <= max(map(width_of, lines)) <= room
    assert "2026-05-01 10:00:00Z" in lines[1]
    assert FIRST.startswith(lines[1].split()[2])


def test_a_narrow_table_drops_a_column_and_cuts_paths_in_the_middle(printed):
    heading, row = printed(80)
    assert "AGENT" not in heading
    assert "/home/a…deep/calc.py" in row


def test_a_pipe_gets_every_cell_whole(printed):
    assert f"codex  {PATH}  a\\nb" in printed(0, what="a\nb")[1]


def test_ids_are_not_shortened_until_they_are_alike(printed):
    assert [line.split()[2] for line in printed(80, (FIRST, TWIN))[1:]] == [FIRST[:18], TWIN[:18]]


def test_wide_and_combining_characters_are_measured_as_a_terminal_shows_them():
    assert (cut("日本語です", 6), cut("e\u0301" * 3, 3)) == ("日本…", "e\u0301" * 3)


@pytest.mark.parametrize("fitted", [False, True])
def test_a_command_to_copy_stays_on_one_line(capsys, monkeypatch, fitted):
    monkeypatch.setattr(output, "width", lambda: 40)
    command = f"sentinel incidents 13 '--store=/my  disk{PATH}'"
    output.say(f"For the story: {command}", fitted=fitted)
    output.say("See: sentinel diff 49b17bff", fitted=fitted)
    output.say("Run: sentinel scan. That seals all that is on the disk.", fitted=fitted)
    assert capsys.readouterr().out.splitlines() == [
        *("For the story:", command, "See: sentinel diff 49b17bff"),
        *("Run: sentinel scan. That seals all that", "is on the disk."),
    ]
