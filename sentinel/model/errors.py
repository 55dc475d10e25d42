"""The two families of errors. Each message is one line that a user can act on."""


class SentinelError(Exception):
    """Sentinel could not do what was asked. This says nothing about the evidence."""


class Tampered(SentinelError):
    """The store contradicts itself or a checkpoint: it was altered or is damaged."""


class Undecided(SentinelError):
    """A request was broken off at a point where it can neither be confirmed nor taken back."""

    def __init__(self, why: str) -> None:
        super().__init__(f"{why} The request may still take effect. Look whether it has before you repeat it.")


def describe(error: Exception) -> str:
    """One line for any error, which says so if it is a fault of Sentinel's own."""
    if isinstance(error, SentinelError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")):
        return f"Cannot write the store's index: {error}."
    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return f"The store's index is damaged: {error}. Delete index.db in the store, and it is rebuilt."
    trace, where = error.__traceback__, ""
    while trace:
        if (module := trace.tb_frame.f_globals.get("__name__", "")).startswith("sentinel."):
            where = f" in {module}, line {trace.tb_lineno}"
        trace = trace.tb_next
    return f"Sentinel failed{where}: {type(error).__name__}: {error}."
