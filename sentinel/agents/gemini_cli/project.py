"""Which project a file of Gemini CLI's belongs to. Each folder in `tmp` is one project's alone."""

import re
from itertools import chain, islice

from sentinel.agents.fields import as_object, as_text, try_object
from sentinel.agents.projects import AgentFiles, Project, digest_of
from sentinel.model.text import to_text

_DIGEST = re.compile(r"[0-9a-f]{64}")
_IN_HEADER = re.compile(rb'"projectHash"\s*:\s*"([0-9a-f]{64})"')  # the older form is one indented document
_CONTEXT = re.compile(
    rb"This is the Gemini CLI\..{0,1000}?(?:Workspace Directories:\*\*\\n +- |working in the directory: )(/.+?)\\n"
)
_HEADER_LINES = 12


def of_file(name: str, files: AgentFiles) -> Project:
    if name.count("/") < 2:
        return Project()
    slug = name.split("/")[1]
    chats = [name] if name.startswith(f"tmp/{slug}/chats/") else files.names(f"tmp/{slug}/chats")[:1]
    header = b"".join(line for chat in chats for line in islice(files.records(chat), _HEADER_LINES))
    if (context := _CONTEXT.search(header)) and (stated := as_text(try_object(b'{"a":"%s"}' % context[1]).get("a"))):
        return Project(stated)
    hashed = _IN_HEADER.search(header)
    digest = slug if _DIGEST.fullmatch(slug) else hashed[1].decode() if hashed else None
    folder = _root(f"tmp/{slug}", files)
    if not folder:
        known = as_object(try_object(files.text("projects.json")).get("projects"))
        # A folder that is named by a hash was left behind when Gemini copied it to one with a plain name.
        paths = chain(known, (_root(other, files) for other in files.names("tmp")))
        folder = next((path for path in paths if known.get(path) == slug or digest_of(path) == digest), "")
    return Project(folder or None, digest, awaited=not (folder or digest or header))


def _root(folder: str, files: AgentFiles) -> str:
    return to_text(files.text(f"{folder}/.project_root")).strip()
