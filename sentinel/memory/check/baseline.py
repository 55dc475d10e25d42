"""Old problems that their owner has accepted, so that only new ones count."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from sentinel.memory.check.files import Files
from sentinel.memory.check.problems import Problem
from sentinel.memory.entries import decode
from sentinel.model.errors import SentinelError
from sentinel.model.text import text_of


class _Baseline(msgspec.Struct):
    accepted: dict[str, int]  # how much of each, by `Problem.key`


def encode(problems: Iterable[Problem]) -> bytes:
    sizes: Counter[str] = Counter()
    for problem in problems:
        sizes[problem.key] += problem.size
    return msgspec.json.format(msgspec.json.encode(_Baseline(dict(sizes)), order="sorted")) + b"\n"


def load(files: Files, path: str) -> Counter[str]:
    try:
        return Counter(msgspec.json.decode(decode(files.read(path)), type=_Baseline).accepted)
    except FileNotFoundError:
        return Counter()
    except OSError as error:
        raise SentinelError(f"Cannot read {text_of(path)}: {error.strerror}.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise SentinelError(f"{text_of(path)} is not a baseline ({error}). Write it again with --accept.") from None


def sift(problems: Iterable[Problem], allowance: Counter[str]) -> tuple[list[Problem], list[Problem]]:
    """The new and the accepted. One that has grown, or occurs once more, is new."""
    new, accepted = [], []
    for problem in problems:
        if allowance[problem.key] >= problem.size:
            allowance[problem.key] -= problem.size
            accepted.append(problem)
        else:
            new.append(problem)
    return new, accepted
