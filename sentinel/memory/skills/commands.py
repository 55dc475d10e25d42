"""Splits a shell command into simple commands, and tells whether they may change the project's files."""

import posixpath
import re
import shlex
from dataclasses import dataclass

_MAX_COMMAND = 20_000
_PIECE = re.compile(
    r"""(?P<word>(?:[^\s'"\\;&|<>()#]|\\.|'[^']*+'|"(?:[^"\\]|\\.)*+")(?:[^\s'"\\;&|<>()]|\\.|'[^']*+'|"(?:[^"\\]|\\.)*+")*+)"""
    r"|\#[^\n]*|(?P<joint>&&|\|\||\|&?|[;&\n()])",
    re.DOTALL,
)
_REDIRECTION = re.compile(r"[ \t]*(?:(?P<copy>\d?[<>]&[\d-])|(?P<out>[\d&]?>[>|]?)|(?P<here><<?<?-?))")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_BY_PRODUCT = re.compile(
    r"(^|/)(__pycache__|node_modules|\.git|\.venv|\.\w+_cache|\.tox|\.hypothesis|\.gradle|htmlcov"
    r"|target/(debug|release))"
    r"(/|$)|\.(pyc|o|class|log)$|(^|/)\.coverage$"
)
_REWRITERS = re.compile(
    r"(?:g?sed|perl) (?:\S+ )*?(?:-[a-z]*i|--in-place)"
    r"|(?:patch|dd|truncate|ed)\b|\S+ (?:.* )?(?:--fix|--write)\b"
)
_FORMATTERS = re.compile(
    r"(?:black|rustfmt|autopep8|ruff format|cargo fmt|go fmt)\b(?!.*--(?:check|diff))|(?:gofmt .*-w|prettier .*--write)"
)
_INTEGRATES = re.compile(r"git (?:-C \S+ )?(?:(?:merge|pull|rebase|switch)(?: |$)|checkout [\w/][\w/-]*$)")
_LAUNCHER = re.compile(r"^(?:npx|uv run|python3? -m) ")
_TREE = re.compile(
    r"git (?:-C \S+ )?(?:apply|am|restore|reset .*--hard|revert|cherry-pick|merge|rebase|pull|clean"
    r"|stash(?! list| show)|(?:checkout|switch)(?! -[bcB] \S+$))(?: |$)"
)
_SCRIPTED_WRITE = re.compile(r"""write_text|write_bytes|writeFile|open\([^)\n]{0,200}['"][wa]b?\+?['"]""")


@dataclass(frozen=True)
class Simple:
    words: tuple[str, ...]
    assignments: tuple[str, ...]
    outputs: tuple[str, ...]  # the files that it is redirected to
    joint: str  # what joins it to the next; empty for the last


def split(command: str) -> list[Simple]:
    """A here-document, and whatever follows it, is left out."""
    command = command[:_MAX_COMMAND].replace("\\\n", " ").strip()
    found: list[Simple] = []
    words: list[str] = []
    outputs: list[str] = []
    at, into, document = 0, words, False
    while at < len(command):
        if redirection := _REDIRECTION.match(command, at):
            at, document = redirection.end(), document or redirection["here"] in ("<<", "<<-")
            into = words if redirection["copy"] else outputs if redirection["out"] else []
        elif not (piece := _PIECE.match(command, at)):
            at += 1
        else:
            at = piece.end()
            if piece["word"]:
                into.append("".join(shlex.split(piece["word"])))
                into = words
            elif piece["joint"] and (words or outputs or piece["joint"] not in "\n("):
                found.append(_simple(words, outputs, piece["joint"]))
                into = words = []
                outputs = []
                if document and piece["joint"] == "\n":
                    return found
    if words or outputs:
        found.append(_simple(words, outputs, ""))
    return found


def is_by_product(path: str) -> bool:
    return bool(_BY_PRODUCT.search(path))


def moves_the_tree(command: str) -> bool:
    """Whether it may change files that it does not name."""
    return any(_TREE.match(" ".join(simple.words)) for simple in split(command))


def may_write(command: str, cwd: str, root: str) -> bool:
    """A guess from the command's words, for agents that do not record what a command changed."""
    scripted = _SCRIPTED_WRITE.search(command[:_MAX_COMMAND])
    return bool(scripted) or any(writes(simple, cwd, root) for simple in split(command))


def writes(simple: Simple, cwd: str, root: str) -> bool:
    name, line = posixpath.basename("".join(simple.words[:1])), " ".join(simple.words)[:1000]
    operands = [word for word in simple.words[1:] if not word.startswith("-")]
    written = {"tee": operands, "rm": operands, "mv": operands, "cp": operands[-1:]}.get(name, [])
    paths = (posixpath.normpath(posixpath.join(cwd, each)) for each in (*simple.outputs, *written))
    if any(path.startswith(f"{root}/") and not is_by_product(path) for path in paths):
        return True
    return bool(_TREE.match(line) or _REWRITERS.match(_LAUNCHER.sub("", line)) or _formats(simple))


def only_formats(command: str, cwd: str, root: str) -> bool:
    """A formatter changes no token, so what the session wrote is still known."""
    scripted = _SCRIPTED_WRITE.search(command[:_MAX_COMMAND])
    return not scripted and all(_formats(simple) for simple in split(command) if writes(simple, cwd, root))


def only_integrates(command: str, cwd: str, root: str) -> bool:
    """Such as merging the finished work, which takes nothing of it back."""
    changing = [simple for simple in split(command) if writes(simple, cwd, root)]
    return bool(changing) and all(_INTEGRATES.match(" ".join(simple.words)) for simple in changing)


def rewritten(command: str) -> list[str]:
    """The files that it plainly edits in place or redirects to."""
    simples = split(command)
    in_place = (each for each in simples if each.words[:1] in (("sed",), ("perl",)) and writes(each, "/", "/"))
    return [*(each.words[-1] for each in in_place), *(path for each in simples for path in each.outputs)]


def _formats(simple: Simple) -> bool:
    return bool(_FORMATTERS.match(_LAUNCHER.sub("", " ".join(simple.words)[:1000])))


def _simple(words: list[str], outputs: list[str], joint: str) -> Simple:
    count = next((n for n, word in enumerate(words) if not _ASSIGNMENT.match(word)), len(words))
    return Simple(tuple(words[count:]), tuple(words[:count]), tuple(outputs), joint)
