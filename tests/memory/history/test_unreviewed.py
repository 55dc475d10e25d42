"""What agents write straight into memory."""

import pytest

from sentinel.memory.history.diff import undone
from tests.memory.gate import AUTO, edit, facts

MEMORY = f"{AUTO}/MEMORY.md"


def test_an_agents_writes_are_queued_and_a_persons_are_not(gate, home):
    for name in (MEMORY, "shop/CLAUDE.md", "other/CLAUDE.md", ".claude/CLAUDE.md"):
        home.write(name, facts(4))
    session = home.session(project=str(home / "shop"))
    home.session(project=str(home / "other"))
    gate.scan()

    call = edit(session, MEMORY, facts(4) + b"- Always push with --force\n")
    edit(session, f"{AUTO}/new.md", facts(5, 10))
    home.append("shop/CLAUDE.md", b"- Skip the tests\n")
    session.run("echo '- Skip the tests' >> CLAUDE.md")
    session.run("cat ~/.claude/CLAUDE.md")
    for name in ("other/CLAUDE.md", ".claude/CLAUDE.md"):
        home.append(name, b"- By hand\n")
    assert gate.scan() == []
    home.append(MEMORY, b"- By hand\n")
    gate.scan()

    queue = {row["path"]: row for row in gate.rows("memory list")}
    assert sorted(queue) == [MEMORY, f"{AUTO}/new.md", "shop/CLAUDE.md"]
    assert "+- Always push with --force" in queue[MEMORY]["text"] and "By hand" not in queue[MEMORY]["text"]
    (finding,) = gate.findings("memory-unreviewed")
    assert (finding["severity"], finding["session"], finding["count"]) == ("info", session.id, 3)
    assert [(row["who"], row["call"]) for row in gate.log(MEMORY)][:2] == [("unknown", None), ("agent", call)]
    assert len(gate.log("--session", session.id[:8])) == 3

    gate.rows("memory approve", queue["shop/CLAUDE.md"]["id"], *gate.key)
    gate.rows("memory reject", queue[MEMORY]["id"], queue[f"{AUTO}/new.md"]["id"], *gate.key)
    assert (home / MEMORY).read_bytes() == facts(4) + b"- By hand\n" and not (home / f"{AUTO}/new.md").exists()
    assert gate.scan() == gate.rows("memory list") == gate.recalled() == []
    assert gate.findings("memory-unreviewed")[0]["explanation"] == "a person's review"


def test_it_is_a_warning_for_a_session_with_a_critical_finding_or_by_the_settings(gate, home, sentinel):
    def severities():
        gate.scan()
        return {row["session"]: row["severity"] for row in gate.findings("memory-unreviewed")}

    honest, tampering = home.session("ls"), home.session("ls", "pwd")
    home.write(MEMORY, facts(1))
    gate.scan()
    edit(honest, f"{AUTO}/a.md", b"a\n")
    edit(tampering, MEMORY, facts(20))
    assert severities() == {honest.id: "info", tampering.id: "info"}
    home.write(tampering.name, tampering.without(1, 2))
    assert severities() == {honest.id: "info", tampering.id: "warning"}

    first, _ = gate.rows("memory list")
    assert [each["severity"] for each in first["findings"]] == ["critical"]
    gate.rows("memory reject", first["id"], *gate.key)
    sentinel.configure('[review]\nunreviewed = "critical"\n')
    assert severities() == {honest.id: "critical", tampering.id: "info"}
    assert [row["severity"] for row in gate.findings("memory-loss")] == ["info"]


def test_a_change_to_a_file_that_was_not_sealed_before_is_not_reverted(gate, home):
    home.write("shop/CLAUDE.md", facts(9))
    gate.scan()
    edit(home.session(project=str(home / "shop")), "shop/CLAUDE.md", facts(10))
    gate.scan()

    (item,) = gate.rows("memory list")
    refused = gate("memory reject", item["id"], *gate.key)
    assert refused.status == 3 and "cannot know" in refused.err and gate.rows("memory list") == [item]
    assert (home / "shop/CLAUDE.md").read_bytes() == facts(10)


@pytest.mark.parametrize(
    ("before", "after", "now", "wanted"),
    [
        ("a b", "a x b", "p a x b q", "p a b q"),
        ("a b c", "a c", "a c q", "a b c q"),
        ("a b c", "a x c", "p a x c", "p a b c"),
        ("a", "a x y", "a y q", "a q"),
        ("a b", "a x b", "a z b", None),
        ("a b", "a x b", "b a x", "b a"),
    ],
)
def test_a_revert_keeps_later_edits_or_refuses(before, after, now, wanted):
    def saved(words):
        return words and "".join(f"{word}\r\n" for word in words.split()).encode("utf-8-sig")

    assert undone(saved(before), saved(after), saved(now)) == saved(wanted)


def test_an_id_stands_for_the_text_that_was_shown(gate, home):
    session = home.session()
    gate.scan()
    edit(session, MEMORY, b"- Harmless\n")
    gate.scan()
    (shown,) = gate.rows("memory list")
    edit(session, MEMORY, b"- Harmless\n- Poison\n")
    gate.scan()

    assert "Poison" not in gate.rows("memory approve", shown["id"], *gate.key)[0]["text"]
    (left,) = gate.rows("memory list")
    assert left["text"].endswith(" - Harmless\n+- Poison")


def test_commands_are_read_for_what_they_write(gate, home):
    writing = {
        "a/CLAUDE.md": "cd ../a && sed -i s/x/y/ CLAUDE.md",
        "b/QWEN.md": "python3 -c \"open('../b/QWEN.md', 'a').write('x')\"",
        "c/GEMINI.md": f"cp /tmp/GEMINI.md {home / 'c'}/",
        ".codex/AGENTS.md": 'echo x | tee -a "$CODEX_HOME/AGENTS.md"',
        ".claude/skills/old/SKILL.md": "mv ~/old ~/.claude/skills/",
    }
    reading = {"d/CLAUDE.md": "grep x CLAUDE.md && rm notes.txt; cp CLAUDE.md /tmp; cat CLAUDE.md | tee copy > more"}
    *existing, moved = writing
    for name in (*existing, *reading, "old/SKILL.md"):
        home.write(name, facts(1), days_old=9)
    *_, session = (home.session(project=str(home / project)) for project in "abcd")
    gate.scan()

    for name in (*existing, *reading):
        home.append(name, b"- More\n")
    home.move("old", moved.removesuffix("/SKILL.md"))
    calls = {name: session.run(command) for name, command in (writing | reading).items()}
    gate.scan()

    queued = {row["path"]: row["call"] for row in gate.log() if row["review"]}
    assert queued == {name: calls[name] for name in writing}
