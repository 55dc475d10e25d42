"""A session was last active when its records say, since a copy of a home has new mtimes."""

from sentinel.model import clock
from tests.agents.test_shared_ids import WRITERS, new_id, stamp, write
from tests.agents.transcripts import jsonl


def reply(time):
    return {"type": "assistant", "uuid": new_id(), "timestamp": time, "message": {"content": "Done."}}


def test_a_copied_home_keeps_its_times_and_its_order(sentinel, home):
    sessions = {new_id(): (agent, 1000 - 100 * n) for n, agent in enumerate(WRITERS)}
    for name, (agent, start) in sessions.items():
        write(home, agent, name, WRITERS[agent][0](name, "call_0", start))
        home.write(f".claude/projects/-work/{next(iter(sessions))}/tool-results/{name}.txt", b"output")
    latest = next(iter(sessions))
    home.append(WRITERS["claude-code"][1].format(latest), jsonl([reply(stamp(2000))]))
    sentinel.scan()

    listed = [(each["id"], clock.parse_time(each["last_active"])) for each in sentinel.rows("sessions")]
    ends = {name: start + 7 for name, (_, start) in sessions.items()} | {latest: 2000}
    assert listed == [(name, clock.parse_time(stamp(end))) for name, end in ends.items()]
    assert sentinel.rows("sessions", "--since", "3 days ago") == []
    assert [each["id"] for each in sentinel.rows("sessions", "--since", stamp(1500))] == [latest]
    assert {each["session"] for each in sentinel.rows("calls", "last")} == {latest}


def test_a_forged_time_neither_pins_a_session_nor_makes_its_deletion_a_sweep(sentinel, home):
    forged, honest = new_id(), new_id()
    path = write(home, "claude-code", forged, [reply(stamp(-90 * 86_400)), reply("2099-01-01T00:00:00Z")])
    write(home, "claude-code", honest, [reply(stamp(0))])
    sentinel.scan()
    path.unlink()

    assert {each["session"] for each in sentinel.rows("show", "last")} == {honest}
    assert [each["kind"] for each in sentinel.scan()] == ["transcript-deleted"]
