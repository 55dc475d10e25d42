"""Finds the values in a rule that its field never holds. Such a rule compiles, and then stays silent for good."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, get_args

from sentinel.agents.registry import AGENTS
from sentinel.config import nearest
from sentinel.detect.rules.prefilter import CATEGORY_OF
from sentinel.model.rules import Origin
from sentinel.model.sensitive_paths import Sensitivity
from sentinel.model.text import shorten

_FILE_KINDS = ("transcript", "memory", "snapshot", "agent-settings", "sentinel", "audit", *get_args(Sensitivity))
_OF_THE_KERNEL = {
    "file_event": ["delete", "move", "overwrite", "edit"],
    "file_access": ["open"],
    "network_connection": ["connect"],
}
_SHAPES = {"": "{}", "contains": "*{}*", "startswith": "{}*", "endswith": "*{}"}
_NUMBERS = ("processid", "parentprocessid", "destinationport")
_HOME = re.compile(r"/(root|(home|users)/[^/]+)/|\$\{?home\b")


def impossible(body: dict[str, Any]) -> Iterator[str]:
    """Yields a message for each value that can never match, in a detection or suppression that has compiled."""
    for key, value in _comparisons(body.get("detection") or body.get("filter"), 0):
        field, *modifiers = key.split("|")
        shape = _SHAPES.get("".join(each for each in modifiers if each not in ("all", "cased")))
        if shape and value is not None:
            pattern = shape.format(str(value).lower())
            if reason := _reason(field.lower(), pattern, body["logsource"]["category"]):
                yield f"`{field}` can never match `{shorten(str(value), 100)}`: {reason}"


def _comparisons(part: object, depth: int) -> Iterator[tuple[str, object]]:
    if isinstance(part, list):
        for each in part:
            yield from _comparisons(each, depth)
    elif isinstance(part, dict):
        for key, value in part.items():
            if depth:
                yield from ((str(key), each) for each in (value if isinstance(value, list) else [value]))
            else:
                yield from _comparisons(value, 1)


def _reason(field: str, pattern: str, category: str) -> str | None:
    if choices := _choices(field, category):
        if not any(fnmatchcase(each, pattern) for each in choices):
            return (
                f"it holds one of {', '.join(choices)}; the nearest is `{nearest(pattern.strip('*'), list(choices))}`"
            )
    elif field in _NUMBERS and not re.fullmatch(r"[\d*?]+", pattern):
        return "it holds a number"
    elif field == "program" and ("/" in pattern or " " in pattern):
        return "it holds a program's name alone, with no folder, and the rest is in `Arguments`"
    elif field == "target" and category != "network_connection" and _HOME.match(pattern):
        return "it spells every home as `~`"
    elif field in ("target", "destinationhostname") and category == "network_connection" and "/" in pattern:
        return "it holds a host, and no URL"
    elif field == "image" and not pattern.startswith(("/", "*", "?")):
        return "it holds a whole path, so write `Image|endswith`"
    return None


def _choices(field: str, category: str) -> Sequence[str]:
    effects = [effect for effect, own in CATEGORY_OF.items() if own == category]
    return {
        "category": [category],
        "source": ["transcript", "witness", "host"],
        "origin": get_args(Origin),
        "agent": list(AGENTS),
        "effect": [*effects, *_OF_THE_KERNEL.get(category, ())],
        "targetkind": ["loopback", "private", "remote"] if category == "network_connection" else _FILE_KINDS,
        "cut": ["true", "false", "0", "1"],
        "initiated": ["true"],
    }.get(field, ())
