"""No ruling waits for work on another file."""

import os

import zstandard

from sentinel.agents import framing
from sentinel.agents.base import Place, Role
from sentinel.agents.registry import agent_named
from sentinel.mirror import scheduler, tracked
from sentinel.model.clock import SECOND
from sentinel.model.runs import Limits

MIB = 1 << 20


def step_until(following, condition):
    while not condition():
        assert following.mirror.busy or following.mirror.due
        following.ahead += SECOND
        following.step()


def history(following, session):
    return next((each for each in following.mirror.histories() if each.location.path == session.name), None)


def test_losses_and_new_sessions_go_before_many_large_files(home, live, monkeypatch):
    monkeypatch.setattr(scheduler, "LONG", 1)
    deleted, cut = home.session("ls"), home.session("ls")
    live.scan()
    large = [home.session() for _ in range(10)]
    for each in large:
        each.path.write_bytes(bytes(8 * MIB))
    live.hint(*(each.name for each in large))
    live.step()

    deleted.path.unlink()
    os.truncate(cut.path, 10)
    new = home.session("pwd")
    live.hint(deleted.name, cut.name, new.name)

    step_until(live, lambda: not history(live, deleted).present and len(history(live, cut).generations) == 2)
    step_until(live, lambda: history(live, new))
    assert len(live.data()) < 40 * MIB


def test_a_restrained_mirror_holds_back_only_bulk(home, live):
    session = home.session("ls")
    live.scan()
    flood = home.write(session.side_file("tool-results/flood.txt"), b"x" * 12 * MIB)
    live.mirror.restrained = True
    live.mirror.hint(str(flood))
    step_until(live, lambda: live.mirror.waiting)
    assert len(live.data()) < 6 * MIB

    session.run("pwd")
    live.hint(session.name)
    live.step()
    assert live.present()[session.name] == session.written

    live.mirror.reset_intake()
    live.settle()
    assert flood.read_bytes() in live.present().values()


def test_a_decompression_bomb_is_read_in_proportion_to_its_size():
    bomb = zstandard.compress(b"\n" * 64 * MIB)
    *lines, rest = framing.records([bomb], agent_named("codex"), Place(Role.TRANSCRIPT), Limits())
    assert len(lines) < MIB
    assert "times its size" in rest


def test_a_long_common_start_is_named_in_parts_and_the_file_is_half_read_meanwhile(home, live, monkeypatch):
    monkeypatch.setattr(tracked, "_COPY_BYTES", MIB)
    path = home.write(name := home.session().side_file("tool-results/large.txt"), b"x" * 10 * MIB)
    live.scan()
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), b"y", 9 * MIB + 5)
    live.mirror.reset_intake()
    live.mirror.restrained = True
    live.hint(name)
    step_until(live, lambda: live.mirror.waiting)
    assert len(live.generations(name)[1]) < 5 * MIB
    assert len(live.mirror.half_read) == 1

    live.mirror.reset_intake()
    live.settle()
    assert live.generations(name) == [b"x" * 10 * MIB, path.read_bytes()]
    assert live.mirror.half_read == ()
