"""When the index parses which bytes. That is sealed, so that every index of one ledger parses in the same order."""

import msgspec


class Deferring(msgspec.Struct, frozen=True, tag="deferring"):
    """While it is on, what files gain joins the backlog, and is parsed only when an order says so."""

    on: bool


class Turn(msgspec.Struct, frozen=True, array_like=True):
    file: int  # the number of its first entry
    through: int  # the last of its entries to be parsed


class Order(msgspec.Struct, frozen=True, tag="order"):
    """These parts of the backlog are parsed now."""

    turns: tuple[Turn, ...]
    most: int  # of a file that can only be read from its start, a turn parses this many more bytes of records


decode_parsing_record = msgspec.json.Decoder(Deferring | Order).decode
