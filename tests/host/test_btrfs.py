"""Who changed a file in a btrfs subvolume, as Fedora's /home is."""

import errno
import os
import select
import subprocess
from contextlib import ExitStack, closing

import pytest

from sentinel.host import libc
from sentinel.host.fanotify import Fanotify
from sentinel.host.sensor.sensing import Sensor
from sentinel.model.host import Touch
from tests.needs import need_program, need_root
from tests.rig.waiting import wait_for
from tests.simulator import Home


@pytest.fixture
def subvolumes(scratch):
    need_root()
    need_program("mkfs.btrfs")
    (image := scratch / "image").touch()
    os.truncate(image, 128 << 20)
    (top := scratch / "btrfs").mkdir()
    with ExitStack() as cleanup:
        subprocess.run(["mkfs.btrfs", "-q", image], check=True, capture_output=True)
        if subprocess.run(["mount", "-o", "loop", image, top], capture_output=True).returncode:
            pytest.skip("this kernel cannot mount btrfs")
        cleanup.callback(subprocess.run, ["umount", top], check=True)
        subprocess.run(["sh", "-c", "btrfs -q subvolume create a; btrfs -q subvolume create b"], cwd=top, check=True)
        yield [top / "a", top / "b"]


def test_each_subvolume_is_followed_beside_other_file_systems(home, subvolumes):
    if tuple(map(int, os.uname().release.split(".")[:2])) < (6, 8):
        pytest.skip("this kernel marks nothing in a subvolume")
    homes = [home, *(Home(each / "home", home.owner) for each in subvolumes)]
    paths = [each.write("projects/a.jsonl", b"{}\n") for each in homes]
    with closing(Fanotify(home.owner)) as files:
        files.watch([str(path.parent) for path in paths])
        for path in paths:
            with subprocess.Popen(["rm", path], user=home.owner) as remover:
                pass
            assert select.select([files], [], [], 0)[0]
            assert files.read() == [(remover.pid, "unlink", str(path))]
        assert files.problem is None


def test_system_calls_name_the_actor_where_the_kernel_marks_nothing(home, monkeypatch):
    def call(name, *arguments, real=libc.call):
        if name == "fanotify_mark":  # fanotify_mark(2), before Linux 6.8
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        return real(name, *arguments)

    def touches():
        sensor.read(room=True)
        found.extend(each for batch in sensor.take() for each in batch.events if isinstance(each, Touch))
        return any(each.action == "unlink" for each in found)

    need_root()
    monkeypatch.setattr(libc, "call", call)
    path, found = home.write("projects/a.jsonl", b"{}\n"), []
    with closing(Sensor(home.owner, "ebpf")) as sensor:
        sensor.watch([str(path.parent)], str(home.path))
        subprocess.run(["sh", "-c", f"echo > other; echo >> {path}; rm {path}"], user=home.owner, cwd=home.path)
        wait_for(touches, "the deletion")
        assert sensor.problem is None
    assert [(each.action, each.path) for each in found] == [("write", str(path)), ("unlink", str(path))]
    assert os.path.basename(found[1].exe) == "rm"
