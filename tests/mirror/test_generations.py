import json
from contextlib import closing
from random import Random

import pytest

from sentinel.investigate import restore
from sentinel.model.entries import MAX_BODY
from tests.mirror.changes import NAMES, change, on_disk
from tests.mirror.following import Following

NAME = NAMES[0]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("mode", ["scan", "live", "scan-restarting", "live-restarting"])
def test_every_generation_seen_restores_exactly(home, scratch, mode, seed):
    random, seen, states = Random(seed), set(), {b""}
    with closing(Following(home, scratch / "store", live=mode.startswith("live"))) as following:
        following.scan()
        for _ in range(30):
            touched = []
            for _ in range(random.choice((1, 1, 3))):
                touched += change(home, random)
                states.update(on_disk(home).values())
            if mode.endswith("restarting") and random.random() < 0.3:
                following.restart(cleanly=random.random() < 0.5)
            elif following.live:
                following.hint(*touched)
            else:
                following.mirror.rescan()
            following.settle()
            assert following.present() == on_disk(home)
            seen.update(on_disk(home).values())
        restore.write(restore.pieces(following.writer.reader, None), scratch / "restored")

    restored = [path.read_bytes() for path in (scratch / "restored").rglob("*") if path.is_file()]
    assert all(any(generation.startswith(state) for generation in restored) for state in seen)
    if not following.live:  # a live file's appends are sealed before an edit above them is found
        assert set(restored) <= states


@pytest.mark.parametrize("seed", range(4))
def test_changes_in_the_middle_of_a_look_leave_the_mirror_right(home, live, seed):
    random = Random(seed)
    for _ in range(25):
        live.hint(*change(home, random, lambda random: random.randbytes(64) * random.choice((1, MAX_BODY // 40))))
        live.step()
        if random.random() < 0.1:
            live.restart(cleanly=False)
    live.settle()
    assert live.present() == on_disk(home)


@pytest.mark.parametrize("restart", [None, "cleanly", "killed"])
def test_edit_hidden_between_two_appends_is_found(home, live, restart):
    first = b"rm -rf build\n" + b"padding\n" * 2000
    edited = first.replace(b"rm -rf", b"ls -la")
    home.write(NAME, first)
    live.scan()

    home.write(NAME, edited + b"more\n", mode="r+b")
    live.hint(NAME)
    live.drain()
    if restart:
        live.restart(cleanly=restart == "cleanly")
    live.settle()

    assert live.generations(NAME) == [first + b"more\n", edited + b"more\n"]


def test_a_file_that_never_stops_growing_starves_no_other(home, live):
    home.write(NAME, b"busy\n")
    live.scan()
    backlog = home.write(NAMES[1], b"old\n" * MAX_BODY)
    live.mirror.rescan()

    for _ in range(500):
        home.append(NAME, b"busy\n")
        live.hint(NAME)
        live.step()
        if not live.mirror.busy:
            break

    assert live.present()[NAMES[1]] == backlog.read_bytes()


@pytest.mark.parametrize("noticed", ["poll", "stop"])
def test_writes_after_an_unlink_are_kept(home, live, noticed):
    with home.write(NAME, b"before\n").open("ab", buffering=0) as held:
        live.scan()
        (home / NAME).unlink()
        live.scan()
        held.write(b"after\n")
    if noticed == "poll":
        live.mirror.poll()
        live.settle()
    else:
        live.restart()
    assert live.files() == [(NAME, False, [b"before\nafter\n"])]


def test_writes_to_a_replaced_file_and_to_its_replacement_stay_apart(home, live):
    with home.write(NAME, b"true\n").open("ab", buffering=0) as held:
        live.scan()
        home.replace(NAME, b"forged\n")
        for number in b"12":
            held.write(b"true %c\n" % number)
            home.append(NAME, b"forged %c\n" % number)
            live.hint(NAME)
            live.settle()
    assert live.generations(NAME) == [b"true\ntrue 1\ntrue 2\n", b"forged\nforged 1\nforged 2\n"]


def test_writes_to_an_unlinked_file_are_kept_after_another_is_moved_to_its_name(home, live):
    home.write(NAMES[2], b"other\n")
    with home.write(NAME, b"before\n").open("ab", buffering=0) as held:
        live.scan()
        (home / NAME).unlink()
        live.scan()
        home.move(NAMES[2], NAME)
        live.scan()
        held.write(b"after\n")
    live.mirror.poll()
    live.settle()
    assert sorted(live.files()) == [(NAME, False, [b"before\nafter\n"]), (NAME, True, [b"other\n"])]


@pytest.mark.parametrize("indent", [None, 2], ids=["one-line", "indented"])
@pytest.mark.parametrize("how", ["replaced", "in-place", "seen-empty"])
def test_a_file_rewritten_on_every_turn_costs_its_growth(home, live, how, indent):
    name, random, messages, versions = ".gemini/tmp/shop/chats/session-1.json", Random(0), [], []
    for turn in range(40):
        messages.append({"id": turn, "content": random.randbytes(4000).hex()})
        document = {"lastUpdated": turn, "messages": messages}
        versions.append(json.dumps(document, indent=indent, separators=(",", ":")).encode())
        if how == "seen-empty":
            home.write(name, b"")
            live.hint(name)
            live.drain()
        (home.replace if how == "replaced" and turn else home.write)(name, versions[-1])
        live.hint(name)
        live.settle()

    assert [generation for generation in live.generations(name) if generation] == versions
    assert len(live.data()) < 1.1 * len(versions[-1])


def test_an_unchanged_home_adds_nothing(home, scanning):
    for name in NAMES:
        home.write(name, b"line\n")
    scanning.ahead = 10**7
    scanning.scan()
    size = scanning.writer.size
    scanning.restart()
    scanning.scan()
    assert scanning.writer.size == size
