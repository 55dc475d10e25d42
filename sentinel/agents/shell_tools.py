"""The command of a call to a shell tool. Agents copy each other's tool names, and MCP servers copy theirs."""

from collections.abc import Container

from sentinel.agents.fields import as_object, as_text, try_object

OTHER_SHELL = "it runs in a shell whose processes Sentinel cannot match"
INPUT = "it is input to a program that was already running, so the host has no shell to show for it"
SCRIPTED = "a script spells it out, and the transcript does not say whether it ran"

# In lower case, and without underscores.
_SHELLS = frozenset(
    "bash asyncbash shell localshell powershell asyncpowershell pwsh terminal monitor runshellcommand runcommand"
    " runterminalcmd runterminalcommand runterminalcommandv2 runinterminal executecommand execcommand".split()
)
_INPUTS = frozenset({"writestdin", "writeshellstdin", "writebash", "writepowershell"})


def shell_command(tool: str, arguments: object, own: Container[str]) -> tuple[str | None, str | None]:
    """`Call.command` and `Call.unmatchable`. `own` are the tools that start the agent's usual shell."""
    name = tool.rpartition("__")[2].lower().replace("_", "")
    if tool not in own and name not in _SHELLS and name not in _INPUTS:
        return None, None
    given = as_object(arguments) or try_object(as_text(arguments))
    if name in _INPUTS:
        # With no text, the call only waits for more output.
        text = as_text(given.get("chars", given.get("input")))
        return (text, INPUT) if text and text.strip() else (None, None)
    command = as_text(given.get("command", given.get("cmd")))
    return command, None if command is None or tool in own else OTHER_SHELL
