"""Reads rule files into Sigma documents, and keeps a fault in one from reaching the others."""

import posixpath
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import yaml

from sentinel.config import nearest
from sentinel.detect.rules.events import FIELDS
from sentinel.detect.rules.sql_runner import regex
from sentinel.model.rules import Problem, RuleFile
from sentinel.model.text import shorten

_BUDGET_SECONDS = 5


class _OutOfTime(BaseException):
    """Ends the reading of a slow rule. It is a `BaseException`, so that no library's `except Exception` hides it."""


@dataclass(frozen=True, eq=False)
class Document:
    file: str
    name: str
    body: dict[str, Any]
    examples: Any

    @property
    def is_filter(self) -> bool:
        return "filter" in self.body and "correlation" not in self.body


@contextmanager
def guarded(problems: list[Problem], file: str, rule: str | None) -> Iterator[None]:
    """Records a failure or a timeout as a problem, since a small rule can take hours to read. Main thread only."""

    def stop(*_: object) -> None:
        raise _OutOfTime

    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, _BUDGET_SECONDS)
    try:
        yield
    except _OutOfTime:
        problems.append(Problem(file, rule, f"reading it took more than {_BUDGET_SECONDS} s"))
    except yaml.MarkedYAMLError as error:
        where = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problems.append(Problem(file, rule, shorten(f"bad YAML{where}: {error.problem}", 400)))
    except Exception as error:  # pySigma answers a wrong shape with whatever error that happens to cause
        problems.append(Problem(file, rule, shorten(" ".join(str(error).split()) or type(error).__name__, 400)))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def read(files: Iterable[RuleFile], problems: list[Problem]) -> Iterator[Document]:
    for file in files:
        bodies = []
        with guarded(problems, file.path, None):
            if file.problem:
                raise ValueError(file.problem)
            bodies = [body for body in yaml.load_all(file.text, _Loader) if body is not None]
        stem, documents = posixpath.splitext(posixpath.basename(file.path))[0], []
        for number, body in enumerate(bodies, 1):
            named = body.get("name") if isinstance(body, dict) else None
            name = shorten(named if isinstance(named, str) else f"{stem}-{number}" if len(bodies) > 1 else stem, 200)
            with guarded(problems, file.path, name):
                documents.append(_document(file.path, name, body))
        yield from documents


def _document(file: str, name: str, body: object) -> Document:
    if not isinstance(body, dict) or not {"detection", "correlation", "filter"} & set(body):
        raise ValueError("it has no `detection`, `correlation` or `filter`")
    if "action" in body:
        raise ValueError("`action` is not supported; write each rule out in full")
    body = {**body, "name": name}
    if "correlation" not in body:
        source = body.get("logsource")
        category = source.get("category") if isinstance(source, dict) else None
        if not isinstance(category, str) or category not in FIELDS:
            hint = f"; the nearest is `{nearest(category, list(FIELDS))}`" if isinstance(category, str) else ""
            raise ValueError(f"`logsource.category` must be one of {', '.join(FIELDS)}{hint}")
        _check_patterns(body.get("filter") or body.get("detection"), 0)
        body["logsource"] = {"category": category}  # a `product` would keep a suppression from applying
    return Document(file, name, body, body.pop("examples", None))


def _check_patterns(part: object, depth: int) -> None:
    """Checks a rule's regular expressions first, since pySigma's own check lets RE2 write to standard error."""
    pairs = part.items() if isinstance(part, dict) else [("", each) for each in part] if isinstance(part, list) else ()
    for key, value in pairs if depth < 3 else ():
        if "re" in str(key).split("|")[1:]:
            for pattern in value if isinstance(value, list) else [value]:
                if isinstance(pattern, str):
                    regex(pattern)
        else:
            _check_patterns(value, depth + 1)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuses duplicate keys. PyYAML would keep the last, and silently drop half of a selection."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)
