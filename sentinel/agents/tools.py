"""What a call to a shell or file tool runs or changes. Agents copy each other's tool names, and so do MCP servers."""

import re
from collections.abc import Container

from sentinel.agents.fields import as_object, as_text, try_object

PATCH_COMMAND = "apply_patch"  # a file tool that a model may also call as a shell command
# The tools that certainly run no program.
INERT_TOOL = re.compile(
    r"read(_file|_many_files)?|write(_file)?|(multi)?edit|replace|apply_patch|glob|grep(_search)?|ls|list_directory"
    r"|todowrite|write_todos|update_plan|toolsearch",
    re.IGNORECASE,
)
# In lower case, and without underscores.
_TOOLS = frozenset(
    "write edit multiedit create delete replace strreplace searchreplace insert notebookedit editnotebook"
    " multistrreplace writefile editfile createfile deletefile movefile".split()
)
_EDITORS = frozenset({"strreplaceeditor", "strreplacebasededittool"})  # which also view files
_PATCHERS = frozenset({"applypatch", "patch"})
_PATH_KEYS = tuple(
    "file_path filePath path absolute_path target_file notebook_path target_notebook source destination".split()
)
PATCH_KEYS = ("input", "patch", "patchText", "patch_content")
# A patch inside a script has its line ends escaped.
_PATCHED = re.compile(r"\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\n\\]{1,4096})")
OTHER_SHELL = "it runs in a shell whose processes Sentinel cannot match"
INPUT = "it is input to a program that was already running, so the host has no shell to show for it"
SCRIPTED = "a script spells it out, and the transcript does not say whether it ran"

# In lower case, and without underscores.
_SHELLS = frozenset(
    "bash asyncbash shell localshell powershell asyncpowershell pwsh terminal monitor runshellcommand runcommand"
    " runterminalcmd runterminalcommand runterminalcommandv2 runinterminal executecommand execcommand".split()
)
_INPUTS = frozenset({"writestdin", "writeshellstdin", "writebash", "writepowershell"})


def changed_paths(tool: str, arguments: object) -> tuple[str, ...]:
    """Returns the paths that a file tool changes, perhaps relative to its folder. `arguments` is an object, or text."""
    server, _, name = tool.rpartition("__")
    name = name.lower().replace("_", "")
    if server and not name.endswith("file"):
        return ()  # an MCP server's `create` or `edit` is seldom about a file
    if name in _PATCHERS:
        given = as_object(arguments) or try_object(as_text(arguments))
        texts = [given.get(key) for key in PATCH_KEYS] if given else [arguments]
        return patched_paths("\n".join(filter(None, map(as_text, texts))))
    if name in _TOOLS or name in _EDITORS:
        given = as_object(arguments) or try_object(as_text(arguments))
        if name in _TOOLS or given.get("command") != "view":
            return tuple(dict.fromkeys(path for key in _PATH_KEYS if (path := as_text(given.get(key)))))
    return ()


def patched_paths(text: str) -> tuple[str, ...]:
    """The files of each `apply_patch` envelope in the text."""
    return tuple(dict.fromkeys(path.strip() for path in _PATCHED.findall(text)))


def shell_command(tool: str, arguments: object, own: Container[str]) -> tuple[str | None, str | None]:
    """Returns `Call.command` and `Call.unmatchable`. `own` are the tools that start the agent's usual shell."""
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
