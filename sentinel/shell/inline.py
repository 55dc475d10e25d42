"""Finds the paths that code in another language names. What it does with them is only guessed."""

import re

_JOINED = re.compile(r"""['"]\s{0,8}[,/+]\s{0,8}['"]/?""")
_PATH = re.compile(r"""['"`}]([\w~.-]{0,100}[/.][^\s'"`()]{1,400})""")
_WRITES = re.compile(
    r"write_text|write_bytes|(write|append)File|\b(unlink|rmtree|rmSync|unlinkSync|os\.(remove|rename|replace))\("
    r"""|open\([^)\n]{0,200}['"]([wa]|r\+)b?\+?['"]"""
)
_LINK = re.compile(r"""\b(sym)?link(?:Sync)?\([^'"]{0,40}['"]([^'"\n]{1,400})['"][^'"\n]{1,40}['"]([^'"\n]{1,400})""")


def joined(code: str) -> str:
    """With the parts of `os.path.join(home, "a", "b")` and its like put together."""
    return _JOINED.sub("/", code)


def named_paths(code: str) -> list[str]:
    return list(dict.fromkeys([*_PATH.findall(code), *_PATH.findall(joined(code))]))


def writes_files(code: str) -> bool:
    return bool(_WRITES.search(code))


def links_made(code: str) -> list[tuple[str, str, str]]:
    """The kind of each, its own path and what it leads to."""
    return [("symlink" if soft else "hardlink", name, source) for soft, source, name in _LINK.findall(code)]
