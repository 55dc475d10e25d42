"""Tells whether a shell command may change the project's files."""

import re
from collections.abc import Iterator

from sentinel import shell
from sentinel.shell.wrappers import GIT_OPTIONS

_BY_PRODUCT = re.compile(
    r"(^|/)(__pycache__|node_modules|\.git|\.venv|\.\w+_cache|\.tox|\.hypothesis|\.gradle|htmlcov"
    r"|target/(debug|release))"
    r"(/|$)|\.(pyc|o|class|log)$|(^|/)\.coverage$"
)
# The patterns below match a program and its arguments, as `_line` gives them.
_MODULE = re.compile(r"^python[\d.]* -m ")
_DRY_RUN = re.compile(
    r"patch .*--dry-run|git (?:apply (?!.*--apply).*--(?:check|stat)\b|clean .*(?:(?<= )-[a-z]*n|--dry-run)"
    r"|restore (?!.*(?:--worktree|-W)).*--staged|rm .*--cached)"
)
_FIXERS = re.compile(
    r"patch\b|git (?:rm|mv) |isort\b(?!.*--(?:check|diff))"
    r"|(?!grep |rg |echo |printf |git )\S+ (?:.* )?--(?:fix|write)\b"
)
_FORMATTERS = re.compile(
    r"(?:black|rustfmt|autopep8|ruff format|cargo fmt|go fmt)\b(?!.*--(?:check|diff))|(?:gofmt .*-w|prettier .*--write)"
)
_INTEGRATES = re.compile(r"git (?:(?:merge|pull|rebase|switch)(?: |$)|checkout [\w/][\w/-]*$)")
_TREE = re.compile(
    r"git (?:apply|am|restore|reset .*--hard|revert|cherry-pick|merge|rebase|pull|clean"
    r"|stash(?! list| show)|(?:checkout|switch)(?! -[bcB] \S+$))(?: |$)"
)
_UNPACKS = re.compile(r"(?:tar (?:-?[a-zA-Z]*x|.*--extract)|unzip (?!-[lptvZ]))(?!.* (?:-[Cd] |--directory=)/tmp\b)")
_PATCHED_PATH = re.compile(r"^\+\+\+ (?:b/)?(\S+)", re.MULTILINE)


def is_by_product(path: str) -> bool:
    return bool(_BY_PRODUCT.search(path))


def moves_the_tree(command: str) -> bool:
    """Whether a command, such as `git checkout`, may change files that it does not name."""
    return any(_TREE.match(_line(action)) for action in shell.read(command))


def may_write(command: str, cwd: str, root: str) -> bool:
    """Guesses whether a command changes the project, for agents that do not record what a command changed."""
    return any(_changes(command, cwd, root))


def only_formats(command: str, cwd: str, root: str) -> bool:
    """Whether a command's only changes are a formatter's, which leave the session's own tokens as they were."""
    return all(_FORMATTERS.match(_line(action)) for action in _changes(command, cwd, root))


def only_integrates(command: str, cwd: str, root: str) -> bool:
    """Whether a command's only changes are a merge, pull, rebase or switch of branch."""
    changes = list(_changes(command, cwd, root))
    return bool(changes) and all(_INTEGRATES.match(_line(action)) for action in changes)


def filled(command: str) -> list[str]:
    """Returns the files to which a command redirects its output. They need not have existed."""
    writes = (each for each in shell.read(command) if each.effect in shell.WRITES and each.program in (None, "tee"))
    return [each.target for each in writes if each.target]


def rewritten(command: str) -> list[str]:
    """Returns the files that a command edits, patches or replaces, and those named in inline code that writes."""
    found = filled(command)
    for action in shell.read(command):
        if _is_scripted(action):
            found += shell.named_paths(action.value or "")
        elif action.effect == "edit" and action.target:
            found.append(action.target)
    for each in shell.commands(command):
        argv = shell.launched(each.argv).argv
        if each.input and (argv[:1] == ["patch"] or argv[:2] == ["git", "apply"]):
            found += _PATCHED_PATH.findall(each.input.text)
    return found


def changes_project(action: shell.Action, root: str) -> bool:
    """Whether an action may change the project. A path that begins with an unknown variable may lie in it."""
    if action.effect in shell.WRITES and (path := action.target):
        return path.startswith("$") or (f"{path}/".startswith(f"{root}/") and not is_by_product(path))
    line = _line(action)
    return _is_scripted(action) or any(each.match(line) for each in (_TREE, _FIXERS, _FORMATTERS, _UNPACKS))


def _changes(command: str, cwd: str, root: str) -> Iterator[shell.Action]:
    return (action for action in shell.read(command, cwd) if changes_project(action, root))


def _is_scripted(action: shell.Action) -> bool:
    return action.effect == "code" and shell.writes_files(action.value or "")


def _line(action: shell.Action) -> str:
    """What is run, without `python -m` and git's own options. Empty for a dry run, and for any other action."""
    line = f"{action.program} {action.arguments}".strip()[:1000] if action.effect == "run" else ""
    line = GIT_OPTIONS.sub("git ", _MODULE.sub("", line))
    return "" if _DRY_RUN.match(line) else line
