"""Seeded changes to a few transcripts."""

import os

NAMES = [f".claude/projects/{project}/{session}.jsonl" for project in "ab" for session in ("one", "two")]


def some_lines(random):
    lengths = [random.choice((0, 3, 40, 300, 5000)) for _ in range(random.randint(1, 5))]
    text = b"".join(random.randbytes(length) + b"\n" for length in lengths)
    return text[:-1] if random.random() < 0.2 else text


def change(home, random, content=some_lines):
    """Do one thing to one file. Returns the names that it touched."""
    name, other = random.sample(NAMES, 2)
    path = home / name
    if not path.exists():
        home.write(name, content(random))
        return [name]
    old = path.read_bytes()
    start, end = sorted(random.randint(0, len(old)) for _ in range(2))
    edited = old[:start] + random.choice((b"", content(random), old[start:end][::-1])) + old[end:]
    match random.choice(("append", "append", "append", "cut", "edit", "edit", "replace", "rename", "delete", "again")):
        case "append":
            home.append(name, content(random))
        case "cut":
            os.truncate(path, random.choice((0, start)))
        case "edit":
            before = path.stat()
            home.write(name, edited + random.choice((b"", content(random))))
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        case "replace":
            home.replace(name, random.choice((old, edited, old + content(random))))
        case "rename":
            home.move(name, other)
            return random.sample([name, other], 2)
        case "delete":
            path.unlink()
        case "again":
            path.unlink()
            home.write(name, random.choice((old, content(random))))
    return [name]


def on_disk(home):
    return {name: (home / name).read_bytes() for name in NAMES if (home / name).exists()}
