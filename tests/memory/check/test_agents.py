import pytest

from tests.memory.vaults import checked, lines

TOPIC = "---\nname: {}\ndescription: a: b\n---\n{}\n"


@pytest.fixture
def memory(tmp_path):
    return tmp_path / ".claude/projects/-studio/memory"


def test_an_index_needs_no_dates_but_must_lead_to_every_topic(memory):
    files = {
        "MEMORY.md": "- [Kiln](kiln.md)\n- See `clay types.md`, and wheel.md.\n- [Glaze](glase.md)\n- [c](src/a.py)\n",
        "kiln.md": TOPIC.format("kiln", "[[cone-chart]] [[to-be-written]]"),
        "cones.md": TOPIC.format("Cone chart", ""),
        "clay types.md": "",
        "wheel.md": "",
        "glaze.md": "[self](glaze.md)",
    }
    report = checked(memory, files)
    assert lines(report.problems) == [
        "MEMORY.md:3: dead link (glase.md): did you mean glaze.md?",
        "glaze.md:: orphan: MEMORY.md does not lead to it",
    ]
    assert [(each.file, each.line) for each in report.notes] == [("MEMORY.md", None), ("MEMORY.md", 4), ("kiln.md", 5)]


def test_topics_with_no_index_are_one_problem(memory):
    assert [each.subject for each in checked(memory, {"a.md": "a", "b.md": "b"}).problems] == ["missing"]


def test_the_room_that_is_left_and_the_lines_past_the_cut(memory):
    index = "".join(f"- fact {number:03}\n" for number in range(1, 201))
    (room,) = checked(memory, {"MEMORY.md": f"{index}\n\n"}).notes
    assert room.message == "loads whole, with room for 0 more lines and 22,801 more characters"
    assert lines(checked(memory, {"MEMORY.md": f"---\na: b\n---\n{index}- late\n- later\n"}).problems) == [
        'MEMORY.md:204: lines 204-205 are past the load limit, from "- late": '
        "Claude Code loads only the first 200 lines"
    ]


def test_a_copy_is_known_by_its_topic_files_and_a_vault_by_its_dates(tmp_path):
    copy = checked(tmp_path / "backup", {"MEMORY.md": "- [a](a.md)\n", "a.md": TOPIC.format("a", "")})
    vault = checked(tmp_path / "memory", {"MEMORY.md": "- 2026-08-21 a\n"})
    assert [each.kind for each in copy.checked + vault.checked] == ["claude-memory", "vault"]


def test_codex_memory_has_no_orphans(tmp_path):
    report = checked(tmp_path / ".codex/memories", {"MEMORY.md": "- a\n- a\n", "rollout_summaries/x.md": "x"})
    assert (report.score, report.checked[0].kind) == (100, "codex-memory")


def test_imports(tmp_path):
    text = (
        "See @docs/style.md. Ask @dana or a@b.md, use @types/node and @/lib/x, not `@code.md`.\n"
        "<!-- @old.md -->\n@docs/styel.md\n[guide](docs/guide.md) [line](docs/style.md:3)\n"
    )
    files = {"CLAUDE.md": text, "docs/style.md": "@../CLAUDE.md @./gone", ".claude/rules/a.md": "@gone.md"}
    assert lines(checked(tmp_path, files | {"README.md": "[[Not memory]]"}).problems) == [
        ".claude/rules/a.md:1: dead import @gone.md",
        "CLAUDE.md:3: dead import @docs/styel.md: did you mean style.md?",
        "CLAUDE.md:4: dead link (docs/guide.md)",
        "docs/style.md:1: dead import @./gone",
    ]


def test_codex_shares_its_budget_down_the_folders(tmp_path):
    files = {
        ".git/HEAD": "",
        "AGENTS.md": "a" * 32_758,
        "x/AGENTS.override.md": "1234\n6789\nlate\n",
        "x/AGENTS.md": "b",
    }
    report = checked(tmp_path, files)
    assert [(each.file, each.line) for each in report.problems] == [("x/AGENTS.override.md", 3)]
    assert lines(report.notes) == ["x/AGENTS.md:: Codex loads AGENTS.override.md instead"]


def test_claude_skips_a_huge_file(tmp_path):
    (problem,) = checked(tmp_path, {"CLAUDE.md": "a" * (4 << 20) + "\n"}).problems
    assert "skips a file of over 4 MiB" in problem.message


def test_short_lines_may_recur_under_other_headings(tmp_path):
    report = checked(tmp_path, {"AGENTS.md": "# A\n- Run the tests\n# B\n- Run the tests\n- Run the tests\n"})
    assert lines(report.problems) == ['AGENTS.md:5: duplicate of line 4: "Run the tests"']


def test_a_page_about_memory_makes_no_vault(tmp_path):
    report = checked(tmp_path, {"AGENTS.md": "Be kind.\n", "docs/memory.md": "- undated\n"})
    assert [each.kind for each in report.checked] == ["instructions"]


def test_a_link_in_a_subfolder_may_start_at_the_root_of_the_project(tmp_path):
    files = {"../.git/HEAD": "", "../docs/a.md": "", "../../b.md": "", "AGENTS.md": "[a](docs/a.md) [b](b.md)"}
    assert lines(checked(tmp_path / "project/api", files).problems) == ["AGENTS.md:1: dead link (b.md)"]
