"""The text of a skill. It is made of fixed sentences and proven parts, and no model or prompt has a word in it."""

import json
import re
from dataclasses import dataclass, field

from sentinel.memory.skills.statements import Statement
from sentinel.model.text import shorten

_MAX_TESTS = 10
# In a skill file Claude Code runs !`command`, reads @path and fills in $ARGUMENTS; Gemini CLI has !{command}.
_ACTIVE = re.compile(r"`|(?<!\w)@|\$(?=ARGUMENTS|[\d{])|!(?=\{)")
_WIDE = 0xFEE0  # from an ASCII sign to its fullwidth form


@dataclass
class Advice:
    places: list[tuple[str, str]] = field(default_factory=list)  # a path, and a symbol in it or nothing
    statements: list[Statement] = field(default_factory=list)
    avoid: list[Statement] = field(default_factory=list)
    failing: list[str] = field(default_factory=list)
    runner: str = ""
    command: str | None = None
    partial: bool = False  # no session passed with these statements alone


def render(skill: str, advice: Advice) -> str:
    """Writes a skill's text. It has no counts or dates, so a further witness does not call for a new approval."""
    lines = [f"Sentinel skill {skill}: a fix that independent sessions reproduced. Check that it fits before using it."]
    for path in dict.fromkeys(path for path, _ in advice.places):
        own = [each for each in advice.statements if each.path == path]
        symbols = [symbol for at, symbol in advice.places if at == path and symbol]
        groups: dict[str, list[Statement]] = {}
        for each in own:
            groups.setdefault(each.symbol if each.symbol and each.symbol in symbols else "", []).append(each)
        for symbol, statements in groups.items():
            lines += [f"Change {_place(path, [symbol])}:", *(line for each in statements for line in _code(each))]
        if (bare := [symbol for symbol in symbols if symbol not in groups]) or not own:
            lines.append(f"Change {_place(path, bare)}. The place is proven; no code for it is.")
        if avoid := [each for each in advice.avoid if each.path == path]:
            lines.append(f"Avoid this in {path}. The tests failed with it:")
            lines += [line for each in avoid for line in _code(each, "x")]
    if advice.partial and advice.statements:
        lines.append("Each session made other changes too, so this may not be the whole fix.")
    if advice.failing:
        lines.append(f"Tests that failed before the fix: {', '.join(advice.failing[:_MAX_TESTS])}")
    runner = advice.runner or "the project's tests"
    lines.append(f"Verify with: {advice.command}" if advice.command else f"Verify by running {runner}.")
    return "\n".join(lines)


def summary(places: list[tuple[str, str]]) -> str:
    paths = dict.fromkeys(path for path, _ in places)
    return "; ".join(_place(path, [symbol for at, symbol in places if at == path]) for path in paths)


def folder_name(skill: str) -> str:
    return f"sentinel-{skill}"


def skill_file(skill: str, text: str, paths: tuple[str, ...]) -> str:
    """A SKILL.md that grants no tool and can run nothing."""
    fix = f"A proven fix to {', '.join(paths)}. Use it when a task concerns them."
    description = _inert(shorten(fix if paths else "A proven command. Use it when you test or check a change.", 1000))
    body = _inert(text)
    note = "" if body == text else "\nFullwidth signs above stand for their ASCII forms.\n"
    quoted = json.dumps(description.replace("---", "- - -"), ensure_ascii=False)
    return f"---\nname: {folder_name(skill)}\ndescription: {quoted}\n---\n\n{body}\n{note}"


def _inert(text: str) -> str:
    return _ACTIVE.sub(lambda sign: chr(ord(sign[0]) + _WIDE), text)


def _place(path: str, symbols: list[str]) -> str:
    return f"{path}, in {', '.join(named)}" if (named := list(filter(None, symbols))) else path


def _code(statement: Statement, mark: str | None = None) -> list[str]:
    return [f"    {mark or statement.sign} {line}" for line in statement.text.split("\n")]
