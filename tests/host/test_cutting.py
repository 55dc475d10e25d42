"""However a log is cut into appends, rotations and restarts, the same events and spans are sealed."""

import gzip
import random
import shutil

import pytest
from msgspec.structs import replace

from tests.host.records import change, daemon, execve, exit_group, fork, message, openat
from tests.host.sealing import Store, append


def invent_log(chance):
    lines, serial, at = [], 1, 0
    for _ in range(40):
        at += chance.choice([0, 0, 3])
        upset = chance.random()
        if upset < 0.04:
            lines += daemon("END") + daemon("START")
        elif upset < 0.08:
            lines += change(serial, 'op=add_rule key="new" list=4 res=1', at)
            serial += 1
        elif upset < 0.12:
            serial += 2
        elif upset < 0.14:
            lines += daemon("START")
            serial, at = 1, at + 100
        together = []
        for _ in range(chance.choice([1, 1, 2, 3])):
            together.append(invent_event(chance, serial, at))
            serial += 1
        lines.append(together[0].pop(0))
        while together := [event for event in together if event]:
            lines.append(chance.choice(together).pop(0))
    return b"".join(lines)


def invent_event(chance, serial, at):
    return chance.choice(
        [
            execve(serial, "sh", "-c", "a b" * chance.choice([1, 3000]), at=at),
            execve(serial, "other", uid=7, pid=7, at=at),
            execve(serial, "sudo", euid=0, pid=20, at=at),
            execve(serial, "id", uid=0, pid=21, ppid=20, at=at),
            fork(serial, 101, at=at),
            exit_group(serial, at=at),
            openat(serial, "a", chance.choice([1, 0o1001]), at=at),
            message(serial, at),
        ]
    )


def rotate(chance, path):
    older = sorted(path.parent.glob("audit.log.*"), key=lambda file: int(file.name.split(".")[2]), reverse=True)
    for file in older:
        renamed = path.with_name(f"audit.log.{int(file.name.split('.')[2]) + 1}")
        if file.suffix == ".gz":
            file.rename(f"{renamed}.gz")
        elif chance.random() < 0.5:
            renamed.with_name(f"{renamed.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
            file.unlink()
        else:
            file.rename(renamed)
    chance.choice([shutil.copy, shutil.move])(path, f"{path}.1")
    path.write_bytes(b"")


@pytest.mark.parametrize("seed", range(60))
def test_any_cutting_seals_the_same(tmp_path, audit_log, seed):
    chance = random.Random(seed)
    rest = invent_log(chance)
    (tmp_path / "whole").write_bytes(rest)
    expected = Store().scan(tmp_path / "whole")

    store = Store().start(audit_log)
    while rest:
        action = chance.choice(["wait", "read", "read", "rotate", "restart", "kill"])
        size = chance.randint(1, 6000)
        if action == "rotate":
            size = rest.find(b"\n", size) + 1 or len(rest)
        append(audit_log, [rest[:size]])
        rest = rest[size:]
        if action == "read":
            store.work(after=chance.choice([0, 0.2]))
        elif action == "rotate":
            rotate(chance, audit_log)
        elif action == "restart":
            store.stop().start(audit_log)
        elif action == "kill":
            store.reader.close()
            store.start(audit_log)
    store.work().work(after=10).stop()

    assert store.events == expected.events
    # A reader that starts after a gap may not know its cause.
    assert [replace(span, cause="") for span in store.spans] == [replace(span, cause="") for span in expected.spans]
