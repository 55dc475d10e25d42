import json

import pytest

from tests.memory.vaults import HEALTHY, run, write

ROTTEN = HEALTHY | {"MEMORY.md": HEALTHY["MEMORY.md"] + "- No date\n", "a.md": "[[Gone\x1b[2J]]\n"}


@pytest.fixture
def check(tmp_path):
    return lambda *arguments, inside=".", **variables: run(
        tmp_path, tmp_path / inside, "sentinel", "memory", "check", *arguments, **variables
    )


def test_it_checks_the_vault_that_it_is_in(tmp_path, check):
    write(tmp_path / "vault", ROTTEN)
    done = check(inside="vault/Notes")
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        "80/100 (DEGRADED)",
        '  MEMORY.md:4: [protocol] entry does not start with a date: "No date"',
        "  a.md:1: [links] dead link [[Gone\\x1b[2J]]",
        f"Checked 4 files in {tmp_path}/vault as a vault.",
    ]


def test_a_baseline_accepts_old_problems_wherever_they_move_but_no_more_of_them(tmp_path, check):
    vault = write(tmp_path / "vault", ROTTEN | {f"00_Inbox/{number}.md": "" for number in range(22)})
    assert check("vault", "--accept").returncode == 0
    write(vault, {"a.md": "\n\n" + ROTTEN["a.md"], "00_Inbox/0.md": None})
    assert check("vault").stdout.startswith("100/100 (HEALTHY)\nThe baseline accepts 3 problems.")
    assert json.loads(check("vault", "--all", "--json").stdout)["score"] == 70
    write(vault, {"a.md": ROTTEN["a.md"] * 2, "00_Inbox/a.md": "", "00_Inbox/b.md": ""})
    assert [each["file"] for each in json.loads(check("vault", "--json").stdout)["problems"]] == ["00_Inbox", "a.md"]
    write(vault, {".sentinel-baseline.json": "<<<<<<<"})
    assert "is not a baseline" in check("vault").stderr


def test_outside_a_vault_it_checks_every_memory_that_it_knows(tmp_path, check):
    files = {
        ".claude/CLAUDE.md": "@~/gone.md [meant for a project](docs/a.md)",
        ".claude/settings.json": '{"autoMemoryDirectory": "~/moved"}',
        ".claude/plugins/x/CLAUDE.md": "@gone.md",
        ".claude/projects/-p/memory/orphan.md": "a",
        "moved/MEMORY.md": "- [a](gone.md)",
        "codex/config.toml": "project_doc_max_bytes = 4",
        "codex/memories/MEMORY.md": "[a](gone.md)",
        ".gemini/tmp/p/memory/MEMORY.md": "- [a](gone.md)",
        "project/.git/HEAD": "",
        "project/AGENTS.md": "one\ntwo\n",
        "project/src/a.py": "",
    }
    write(tmp_path, files)
    where = {"inside": "project/src", "CODEX_HOME": str(tmp_path / "codex")}
    assert [each["file"] for each in json.loads(check("--json", **where).stdout)["problems"]] == [
        ".claude/CLAUDE.md",
        ".claude/projects/-p/memory/MEMORY.md",
        ".gemini/tmp/p/memory/MEMORY.md",
        "codex/memories/MEMORY.md",
        "moved/MEMORY.md",
        "project/AGENTS.md",
    ]
    assert check("--accept", **where).returncode == 0
    assert [path.name for path in (tmp_path / "codex/memories").iterdir()] == ["MEMORY.md"]


@pytest.mark.parametrize("arguments", [(), ("gone",), ("empty",), ("empty/a.txt",)])
def test_nothing_to_check_is_not_health(tmp_path, check, arguments):
    write(tmp_path, {"empty/a.txt": ""})
    done = check(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (3, "", 1)


def test_the_kind_can_be_named(tmp_path, check):
    write(tmp_path, {"notes/MEMORY.md": "- undated\n"})
    assert (check("notes").returncode, check("notes", "--as", "claude-memory").returncode) == (1, 0)


def test_names_and_text_are_utf8_in_any_locale(tmp_path, check):
    write(tmp_path / "vault", {"MEMORY.md": "-\xa0Crème [[Café]]\n", "Café.md": "[[陶]]", "CLAUDE.md": "@Café.md"})
    done = check("vault", "--json", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert [each["subject"] for each in json.loads(done.stdout)["problems"]] == ["陶", "undated crème [[café]]"]


def test_it_knows_the_watched_vaults_and_the_projects_that_agents_work_in(sentinel, home):
    for name, text in ROTTEN.items():
        home.write(f"vault/{name}", text.encode())
    home.write("shop/.claude/CLAUDE.md", b"@gone.md")
    home.session("ls", project=str(home / "shop"))
    sentinel.scan()
    assert sentinel("memory watch", home.path / "vault").returncode == 0
    (report,) = sentinel.rows("memory check", "--home", home.path)
    assert [each["file"] for each in report["problems"]] == ["shop/.claude/CLAUDE.md", "vault/MEMORY.md", "vault/a.md"]
