"""Splits a shell command into simple commands, and tells whether they may change the project's files."""

import posixpath
import re
import shlex
from dataclasses import dataclass, replace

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
    r"(?:(?:find|xargs|sh|bash) (?:.* )?)?(?:g?sed|perl) (?:\S+ )*?(?:-[a-z]*i|--in-place)"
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
_QUOTED_PATH = re.compile(r"""['"]([\w./-]{1,200}\.\w{1,5})['"]""")
_PATCHED_PATH = re.compile(r"^\+\+\+ (?:b/)?(\S+)", re.MULTILINE)
_RUNS_NO_SCRIPT = frozenset({"git", "gh", "grep", "rg"})


@dataclass(frozen=True)
class Simple:
    words: tuple[str, ...]
    assignments: tuple[str, ...]
    outputs: tuple[str, ...]  # the files that it is redirected to
    joint: str  # what joins it to the next; empty for the last
    document: str = ""  # the here-document that it is given

    @property
    def name(self) -> str:
        return posixpath.basename("".join(self.words[:1]))

    @property
    def operands(self) -> list[str]:
        return [word for word in self.words[1:] if not word.startswith("-")]

    @property
    def text(self) -> str:
        return " ".join([*self.words, self.document])


def split(command: str) -> list[Simple]:
    command = command[:_MAX_COMMAND].replace("\\\n", " ").strip()
    found: list[Simple] = []
    words: list[str] = []
    outputs: list[str] = []
    awaited: list[tuple[int, list[str]]] = []  # for each here-document: its command, and the word that ends it
    at, into = 0, words
    while at < len(command):
        if redirection := _REDIRECTION.match(command, at):
            at = redirection.end()
            into = words if redirection["copy"] else outputs if redirection["out"] else []
            if redirection["here"] in ("<<", "<<-"):
                awaited.append((len(found), into))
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
            while awaited and piece["joint"] == "\n":
                owner, marker = awaited.pop(0)
                end = re.compile(rf"^\t*{re.escape(''.join(marker))}$", re.MULTILINE).search(command, at)
                document, at = (command[at : end.start()], end.end()) if end else (command[at:], len(command))
                found[owner : owner + 1] = [replace(each, document=document) for each in found[owner : owner + 1]]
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
    return any(writes(simple, cwd, root) for simple in split(command))


def writes(simple: Simple, cwd: str, root: str) -> bool:
    line, operands = " ".join(simple.words)[:1000], simple.operands
    written = {"tee": operands, "rm": operands, "mv": operands, "cp": operands[-1:]}.get(simple.name, [])
    paths = (posixpath.normpath(posixpath.join(cwd, each)) for each in (*simple.outputs, *written))
    if _is_scripted(simple) or any(path.startswith(f"{root}/") and not is_by_product(path) for path in paths):
        return True
    return bool(_TREE.match(line) or _REWRITERS.match(_LAUNCHER.sub("", line)) or _formats(simple))


def only_formats(command: str, cwd: str, root: str) -> bool:
    """A formatter changes no token, so what the session wrote is still known."""
    return all(_formats(simple) for simple in split(command) if writes(simple, cwd, root))


def only_integrates(command: str, cwd: str, root: str) -> bool:
    """Such as merging the finished work, which takes nothing of it back."""
    changing = [simple for simple in split(command) if writes(simple, cwd, root)]
    return bool(changing) and all(_INTEGRATES.match(" ".join(simple.words)) for simple in changing)


def filled(command: str) -> list[str]:
    """The files that it sends output to, which need not have been there."""
    return [path for each in split(command) for path in (*each.outputs, *(each.operands if each.name == "tee" else ()))]


def rewritten(command: str) -> list[str]:
    """The files that it plainly edits in place, patches or replaces, and those that a script which writes names."""
    found = filled(command)
    for each in split(command):
        if _is_scripted(each):
            found += _QUOTED_PATH.findall(each.text)
        elif each.name in ("sed", "gsed", "perl") and writes(each, "/", "/"):
            found.append(each.words[-1])
        elif each.name == "patch" or each.words[:2] == ("git", "apply"):
            found += _PATCHED_PATH.findall(each.document)
    return found


def _is_scripted(simple: Simple) -> bool:
    return simple.name not in _RUNS_NO_SCRIPT and bool(_SCRIPTED_WRITE.search(simple.text))


def _formats(simple: Simple) -> bool:
    return bool(_FORMATTERS.match(_LAUNCHER.sub("", " ".join(simple.words)[:1000])))


def _simple(words: list[str], outputs: list[str], joint: str) -> Simple:
    count = next((n for n, word in enumerate(words) if not _ASSIGNMENT.match(word)), len(words))
    return Simple(tuple(words[count:]), tuple(words[:count]), tuple(outputs), joint)
