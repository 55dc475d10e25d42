import pytest

from sentinel.investigate.records import Passage, Turn
from sentinel.model.calls import Says
from sentinel.web.conversation import diff_of, markdown

PATCH = "*** Begin Patch\n*** Update File: a\n-old\n+new\n*** End Patch"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (PATCH, PATCH),
        (f"apply_patch <<'EOF'\n{PATCH}\nEOF", f"apply_patch <<'EOF'\n{PATCH}\nEOF"),
        ('apply("' + PATCH.replace("\n", "\\n") + '"); more()', f"apply(\n{PATCH}\n); more()"),
        ('apply("*** Begin Patch\\x41")', None),
        ("grep 'Begin Patch' log", None),
    ],
)
def test_a_patch_is_shown_as_a_diff_with_all_that_is_around_it(text, shown):
    turn = Turn(session="s", agent="a", path="p", generation=1, line=1, time=None, kind=Says.CALL, text=text)
    assert diff_of(Passage(turn, 0)) == shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("```sh and <b>this\nls\n```", "and &lt;b&gt;this"),
        *(("- " * depth + "<b>deep\n\nafter", "&lt;b&gt;deep") for depth in (9, 10, 11, 50)),
        ("3. three\n7. seven", 'value="7"'),
    ],
)
def test_markdown_hides_and_changes_nothing(text, shown):
    assert shown in markdown(text)
