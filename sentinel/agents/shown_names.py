"""One program may keep a session in several places, each sealed under its own name. People are shown one name."""

_RETELLER = "cursor"  # its transcripts are a short form of what its databases hold
_SHOWN = dict.fromkeys(("cursor-editor", "cursor-cli"), _RETELLER)
_STORES = ", ".join(f"'{name}'" for name in _SHOWN)
_ASKED = "{1}.session || '/' || coalesce({0}.command, {0}.paths, '')"


def not_retold(sessions: str) -> str:
    """Returns SQL that leaves out call `c` of file `f` if it is in a Cursor transcript and in a Cursor database too.

    `sessions` is a condition on the column `session`, so that listing one session does not read the calls of all.
    """
    return (
        f"NOT (f.agent = '{_RETELLER}' AND coalesce({_ASKED.format('c', 'f')} IN (SELECT {_ASKED.format('d', 'g')}"
        f" FROM files g CROSS JOIN calls d ON d.file = g.id WHERE +g.agent IN ({_STORES}) AND {sessions}), 0))"
    )


def shown_name(agent: str) -> str:
    return _SHOWN.get(agent, agent)


def shown_name_in_sql(column: str) -> str:
    return f"iif({column} IN ({_STORES}), '{_RETELLER}', {column})"
