import random
import re
import unicodedata

import pytest
from markdown_it import MarkdownIt

from sentinel.memory.check.links import Resolver
from sentinel.memory.check.notes import Note
from tests.memory.vaults import HEALTHY, checked, lines

VAULT = HEALTHY | {
    ".obsidian/app.json": "{}",
    ".trash/Old plan.md": "",
    "Notes/Kiln Log.md": "---\naliases:\n  - Firing diary\n  - no\ndate: {{date}}\n---\n"
    "Title\n=====\n```\n# Code\n```\n",
    "Notes/v1.2 (draft).md": "",
    "Files/bowl.png": b"\x89PNG",
    "Files/manual.pdf": b"%PDF",
    unicodedata.normalize("NFD", "Notes/Café.md"): "",
}


@pytest.mark.parametrize(
    "text",
    [
        "[[glazes]] [[Notes/Glazes.md|shown]] [[/Notes/Glazes]] [[../Notes/Glazes]] [[ Glazes ]] [[CAFÉ]]",
        "[[Glazes#celadon]] [[Glazes#Celadon#Firing slow]] [[Glazes#^green]] [[Kiln Log#Title]] [[#Own]]\n# Own",
        "![[bowl.png|100x145]] [[manual.pdf#page=3]] [[v1.2 (draft)]]",
        "| a |\n|---|\n| [[Glazes\\|shown]] |",
        '[a](Kiln%20Log.md) [b](<Notes/Kiln Log.md> "title") [c](Glazes.md#Celadon) [d](v1.2%20(draft).md)',
        "[a](https://example.invalid/x) [b](mailto:a@example.invalid) [[1]](https://example.invalid) [c]()",
        "`[[Gone]]` ``a ` [[Gone]]`` `a\n[[Gone]]` \\[[Gone]] \\[\\[Gone]] \\[a](gone.md)",
        "- item\n\n  ```\n  [[Gone]]\n  ```\n\n> ~~~\n> [[Gone]]\n\ntext\n\n    [[Gone]]",
        "$[[1,2]]$ $$\n[[a]](b)\n$$ <code>[[Gone]]</code> [[{{date}}]] [[<% tp.date.now() %>]]",
        "---\nlist: [[Gone]]\n# up: '[[Gone]]'\n---\n",
    ],
)
def test_live_links_and_what_is_no_link(tmp_path, text):
    report = checked(tmp_path, VAULT | {"Inbox/a.md": text})
    assert lines(report.problems + report.notes) == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("\n[[Glases]]", "2: dead link [[Glases]]: did you mean Notes/Glazes.md?"),
        ("[[Old/Glazes]]", "1: dead link [[Old/Glazes]]: did you mean Notes/Glazes.md?"),
        ("[[/Glazes]]", "1: dead link [[/Glazes]]: did you mean Notes/Glazes.md?"),
        ("[a](kiln-log.md)", "1: dead link (kiln-log.md): did you mean Notes/Kiln Log.md?"),
        ("![[bowl]]", "1: dead link [[bowl]]: did you mean Files/bowl.png?"),
        ("[[firing diary]]", "1: dead link [[firing diary]]: an alias is not a name; write [[Kiln Log|firing diary]]"),
        ("[[no]]", "1: dead link [[no]]: an alias is not a name; write [[Kiln Log|no]]"),
        ("[[Old plan]]", "1: dead link [[Old plan]]: its note is in .trash"),
        ("[[2026-08-22]]", "1: dead link [[2026-08-22]]"),
        ("[[a*b*c]]", "1: dead link [[a*b*c]]"),
        ("[![b](gone.png)](Glazes)", "1: dead link (gone.png)"),
        (
            "[[Glazes#Celadn]]",
            "1: dead link [[Glazes#Celadn]]: Notes/Glazes.md has no such heading; did you mean #Celadon?",
        ),
        ("[[Kiln Log#Code]]", "1: dead link [[Kiln Log#Code]]: Notes/Kiln Log.md has no such heading"),
        ("[[Glazes#^red]]", "1: dead link [[Glazes#^red]]: Notes/Glazes.md has no such block"),
        ('---\nup: ["[[Glazes]]", "[[Gone]]"]\n---\n', "2: dead link [[Gone]]"),
        ("- a ` tick\n- [[Gone]] and `code`", "2: dead link [[Gone]]"),
        ("- item\n\n    [[Gone]]", "3: dead link [[Gone]]"),
        ("> [!note]\n> a `b\n> c` [[Gone]]", "3: dead link [[Gone]]"),
        ("| a ` | b |\n|---|---|\n| [[Gone\\|shown]] | ` |", "3: dead link [[Gone]]"),
        ("[^1]: [[Gone]]", "1: dead link [[Gone]]"),
        ("<div>\n[[Gone]]\n</div>", "2: dead link [[Gone]]"),
        ("![see `a`\n[[Gone]]](Files/bowl.png)", "2: dead link [[Gone]]"),
        ("$$\na\n\n[[1]]\n$$ [[Gone]]", "5: dead link [[Gone]]"),
        ("`%%` [[Gone]] `%%`", "1: dead link [[Gone]]"),
        ("%%time\n\n[[Gone]]", "3: dead link [[Gone]]"),
        ("Write 100%% there.\n\n[[Gone]]\n\nAnd 5%% here.", "3: dead link [[Gone]]"),
        ("Costs $5 at [[Gone]], or 6$.", "1: dead link [[Gone]]"),
    ],
)
def test_dead_links(tmp_path, text, said):
    assert lines(checked(tmp_path, VAULT | {"a.md": text}).problems) == [f"a.md:{said}"]


def test_a_heading_must_lie_below_the_one_before_it(tmp_path):
    assert len(checked(tmp_path, VAULT | {"a.md": "[[Glazes#Celadon#Tenmoku]]"}).problems) == 1


def test_comments_and_ties_are_only_notes(tmp_path):
    files = {"a.md": "%% [[Gone]] %%\n<!-- [[Gone]] -->\n[[Twin]]", "x/Twin.md": "", "y/Twin.md": ""}
    report = checked(tmp_path, VAULT | files)
    assert report.score == 100
    assert lines(report.notes) == [
        "a.md:1: dead link [[Gone]] in a comment",
        "a.md:2: dead link [[Gone]] in a comment",
        "a.md:3: [[Twin]] is ambiguous: it may open x/Twin.md or y/Twin.md",
    ]


def test_order_of_resolution():
    resolve = Resolver(["a/n.md", "b/c/n.md", "long/c/n.md", "r.md", "a/r.md"])
    assert resolve("n", "b/x.md") == ["b/c/n.md"]
    assert resolve("n", "x.md") == ["a/n.md"]
    assert resolve("c/n", "x.md") == ["b/c/n.md"]
    assert resolve("r", "a/x.md") == ["r.md"]
    assert resolve("./r", "a/x.md") == ["a/r.md"]
    assert resolve("ong/c/n", "x.md") == []


def test_outside_obsidian_markdown_links_work_as_on_the_web(tmp_path):
    files = HEALTHY | {"a.md": "[a](Notes/) [b](../other.md) [c](#top) <a id='top'>", "../other.md": ""}
    assert checked(tmp_path / "vault", files).problems == ()
    assert len(checked(tmp_path / "vault", {".obsidian/app.json": "{}"}).problems) == 3


STARTS = ["", "", "", " ", "  ", "    ", "\t", "> ", ">", "- ", "1. ", "  - "]
ENDS = ["", "", "@", "@", "```", "````", "~~~", "```sh", "# @", "---", "`@`", "a ``@`` @"]


def test_links_are_found_wherever_commonmark_has_text():
    parser, chance = MarkdownIt("commonmark", {"html": False}), random.Random(0)
    for _ in range(1000):
        rows = ["".join([*chance.choices(STARTS, k=2), chance.choice(ENDS)]) for _ in range(chance.randint(1, 6))]
        text = "".join(f"\n{row}".replace("@", f"[[n{number}]]") for number, row in enumerate(rows)) + "\n"
        children = (child for token in parser.parse(text) for child in token.children or ())
        expected = [name for each in children if each.type == "text" for name in re.findall(r"n\d", each.content)]
        assert [link.path for link in Note("a.md", text, b"").links()] == expected, text
