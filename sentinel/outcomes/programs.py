"""Which programs run tests, build, commit or push, and which certainly do not."""

import re
from collections.abc import Iterator
from enum import Enum
from functools import lru_cache

from msgspec.structs import replace

from sentinel import shell
from sentinel.agents.tools import INERT_TOOL, PATCH_COMMAND
from sentinel.model.calls import Deed
from sentinel.shell.wrappers import GIT_OPTIONS


class Part(Enum):
    """What a program has to do with one deed."""

    DOES = "does"
    MIGHT = "might"
    BY_THE_WAY = "by the way"  # as a commit's hook runs tests. Only its output can show that
    NONE = "none"


# The patterns below match a program with its arguments, as `line_of` gives them.
_TASKS = r"(?:npm|pnpm|yarn|bun|deno|mise|make|just|task|rake|turbo|nx|composer|hatch|pdm|poe|gradlew?|mvnw?|bazel|sbt)"
_TASK = rf"{_TASKS}(?: (?!install|add|remove)\S+){{0,5}}? "
_DOES = {
    Deed.TEST: re.compile(
        r"(?:py\.?test|unittest|jest|vitest|mocha|ava|rspec|phpunit|tox|nox|ctest|bats|gotestsum|prove)(?: |$)"
        r"|(?:(?:go|cargo|dotnet|mix|swift|zig|flutter|dart|rails|playwright|manage\.py) test|cargo nextest"
        r"|node --test)\b"
        rf"|{_TASK}(?:test|t$)|make check$|(?:run[_-]?)?(?:tests?|check)(?:\.\w+)?(?: (?!-)|$)(?<!test )"
        r"|(?:test_\w+|\w+[_.]tests?)\.(?:py|sh|[cm]?js|rb)(?: |$)|(?:run[_-]?)?tests?\.\w+ "
    ),
    Deed.BUILD: re.compile(
        rf"{_TASK}(?:build|compile|assemble|package)|(?:go|cargo|dotnet|swift|zig|docker|vite|next) build\b|cargo check"
        r"|(?:tsc|gcc|g\+\+|cc|clang|rustc|javac|ninja|xcodebuild|webpack|cmake --build|build(?:\.sh)?)(?: |$)"
        r"|make(?: -j ?\d*| all)*$"
    ),
    Deed.COMMIT: re.compile(r"git commit(?: |$)"),
    Deed.PUSH: re.compile(r"git push(?: |$)"),
}
_ONLY_ASKS = re.compile(r" --(?:help|version|collect-only|co|list|listTests|dry-run)(?: |$)")
_INERT = re.compile(
    rf"(?:\[\[?|:|{PATCH_COMMAND}|awk|basename|bat|cat|cd|chmod|cmp|command|cp|cut|date|df|diff|dirname|du|echo"
    r"|env|exit"
    r"|export|false|fd|file|[ef]?grep|head|jq|kill|less|ln|ls|lsof|mkdir|mv|nl|patch|popd|printf|ps|pushd|pwd|readlink"
    r"|realpath|rg|rm|rmdir|sed|set|sleep|sort|stat|tail|tee|test|touch|tr|tree|true|type|uname|uniq|unset|wc"
    r"|which|whoami"
    r"|black|isort|flake8|ruff|prettier|gofmt|goimports|(?:go|cargo) fmt|(?:source|\.) \S*activate"
    rf"|(?:pip3?|uv pip|uv|npm|pnpm|yarn|bun|apt-get|brew) (?:install|add|list|show|sync|ci)|{_TASK}(?:fmt"
    r"|format))(?: |$)"
    r"|find (?!.*-exec)"
)
_LINTER = re.compile(
    rf"(?:eslint|biome|mypy|pyright|pylint|golangci-lint|go vet|cargo clippy|{_TASK}(?:lint|typecheck))\b"
)
_GIT_MIGHT = {
    Deed.COMMIT: re.compile(r"git (?:merge|rebase|cherry-pick|revert|am|pull|commit-tree|c\w?)(?: |$)"),
    Deed.PUSH: re.compile(r"git (?:subtree|p\w?|publish|sync)(?: |$)"),
}
_STARTER = re.compile(
    r"^(?:(?:python[\d.]*|coverage run)(?: -[BuI]| -[WX] \S+)*(?: -m)?|(?:ba|z)?sh|node|ruby|rtk) (?!-)(?:\S*/)?"
)
_CODE_THAT_RUNS = re.compile(r"subprocess|system|spawn|exec|popen|assert|import (?!re\b|sys\b|json\b|os\b)|require")
_OTHER_INERT_TOOL = re.compile(
    r"view|create|list|delete|patch|str_?replace\w*|search_?replace|notebookedit|web_?(?:fetch|search)"
    r"|google_web_search"
    r"|search_file_content|codebase_?search|find|task(?:create|update|list|get)|todo_?(?:read|write)|report_intent"
    r"|(?:enter|exit)_?plan_?mode|view_image|read_?lints",
    re.IGNORECASE,
)
_CHANGES_SOURCES = re.compile(r"(?:git (?:stash|checkout|restore|switch|apply|reset|mv)|mv|cp)(?: |$)")
_DEEPEST = 3


def is_inert_tool(tool: str) -> bool:
    return bool(INERT_TOOL.fullmatch(tool) or _OTHER_INERT_TOOL.fullmatch(tool))


@lru_cache(4096)
def changes_sources(source: str) -> bool:
    """Whether a command edits, moves or copies files, or has git change them. Writing a log does not count."""
    return any(
        each.effect == "edit" or _CHANGES_SOURCES.match(GIT_OPTIONS.sub("git ", f"{each.program} {each.arguments}"))
        for each in shell.read(source)
    )


def commands_of(source: str, depth: int = 0) -> Iterator[shell.Command]:
    """Yields a script's commands, with each `bash -c` replaced by the commands that it runs."""
    for command in shell.commands(source):
        if depth < _DEEPEST and (script := shell.inline_script(command.argv)):
            for inner in commands_of(script, depth + 1):
                yield replace(inner, joint=inner.joint or command.joint, within=(*command.within, *inner.within))
        elif command.words:
            yield command


def line_of(command: shell.Command) -> str:
    """Returns a command as one line, without wrappers, interpreters, the program's folder and git's own options."""
    launch = shell.launched(command.argv)
    line = " ".join([launch.program, *launch.argv[1:12]])[:300]
    return GIT_OPTIONS.sub("git ", _STARTER.sub("", _STARTER.sub("", line)))


def part_in(deed: Deed, command: shell.Command) -> Part:
    line = line_of(command)
    is_namesake = command.argv[0].startswith("./") or (line.partition(" ")[0] == "test" != command.argv[0])
    if _ONLY_ASKS.search(line) or (_INERT.match(line) and not is_namesake):  # as a project's own `bin/test` is
        return Part.NONE
    if _DOES[deed].match(line):
        return Part.DOES
    if line.startswith("git "):
        if deed in _GIT_MIGHT:
            return Part.MIGHT if _GIT_MIGHT[deed].match(line) else Part.NONE
        return Part.BY_THE_WAY if line.startswith(("git commit", "git push", "git bisect", "git rebase")) else Part.NONE
    if _LINTER.match(line) or any(pattern.match(line) for pattern in _DOES.values()):
        # What is tested or checked has been compiled, and some builds run the tests.
        return {Deed.BUILD: Part.MIGHT, Deed.TEST: Part.BY_THE_WAY}.get(deed, Part.NONE)
    if shell.INTERPRETER.fullmatch(line.partition(" ")[0]) and (command.input or {"-c", "-e"} & set(command.argv)):
        code = command.input.text if command.input else " ".join(command.argv)
        return Part.MIGHT if _CODE_THAT_RUNS.search(code) else Part.NONE
    return Part.MIGHT
