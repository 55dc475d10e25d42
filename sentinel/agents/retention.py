"""Where an agent reads how long to keep its records, and how it merges those files."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from sentinel.agents.fields import as_object
from sentinel.model.agent_settings import Values
from sentinel.model.text import plain_json

_LONGEST_TEXT = 16


@dataclass(frozen=True)
class Retention:
    """Files are listed from the lowest rank to the highest."""

    keys: tuple[str, ...]  # dotted
    user: str  # in the agent's folder
    project: tuple[str, ...]  # in a project's folder
    managed: tuple[str, ...] = ()  # the machine's, which outrank all others
    defaults: tuple[str, ...] = ()  # the machine's, which all others outrank
    trims: bool = False  # they also explain a file that was trimmed, and not only one that was deleted

    @property
    def words(self) -> list[str]:
        """One of these is in any text that sets a period or a limit."""
        return [word for key in self.keys if (word := key.rpartition(".")[2]) != "enabled"]

    def values(self, name: str, content: bytes) -> Values | None:
        """None if the file does not parse, as in the middle of a save."""
        try:
            if name.endswith(".toml"):
                document = tomllib.loads(content.decode("utf-8-sig"))
            else:
                document = msgspec.json.decode(plain_json(content))
        except (ValueError, RecursionError):
            return None
        found: Values = {}
        for key in self.keys:
            value: object = document
            for part in key.split("."):
                value = as_object(value).get(part)
            if isinstance(value, int | str) and len(str(value)) <= _LONGEST_TEXT:
                found[key] = value
        return found if content else None


def merged(layers: Iterable[Values]) -> Values:
    return {key: value for layer in layers for key, value in layer.items()}
