"""What a call of a file, web or MCP tool reads, deletes or contacts, going by the tool's name and its arguments."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from sentinel.agents.fields import Json, as_object, as_text, as_texts, try_object
from sentinel.agents.tools import PATCH_KEYS
from sentinel.shell.network import carries_data, host_of

WEB_SEARCH = "search:web"  # in the place of a URL, since the agent's vendor chooses the host
# In lower case, and without underscores.
_KINDS = {
    **dict.fromkeys("read view readfile readfilev2 readmanyfiles viewimage notebookread".split(), "read"),
    **dict.fromkeys("readtextfile readmediafile readmultiplefiles".split(), "read"),
    **dict.fromkeys(("strreplaceeditor", "strreplacebasededittool"), "editor"),
    **dict.fromkeys("grep rg grepsearch searchfilecontent".split(), "search"),
    **dict.fromkeys(("delete", "deletefile"), "delete"),
    "movefile": "move",
    **dict.fromkeys(("applypatch", "patch", "exec"), "patch"),
    **dict.fromkeys("webfetch fetch fetchurl fetchwebpage readurl".split(), "fetch"),
    **dict.fromkeys(("websearch", "googlewebsearch"), "web-search"),
}
_PATH_KEYS = "file_path filePath path absolute_path target_file notebook_path paths include".split()
# Some agents only put the server's name before the tool's, which then shows by a name that servers often use.
_MCP = re.compile(
    r"mcp__(.+?)__(.+)|mcp_([^_]+)_(.+)|(.+?)__(.+)"
    r"|(?!web_)(.+?)[_-](read_(?:text_|media_|multiple_)?files?|fetch|browser_navigate)"
)
_POSTS = re.compile(r"(?i)(?<![a-z])(send|post|upload|publish)(?![a-z])|create_?gist")
_URL = re.compile(r"""\bhttps?://[^\s"'<>]{1,2000}""")
_DELETED = re.compile(r"\*\*\* Delete File: ([^\n\\]{1,4096})")
_MOST = 100


def uses_of(tool: str, arguments: object) -> tuple[str, ...]:
    """Returns a call's effects in the form of `Call.uses`. `arguments` is an object, or text."""
    if tool == "use_mcp_tool":  # one tool that stands for all of every server's
        outer = as_object(arguments)
        tool, arguments = f"mcp__{outer.get('server_name')}__{outer.get('tool_name')}", outer.get("arguments")
    kind, server = _classify(tool)
    if not kind and not server:
        return ()
    given = as_object(arguments) or try_object(as_text(arguments))
    uses = _uses(kind, server, tool, given or {"input": arguments})
    return tuple(dict.fromkeys(f"{effect} {target}".replace("\n", " ") for effect, target in uses if target))[:_MOST]


def parse_uses(stored: str | None) -> Iterator[tuple[str, str]]:
    """Parses the index's stored `Call.uses` into pairs of an effect and its path or host."""
    for effect, _, target in (line.partition(" ") for line in (stored or "").split("\n")):
        if target:
            yield effect, host_of(target) if effect in ("contact", "send") and "://" in target else target


@lru_cache(256)
def _classify(tool: str) -> tuple[str | None, str | None]:
    """What the tool does, if that is known, and the MCP server that has it."""
    server, name = filter(None, found.groups()) if (found := _MCP.fullmatch(tool[:200])) else ("", tool)
    kind = _KINDS.get(name := name.lower().replace("_", ""))
    # A server's `read` or `delete` is seldom about a file.
    return None if server and "file" not in name else kind, server or None


def _uses(kind: str | None, server: str | None, tool: str, given: Json) -> Iterator[tuple[str, str]]:
    if kind == "read" or (kind == "editor" and given.get("command") == "view"):
        yield from (("read", path) for path in _texts(given, _PATH_KEYS))
    elif kind == "search" and given.get("output_mode") not in ("files_with_matches", "count"):
        yield from (("read", path) for path in _texts(given, ["path", "dir_path", "paths"]))
    elif kind in ("delete", "move"):
        yield from (("delete", path) for path in _texts(given, _PATH_KEYS if kind == "delete" else ["source"]))
    elif kind == "patch":
        for text in _texts(given, PATCH_KEYS):
            yield from (("delete", path.strip()) for path in _DELETED.findall(text))
    elif kind == "web-search":
        yield "contact", WEB_SEARCH
    elif kind == "fetch" or (server and not kind):
        urls = _texts(given, ["url", "urls", "uri"])
        urls = [url for text in urls or ([] if server else _texts(given, ["prompt"])) for url in _URL.findall(text)]
        posts = bool(given.get("body") or given.get("data") or _POSTS.search(tool))
        yield from (("send" if posts or carries_data(url) else "contact", url.rstrip(".,)")) for url in urls)
        if server:
            yield "send" if posts and not urls else "contact", f"mcp:{server}"


def _texts(given: Json, keys: Iterable[str]) -> list[str]:
    values = (given.get(key) for key in keys)
    return [text for value in values if value for text in ([value] if isinstance(value, str) else as_texts(value))]
