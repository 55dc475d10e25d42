"""Fuzzes each parser with atheris. The shortest input for each failure goes to tests/soak/found, which CI replays."""

import argparse
import json
import os
import random
import re
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from itertools import count
from pathlib import Path

import atheris

FOUND = Path(__file__).with_name("found")
SLOW_SECONDS = 10  # of CPU time, for one input
_ODD = [
    None,
    True,
    -1,
    0,
    2**63,
    10**30,
    1e308,
    0.5,
    "",
    "\0",
    "\ud800",
    "9" * 5000,
    [],
    {},
    [[]],
    [None],
    [{}],
    {"": 0},
]


def mutate(words, data, limit, seed):
    """Changed bytes are rarely still JSON, so half of the time one value in one line is changed instead."""
    chance, lines = random.Random(seed), data.split(b"\n")
    if chance.random() < 0.5:
        with suppress(ValueError, RecursionError, IndexError):
            row = json.loads(lines[number := chance.randrange(len(lines))])
            places = list(_places(row))
            (holder, key), (other, its) = chance.choice(places), chance.choice(places)
            word = chance.choice(words or [b""]).decode(errors="replace")
            key = word if isinstance(holder, dict) and chance.random() < 0.2 else key
            holder[key] = chance.choice([chance.choice(_ODD)] * 2 + [word, json.loads(json.dumps(other[its]))])
            lines[number] = json.dumps(row, separators=(",", ":")).encode()
            return b"\n".join(lines)[:limit]
    return atheris.Mutate(data, limit)


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def fuzz(name, parse, inputs, words, folder, options):
    """In a process of its own, which ends when it has had its CPU time."""
    for part in ("corpus", "scratch"):
        (folder / part).mkdir()
    for number, data in enumerate(inputs):
        (folder / "corpus" / str(number)).write_bytes(data)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in words)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in escaped) + '"\\x00"\n')

    runs = count()

    def attempt(data):
        began, done = time.process_time(), next(runs)
        if began >= options.seconds:
            (folder / "runs").write_text(str(done))
            os._exit(0)
        try:
            parse(data, folder / "scratch")
            if time.process_time() - began > SLOW_SECONDS:
                raise TimeoutError
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = ([frame for frame in frames if "/sentinel/" in frame.filename] or frames)[-1]
            path = FOUND / f"{name}.{last.name.strip('<>_')}.{type(error).__name__}"
            if not path.exists() or len(data) < path.stat().st_size:
                path.write_bytes(data)
            (folder / f"failed-{path.name}").touch()

    flags = [f"-seed={options.seed}", f"-dict={folder}/words", "-max_len=16384"]
    flags += ["-timeout=600", "-report_slow_units=600", f"-artifact_prefix={FOUND}/{name}.", str(folder / "corpus")]
    atheris.Setup(["fuzz", *flags], attempt, custom_mutator=lambda *given: mutate(words, *given))
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="*")
    parser.add_argument("--seconds", type=int, default=60, help="of CPU time, for each parser")
    parser.add_argument("--seed", type=int, default=1)
    options, failed = parser.parse_args(), False
    FOUND.mkdir(exist_ok=True)
    with atheris.instrument_imports(include=["sentinel"]):
        from tests.soak.parsers import PARSERS
        from tests.soak.seeds import literals, seeds
    in_memory = "/dev/shm" if os.path.isdir("/dev/shm") else None  # a busy disk would pass for a slow parser
    with tempfile.TemporaryDirectory(prefix="sentinel-soak-", dir=in_memory) as scratch:
        Path(scratch).chmod(0o755)
        inputs = seeds(Path(scratch).resolve())
        for name in options.parsers or PARSERS:
            (folder := Path(scratch, f"of-{name}")).mkdir()
            texts = literals(name)
            if not (pid := os.fork()):
                os.dup2(os.open(folder / "log", os.O_WRONLY | os.O_CREAT), 2)
                os.dup2(2, 1)
                words = [text for text in texts if len(text) < 40]
                fuzz(name, PARSERS[name], [*inputs[name], *texts], words, folder, options)
            os.waitpid(pid, 0)
            log = (folder / "log").read_text(errors="replace")
            done, edges = (folder / "runs").exists(), re.findall(r"cov: (\d+)", log) or ["0"]
            failures = [path.name.removeprefix("failed-") for path in folder.glob("failed-*")]
            result = f"{int((folder / 'runs').read_text()):>9,} runs {edges[-1]:>5} edges" if done else log[-2000:]
            print(f"{name:16}", result, *failures, flush=True)
            failed |= bool(failures) or not done
    sys.exit(failed)


if __name__ == "__main__":
    main()
