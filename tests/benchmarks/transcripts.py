"""Transcripts to measure on: Claude Code's records around source text, with lines from 200 bytes to 1 MB."""

import sysconfig
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import msgspec

_LONGEST_OUTPUT = 450_000  # a result holds its output twice
_COMMANDS = (
    "ls -la {path}",
    "git diff --stat -- {path}",
    "sed -n '10,140p' {path}",
    "python -m pytest -q {path} -k {word}",
    'grep -rn "{word}" src tests | head -40',
    "cd /work && ruff check {path} 2>&1 | tail -20",
    'git add {path} && git commit -m "Rename {word}" && git status --short',
    "find . -name '*.py' -not -path './.venv/*' | xargs grep -l {word} | sort | head",
    'for f in $(git ls-files {path}); do echo "== $f"; wc -l "$f"; done',
    "python - <<'EOF'\n{code}\nEOF",
)


class Transcripts:
    """The text is cut from Python's own library, at random places, so that no tool gains by whole files recurring."""

    def __init__(self, seed=0):
        library = Path(sysconfig.get_path("stdlib"))
        sources = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)
        self._text = "".join(path.read_bytes().decode("ascii", "ignore") for path in sources)
        self._random = Random(seed)
        self._time = datetime(2026, 1, 1, tzinfo=UTC)

    def fill(self, home, size, files=None):
        """Sessions of 50 kB to 50 MB, or that many of one size."""
        for _ in range(files or 0):
            self.write_session(home, size // files)
        while size > 0 and not files:
            size -= self.write_session(home, min(size, int(50_000 * 1000 ** self._random.random() ** 2)))

    def write_session(self, home, size):
        session, project = self._uuid(), f"/work/project{self._random.randrange(40)}"
        path = home / ".claude/projects" / project.replace("/", "-") / f"{session}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        parent = None
        with path.open("wb") as file:
            while file.tell() < size:
                for kind, content, more in self._turn(min(_LONGEST_OUTPUT, size // 2)):
                    self._time += timedelta(milliseconds=self._random.randrange(3000))
                    row = {"parentUuid": parent, "type": kind, "message": {"role": kind, "content": content}}
                    row |= {"uuid": (parent := self._uuid()), "timestamp": self._time, "sessionId": session, **more}
                    file.write(msgspec.json.encode(row | {"cwd": project, "version": "2.1.358"}) + b"\n")
            return file.tell()

    def excerpt(self, length):
        start = self._random.randrange(max(len(self._text) - length, 1))
        return self._text[start : start + length]

    def command(self):
        word, code = f"name{self._random.randrange(10**6)}", self.excerpt(self._random.randrange(100, 600))
        return self._random.choice(_COMMANDS).format(path=self.path(), word=word, code=code)

    def records(self, session):
        """Those of one live session, for ever."""
        parent = None
        while True:
            for kind, content, more in self._turn(_LONGEST_OUTPUT):
                row = {"parentUuid": parent, "type": kind, "message": {"role": kind, "content": content}}
                row |= {"uuid": (parent := self._uuid()), "timestamp": datetime.now(UTC), "sessionId": session, **more}
                yield msgspec.json.encode(row | {"cwd": "/work/live", "version": "2.1.358"}) + b"\n"

    def path(self):
        return f"src/package{self._random.randrange(30)}/module{self._random.randrange(300)}.py"

    def _turn(self, longest):
        random, call = self._random, f"toolu_{self._random.randbytes(12).hex()}"
        if random.random() < 0.1:
            yield "user", self.excerpt(random.randrange(5, 400)), {}
        if random.random() < 0.5:
            yield "assistant", [{"type": "text", "text": self.excerpt(random.randrange(20, 1500))}], {}
        tool, asked = random.choice((("Bash", {"command": self.command()}), ("Read", {"file_path": self.path()})))
        use = {"type": "tool_use", "id": call, "name": tool, "input": asked}
        yield "assistant", [use], {}
        output = self.excerpt(min(int(random.lognormvariate(7, 1.7)), longest))
        result = {"type": "tool_result", "tool_use_id": call, "content": output}
        yield "user", [result], {"toolUseResult": {"stdout": output, "stderr": "", "interrupted": False}}

    def _uuid(self):
        return str(uuid.UUID(bytes=self._random.randbytes(16), version=4))
