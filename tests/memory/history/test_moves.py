"""Memory that moves is not lost, and stays watched."""

import pytest

from tests.memory.gate import AUTO, facts

OLD, NEW = AUTO.removesuffix("/memory"), ".claude/projects/-work-store"


def test_memory_that_is_moved_away_and_back_is_not_lost_until_it_is_emptied(gate, home):
    home.write(f"{AUTO}/MEMORY.md", facts(6))
    gate.scan()
    for source, target in ((OLD, NEW), (NEW, OLD)):
        home.move(source, target)
        assert gate.scan() == []
    home.write(f"{AUTO}/MEMORY.md", facts(1))
    assert [(each["paths"], each["lost_records"]) for each in gate.scan()] == [([f"{AUTO}/MEMORY.md"], 5)]


@pytest.mark.parametrize("renamed", [True, False])
def test_memory_may_leave_its_sessions_behind_only_to_follow_its_project(gate, home, renamed):
    home.write("shop/README", b"")
    memory = home.session(project=str(home / "shop")).path.parent.relative_to(home.path) / "memory"
    home.write(f"{memory}/MEMORY.md", facts(6))
    gate.scan()
    if renamed:
        home.move("shop", "store")
    home.move(memory, f"{NEW}/memory")
    assert [each["kind"] for each in gate.scan()] == ([] if renamed else ["memory-loss"])
