"""A scratch home, and an agent that writes Claude Code transcripts into it."""

import itertools
import json
import os
import time
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime

DAY = 86_400
_homes = itertools.count()


class Home:
    """Under root it has an owner of its own, so that Sentinel sees only the processes of the test that made it."""

    def __init__(self, path, owner=None):
        self.path = path
        self.owner = owner or os.geteuid() or 20_000 + os.getpid() % 200 * 100 + next(_homes) % 100
        path.mkdir(exist_ok=True)
        os.chown(path, self.owner, -1)

    def __truediv__(self, name):
        return self.path / name

    @contextmanager
    def as_owner(self):
        """Sentinel seals only the owner's files, so whatever creates one does it in here."""
        before = os.geteuid()
        os.seteuid(self.owner)
        try:
            yield
        finally:
            os.seteuid(before)

    def folder(self, name):
        with self.as_owner():
            (self / name).mkdir(parents=True, exist_ok=True)
        return self / name

    def write(self, name, data, *, mode="wb", days_old=0):
        path = self.folder((self / name).parent) / (self / name).name
        with self.as_owner(), path.open(mode) as file:
            file.write(data)
        if days_old:
            backdate(path, days_old)
        return path

    def append(self, name, data):
        return self.write(name, data, mode="ab")

    def replace(self, name, data):
        """Write a new file, and rename it over the old one."""
        return self.write(".replacement", data).replace(self / name)

    def move(self, name, target):
        self.folder((self / target).parent)
        return (self / name).rename(self / target)

    def link(self, name, target):
        self.folder((self / name).parent)
        with self.as_owner():
            (self / name).symlink_to(target)
        return self / name

    def session(self, *commands, project="/work/shop", folder=".claude", days_old=0):
        """A session that has answered one prompt by running these commands."""
        session = Session(self, project, folder, days_old)
        session.prompt("Tidy up the project")
        for command in commands:
            session.run(command)
        return session


class Session:
    """`records` holds every line that it has written, whatever has become of the file since."""

    def __init__(self, home, project, folder, days_old=0):
        self.home, self.project, self.days_old = home, project, days_old
        self.id = str(uuid.uuid4())
        self.name = f"{folder}/projects/{project.replace('/', '-')}/{self.id}.jsonl"
        self.records, self.calls = [], []
        self._parent = None

    @property
    def path(self):
        return self.home / self.name

    @property
    def written(self):
        return b"".join(self.records)

    def prompt(self, text):
        return self.add("user", message={"role": "user", "content": text})

    def reply(self, text):
        return self.add("assistant", message={"role": "assistant", "content": [{"type": "text", "text": text}]})

    def run(self, command, output="ok"):
        """A shell call and its result. Returns the call's id."""
        return self.use("Bash", {"command": command}, output)

    def use(self, tool, arguments, output="ok", **of_result):
        call = f"toolu_{uuid.uuid4().hex[:24]}"
        use = {"type": "tool_use", "id": call, "name": tool, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": call, "content": output, **of_result}
        self.add("assistant", message={"role": "assistant", "content": [use]})
        self.add("user", message={"role": "user", "content": [result]})
        self.calls.append(call)
        return call

    def add(self, kind, **fields):
        """Append any record. Returns its uuid."""
        moment = datetime.fromtimestamp(time.time() - self.days_old * DAY, UTC)
        row = {"parentUuid": self._parent, "type": kind, "uuid": str(uuid.uuid4()), "sessionId": self.id}
        row |= {"timestamp": moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")}
        row |= {"cwd": self.project, "version": "2.1.358", **fields}
        self._parent = row["uuid"]
        self.records.append(lines(row))
        self.home.write(self.name, self.records[-1], mode="ab", days_old=self.days_old)
        return row["uuid"]

    def without(self, *numbers):
        """Its bytes, less the records at these places in `records`."""
        return b"".join(record for number, record in enumerate(self.records) if number not in numbers)

    def side_file(self, name):
        return f"{self.name.removesuffix('.jsonl')}/{name}"


def lines(*rows):
    return b"".join(json.dumps(row, separators=(",", ":")).encode() + b"\n" for row in rows)


def backdate(path, days):
    then = time.time() - days * DAY
    os.utime(path, (then, then))
