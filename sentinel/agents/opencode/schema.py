"""What OpenCode's tables and columns are, as 1.19.5 and 2.2.5 create them, and which session a row belongs to."""

import re
from collections.abc import Collection, Hashable, Sequence

from sentinel.model.rows import Link, Row, RowSorter
from sentinel.model.text import to_text

HEADER = ("id", "parent_id", "directory", "version", "time_created", "revert")
SEALED = (*HEADER, "message_id", "seq", "type", "data")
SESSIONS = ("session", "session_v2")
# The columns that a table must have to be read.
READ = {
    **dict.fromkeys(SESSIONS, ("id",)),
    "message": ("id", "session_id", "time_created", "data"),
    "part": ("id", "message_id", "session_id", "data"),
    "session_message": ("id", "session_id", "seq", "data"),
}
# Titles, costs and the like, which OpenCode restates all the time.
_RESTATED = """
    project_id workspace_id fork_session_id fork_boundary slug path title share_url summary_additions summary_deletions
    summary_files summary_diffs metadata cost tokens_input tokens_output tokens_reasoning tokens_cache_read
    tokens_cache_write permission agent model time_compacting time_archived time_suspended resume_attempts time_idle
    time_viewed idle_outcome time_busy
""".split()
_KNOWN_COLUMNS = {
    **dict.fromkeys(SESSIONS, (*HEADER, *_RESTATED)),
    "message": READ["message"],
    "part": (*READ["part"], "time_created"),
    "session_message": (*READ["session_message"], "type", "time_created"),
}
# These tables hold settings, system prompts, and events and to-do lists that repeat what the messages hold.
_LEFT_OUT = """
    __drizzle_migrations data_migration event event_sequence instruction_blob instruction_state kv migration permission
    project project_directory session_context_epoch session_share todo workspace worktree
""".split()
# A session's queued prompts, background jobs, schedules and instructions. They may never reach a message.
STATE = ("instruction_entry", "job", "schedule", "session_inbox", "session_input", "session_pending")
# A message names an attachment by its hash. `blob` has its bytes, and `blob_ref` the sessions that use it.
_ATTACHMENTS = {"blob": ("hash", "data"), "blob_ref": ("hash", "session_id")}
_SEARCH_INDEX = re.compile(r"(fts\d?|search)_(data|idx|docsize|config|segments|segdir|stat)$")
_SECRET_WORDS = (
    r"secret|passw(or)?d|passphrase|credential|(?<![a-z])creds?(?![a-z])|auth(?!or(?!iz))|cookie|bearer|jwt"
    r"|(api|access|private|signing|encryption|license|ssh)[_-]?keys?|token(?!s|iz|_?(count|usage|limit))"
    r"|(access|refresh|api)[_-]?tokens"
)
SECRET = re.compile(_SECRET_WORDS + r"|^(access|refresh)$", re.IGNORECASE)
_SECRET_TABLE = re.compile(_SECRET_WORDS + r"|account|login|vault|keychain|keyring|(^|_)(keys?|tokens)$")
_SESSION_ID = re.compile(rb"\bses_[0-9A-Za-z]{20,40}\b")
FOLDERS = ("directory", "cwd", "worktree")
NO_SESSION = "/"  # begins the name of a group that is no session's


def is_read(table: str, columns: Collection[str]) -> bool:
    return table in READ and all(column in columns for column in READ[table])


def has_attachments(table: str, columns: Collection[str]) -> bool:
    return table in _ATTACHMENTS and all(column in columns for column in _ATTACHMENTS[table])


def is_left_out(table: str) -> bool:
    return table in _LEFT_OUT or bool(_SECRET_TABLE.search(table) or _SEARCH_INDEX.search(table))


def unknown_columns(table: str, columns: Sequence[str]) -> list[str]:
    """Returns the columns that Sentinel does not know, except those that hold credentials."""
    known = _KNOWN_COLUMNS[table] if is_read(table, columns) else ()
    return [column for column in columns if column not in (*known, "time_updated") and not SECRET.search(column)]


def sorter(table: str, columns: Sequence[str]) -> RowSorter | None:
    if is_left_out(table):
        return None
    if has_attachments(table, columns):
        return _sort_attachment
    unknown = unknown_columns(table, columns)
    sealed = [column for column in SEALED if column in columns and is_read(table, columns)]

    def sort(row: Row) -> tuple[str, Hashable]:
        # Counters and clocks move all the time. They are sealed when something else in their group changes.
        others = [row[column] for column in unknown if isinstance(row[column], bytes | memoryview)]
        return group_of(table, row), (*map(row.__getitem__, sealed), *others)

    return sort


def _sort_attachment(row: Row) -> tuple[str, Hashable]:
    """Gives each attachment its own group, so that it is not read again whenever its session changes."""
    group = f"{NO_SESSION}blob\0{row['hash']!r}"
    return group, Link(group_of("blob_ref", row), "session_v2") if "session_id" in row else row["data"]


def group_of(table: str, row: Row) -> str:
    """Returns a row's group: the session that it names, or else its table and the folder that it names."""
    if (named := row.get("id" if table in SESSIONS else "session_id")) is not None:
        return (to_text(bytes(named)) if isinstance(named, bytes | memoryview) else str(named)).lstrip(NO_SESSION)
    for column, value in row.items():
        if isinstance(value, bytes) and not SECRET.search(column):
            if value.startswith(b"ses_") and len(value) < 64 and b" " not in value:
                return to_text(value)
            if found := _SESSION_ID.search(value):
                return found[0].decode()
    folder = next((value for column in FOLDERS if isinstance(value := row.get(column), bytes)), b"")
    return f"{NO_SESSION}{table}\0{to_text(folder)}"
