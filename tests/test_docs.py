"""The manual names all that the product has, and nothing that it lacks."""

import re
import tomllib
from pathlib import Path

import click
import msgspec
import pytest
from markdown_it import MarkdownIt

from sentinel import config
from sentinel.agents.registry import AGENTS
from sentinel.cli.main import sentinel as program
from sentinel.investigate import records
from sentinel.model import views
from sentinel.model.calls import Verdict
from sentinel.model.findings import KINDS

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
MARKDOWN = MarkdownIt().enable("table")


def page(name):
    return PAGES[ROOT / f"docs/{name}.md"]


def tokens(text):
    return [each for token in MARKDOWN.parse(text) for each in (token, *(token.children or ()))]


def code(text):
    """Each code span, and each line of a code block."""
    kinds = ("code_inline", "code_block", "fence")
    return [line for token in tokens(text) if token.type in kinds for line in token.content.splitlines()]


def links(text):
    targets = (token.attrs.get("href") or token.attrs.get("src") for token in tokens(text))
    return [target for target in targets if target and "://" not in target]


def anchors(text):
    """As GitHub spells them."""
    parsed = MARKDOWN.parse(text)
    headings = (parsed[at + 1].content for at, token in enumerate(parsed) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def rows(text):
    """The cells of each table row that begins with a name."""
    return [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| `")]


def row_names(text):
    return {name for cells in rows(text) for name in code(cells[0])}


def commands(group=program, above=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*above, name))
        else:
            yield (*above, name), command


@pytest.fixture(scope="module")
def options():
    """For each command, the spellings of each of its options."""
    return {
        name: [{*each.opts, *each.secondary_opts} for each in command.params if getattr(each, "hidden", True) is False]
        for name, command in commands()
    }


def test_links_lead_to_a_file_and_a_heading():
    known = {path: anchors(text) for path, text in PAGES.items()}
    dead = []
    for path, text in PAGES.items():
        for link in links(text):
            name, _, anchor = link.partition("#")
            target = (path.parent / name).resolve() if name else path
            if not target.exists() or (anchor and anchor not in known.get(target, ())):
                dead.append((path.name, link))
    assert dead == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {ROOT / link for link in links(PAGES[ROOT / "README.md"])} == {ROOT / "README.md"}


def test_every_command_is_listed(options):
    listed = set()
    for cells in rows(page("commands").partition("\n## ")[0]):
        usages = [usage.split() for usage in code(cells[0])]
        # A row names its group once: `memory list`, `review`.
        listed |= {name for words in usages for name in (tuple(words[:1]), tuple(words[:2]), (usages[0][0], words[0]))}
    assert set(options) - listed == set()


def test_every_option_is_described(options):
    described = {flag for text in PAGES.values() for line in code(text) for flag in re.findall(r"--[\w-]+", line)}
    assert [(name, flags) for name, every in options.items() for flags in every if not flags & described] == []


def test_the_commands_that_are_shown_exist_with_their_options(options):
    shown = [
        match[1].split()
        for text in PAGES.values()
        for line in code(text)
        for match in re.finditer(r'(?:^|\$ |sudo |[|;] |\(which )sentinel(?:\)")? ([a-z][^#|;>]*)', line)
    ]
    assert shown
    for words in shown:
        name = next((name for name in (tuple(words[:2]), tuple(words[:1])) if name in options), None)
        assert name, words
        assert {word for word in words if re.match(r"--?\w", word)} <= set().union(*options[name]), words


def test_every_setting_is_listed_with_its_default():
    sections = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", page("settings"), re.MULTILINE))
    top = msgspec.structs.asdict(config.Settings())
    tables = {name: value for name, value in top.items() if isinstance(value, msgspec.Struct)}
    actual = {f"`[{name}]`": msgspec.structs.asdict(table) for name, table in tables.items()}
    actual["Top level"] = {name: value for name, value in top.items() if name not in tables}
    for heading, defaults in actual.items():
        listed = {name: cells[1].strip("`") for cells in rows(sections[heading]) for name in code(cells[0])}
        assert listed.keys() == defaults.keys(), heading
        for name, default in defaults.items():
            if not isinstance(default, msgspec.Struct):
                stated = None if listed[name] == "none" else tomllib.loads(f"value = {listed[name]}")["value"]
                assert stated == (list(default) if isinstance(default, tuple) else default), name


def test_the_settings_that_are_shown_are_accepted():
    shown = [(path, block) for path, text in PAGES.items() for block in re.findall(r"```toml\n(.*?)```", text, re.S)]
    assert shown
    for path, block in shown:
        assert config.parse(re.sub(r".*….*", "", block), path) != config.Settings()  # … stands for the reader's key


def test_every_finding_kind_and_verdict_is_explained():
    assert row_names(page("findings")) == set(KINDS)
    assert set(Verdict) <= row_names(page("verdicts"))


def test_every_agent_is_listed_with_its_folder():
    for agent in AGENTS.values():
        if agent.folder:
            assert f"| `{agent.name}` | `{agent.folder}/" in page("agents")
            assert not agent.variable or f"`{agent.variable}`" in page("agents")


@pytest.mark.parametrize(
    ("command", "view"),
    [
        ("status", views.StatusView),
        ("findings", views.FindingView),
        ("sessions", views.SessionView),
        ("calls", views.CallView),
        ("verify", views.VerifiedView),
        ("show", records.Turn),
        ("diff", records.RecordChange),
        ("search", records.Match),
        ("timeline", records.Moment),
    ],
)
def test_every_json_field_is_listed(command, view):
    table = rows(page("commands").partition("## JSON fields")[2])
    listed = {name for cells in table if command in code(cells[0]) for name in code(" ".join(cells))}
    assert set(view.__struct_encode_fields__) - listed == set()
