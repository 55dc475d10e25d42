"""What `secrets` lists."""

import msgspec


class SecretView(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    kind: str
    masked: str
    sessions: tuple[str, ...]
    paths: tuple[str, ...]
    first: str
    last: str
    shown_to_model: bool
    erase: str  # the command
    value: str | None = None  # only for `erase`, which asks for one by its id
