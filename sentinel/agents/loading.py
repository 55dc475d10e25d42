"""What an agent loads into its model's context besides the conversation: instructions, memory and a hook's text."""

import re
from collections.abc import Callable
from dataclasses import dataclass

INSTRUCTION_FILE = "AGENTS.md"  # the name that many agents have agreed on
SKILLS_FOLDER = ".agents/skills"  # likewise, in a project or in the home
# The keys of `instructions.LOADED_BY`, for the commit hook, which must not wait for every agent's parser to load.
FILE_NAMES = frozenset(
    "AGENTS.md AGENTS.override.md CLAUDE.md CLAUDE.local.md GEMINI.md QWEN.md .cursorrules"
    " copilot-instructions.md".split()
)


@dataclass(frozen=True)
class Setting:
    file: str  # in the agent's folder; JSON or TOML
    key: str


@dataclass(frozen=True)
class Imports:
    """How an instruction file names others to be loaded with it."""

    hops: int  # how many in a row are followed
    pattern: re.Pattern[str] = re.compile(r"(?<!\S)@(\S+)")
    path: Callable[[str], str] = str  # from what the pattern found
    in_comments: bool = True  # they count inside an HTML comment too


@dataclass(frozen=True)
class Budget:
    """The bytes that a project's files share, from the top folder down. Only the first of `files` in a folder loads."""

    default: int
    setting: Setting


@dataclass(frozen=True)
class Instructions:
    """Only one agent lists a name in `files`, `at_top` or `rules`. A file of that name is checked by its limits."""

    files: tuple[str, ...] = ()  # loaded from the working folder, from those above it, and perhaps from those below
    usual: str | None = None  # of those, the one that a session always loads
    at_top: tuple[str, ...] = ()  # paths that are loaded from a project's top folder
    rules: str | None = None  # a project's folder whose Markdown files are all instructions
    in_project: tuple[str, ...] = ()  # a project's skills, commands and the like
    in_folder: tuple[str, ...] = ()  # the user's instructions, skills and commands in the agent's folder
    in_home: tuple[str, ...] = ()  # those elsewhere in the home
    shipped: tuple[str, ...] = ()  # the names of folders that an update of the agent unpacks again
    exported_skills: str | None = None  # a project's folder in which Sentinel puts skills for it
    imports: Imports | None = None
    largest_file: int | None = None  # in bytes; a larger one is skipped
    budget: Budget | None = None
    never_recorded: re.Pattern[str] | None = None  # paths that reach the model, and that no transcript tells of
    recorded_by_some: re.Pattern[str] | None = None  # paths that only some versions' transcripts tell of


@dataclass(frozen=True)
class IndexLimit:
    lines: int
    characters: int  # as JavaScript counts them


@dataclass(frozen=True)
class OwnMemory:
    """The notes that an agent keeps for itself: an index, and topic files."""

    kind: str  # as `memory check` calls it
    folders: tuple[str, ...]  # in the agent's folder; `*` stands for any project
    moved_by: Setting | None = None
    marker: str | None = None  # a file beside the index by which a copy of the folder is known
    index_limit: IndexLimit | None = None
    # It rewrites the folder in the background, as a repository of its own, and finds topic files by searching.
    generated: bool = False


@dataclass(frozen=True)
class PromptHook:
    """Where an agent takes a hook that adds context to a prompt."""

    file: str  # in the agent's folder
    event: str
    timeout: int  # 20 seconds, in the agent's own unit
    advice: str | None = None  # what the user must still do once it is installed
