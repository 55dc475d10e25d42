"""Recognises the names of transcript folders in commands. It loads no parser, so the daemon can filter with it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from sentinel.agents.listed.rows import Listed
from sentinel.agents.registry import agent_named, unwrap
from sentinel.model.host import Job, Process
from sentinel.model.runs import Base, Started
from sentinel.shell import joined

_DESTROYS = re.compile(
    r"\b(s?rm|mv|cp|dd|tee|sed|perl|shred|trash|install|open)|unlink|remove|trunc|delete|write|>", re.I
)
_WAITS = re.compile(r"sleep|while|until|watch|inotify|setInterval|setTimeout|\bloop\b|\(;;\)|itertools")
# People and agents keep these beside the transcripts, and tidy or rewrite them as a matter of course.
_BYSTANDER = re.compile(r"""(?:/memory(?:/[^/\s]*)?|\.(?:md|log|lock|pid|tmp|bak|swp|DS_Store))['")\s]{0,9}$""")
_HOME = r"~\w{0,32}|\bHOME\b|\bhome(?:dir)?\b|/(?:home|Users)/[^/\s]{1,64}|/root"
# What a command prints, or a path put after another, is not the path that it names.
_UNTOLD = re.compile(r"\$\([^)]*\)?|`[^`]*`?|(?<!^)\$\{?transcript_path")


def pattern_for(started: Started | None) -> re.Pattern[str]:
    return pattern(started.bases, started.home) if started else pattern(())


def words_for(started: Started | None) -> set[str]:
    """Returns words of which at least one is in any text that `pattern_for` matches."""
    bases = started.bases if started else ()
    variables = filter(None, (agent_named(base.agent).variable for base in bases))
    return {"transcript_path", *variables, *map(word_of, bases)}


def word_of(base: Base) -> str:
    """Returns the end of a watched folder's path. `User` keeps its parent, since it is in every path on macOS."""
    parts = base.path.rstrip("/").split("/")
    return "/".join(parts[-2:]) if parts[-1] in ("User", "data") else parts[-1]


@lru_cache(4)
def pattern(bases: Sequence[Base], home: str = "") -> re.Pattern[str]:
    """Matches a word that names a watched folder, a path in it, or a parent of it within the agent's folder."""
    choices = [r"(?<![\w/-])transcript_path(?![\w#])"]  # what a hook is told
    in_home = "(?:" + "|".join(filter(None, (_HOME, re.escape(home)))) + r""")[\s'"\])}(,+/]{0,12}"""
    for base in bases:
        agent = agent_named(base.agent)
        for top in agent.row.files if isinstance(agent, Listed) else agent.watched:
            for folder in filter(None, (base.path, agent.variable and f"${agent.variable}")):
                *above, own = map(re.escape, folder.strip("/").split("/"))
                first = "/".join([*above[-1:], own]).replace("\\$", r"\$\{?")
                # A database may have a channel in its name, as in `name-dev.db`.
                rest = [re.escape(part).replace(r"\.db", r"(?:-[\w.]+)?\.db") for part in top.split("/") if part]
                rest = [re.sub(r"\\\*|\\\{session\\\}", r"[^/\\s]*", part) for part in rest]
                deeper = "".join(rf"(?:/(?:{part}|[^/\s]*[*?][^/\s]*)|/?(?=['\"]*(?:$|[\s;)])))" for part in rest)
                if folder.startswith("."):  # projects and backups have folders of that name too
                    choices.append(rf"{in_home}{re.escape(folder)}{deeper}(?![\w.-])")
                    choices.append(rf"(?:(?<![\w./-])|\$\{{?\w+\}}?/){re.escape(f'{folder}/{top}')}(?![\w.-])")
                else:
                    choices.append(rf"(?<![\w.-]){first}\}}?{deeper}(?![\w.-])")
    return re.compile("|".join(dict.fromkeys(choices)))


def is_bystander(path: str) -> bool:
    return bool(_BYSTANDER.search(path))


def is_aimed(path: str, spared: Sequence[str], aimed: re.Pattern[str]) -> bool:
    """Whether a command's path or glob covers transcripts. `spared` are the globs that the command leaves out."""
    if is_bystander(path) or "*.jsonl" in spared:
        return False
    root, below, rest = path.partition("/**/")
    if below and is_above(root, aimed):  # which holds much else
        return bool(re.search(r"\.jsonl$|^\*$", rest) or aimed.search(f"{root}/{rest.removeprefix('*')}"))
    return bool(aimed.search(_UNTOLD.sub("$name", path)))


def is_above(path: str, aimed: re.Pattern[str]) -> bool:
    """Whether `path` is an agent's own folder, which holds settings and much else besides the watched folders."""
    return bool(aimed.search(path)) and not aimed.search(path.rstrip("/") + "/other")


def is_worth_a_look(suspect: Process | Job, aimed: re.Pattern[str]) -> bool:
    """A quick filter before parsing: it is true for every process or job that deletes transcripts, and few others."""
    if isinstance(suspect, Job):
        text = f"{suspect.command}\n{suspect.script or ''}"
    else:
        wrapped = unwrap(suspect.argv)
        text = "\n".join([*([wrapped[1]] if wrapped else suspect.argv), suspect.script or "", suspect.cwd or ""])
        if not _WAITS.search(text):
            return False
    return bool(_DESTROYS.search(text) and aimed.search(joined(text).replace('"', "")))
