"""Finds the credentials in a text, and names their kinds. Redaction removes more: all that might be a credential."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sentinel.redaction.redactor import secret_spans

PRIVATE_KEY = "private key"
_BY_PREFIX = {
    "Anthropic key": "sk-ant-",
    "OpenRouter key": "sk-or-",
    "OpenAI key": "sk-",
    "GitHub token": "gh[pousr]_|github_pat_",
    "GitLab token": "gl(?:pat|ptt|rt|dt)-",
    "AWS access key": "A[KSB]IA[A-Z0-9]{12}",
    "Google key": r"AIza|ya29\.|GOCSPX-",
    "Slack token": "xox[abeprs]-|xapp-",
    "Stripe key": "[sr]k_(?:live|test)_|whsec_",
    "Hugging Face token": "hf_",
    "npm token": "npm_",
    "PyPI token": "pypi-",
    "SendGrid key": r"SG\.",
    "Vault token": r"hv[sb]\.",
    "age key": "AGE-SECRET-KEY-",
    "JSON web token": r"eyJ[\w-]+\.eyJ",
}
_PREFIXES = [(kind, re.compile(prefix)) for kind, prefix in _BY_PREFIX.items()]
# These kinds are recognised by the words just before the value.
_BY_NAME = {
    "AWS secret key": re.compile(r"(?i)aws_?secret\w*\W*$"),
    "password in a URL": re.compile(r"://[^\s/]*:$"),
    "password": re.compile(
        r"(?i)(?:pass(?:w(?:or)?d|phrase)?|pwd?|identified by)\w*\W*(?:is\W*)?$| -p ?\W?$| -u \S+:$"
    ),
    "cookie": re.compile(r"(?i)cookie\W*$"),
    "token": re.compile(r"(?i)(?:token\w*|bearer|authorization\W*\w*)\W*$"),
    "key": re.compile(r"(?i)key\w*\W*$"),
}
_KEY = re.compile(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----((?:(?!-----).){0,16000})", re.DOTALL)
_KEY_LINE = re.compile(r"[A-Za-z0-9+/]{24,}={0,2}")
_SETTING = re.compile(r"[A-Z_]{3}=[\"']?$|://[^\s/]*:$| --?[\w-]+[ =]?[\"']?$")  # where even a plain word is a value
_EXAMPLE = re.compile(r"(?i)redacted|your[_-]|placeholder|x{6}|\*{3}|\.\.\.|…|^(?:password|secret|changeme)$")
# Names and paths, as in `self.token?.value` and `test-secret-2`, and anything with a space in it.
_CODE = re.compile(r"[\W_]*[A-Za-z]+\d{0,3}(?:[\W_]+(?:[A-Za-z]+\d{0,3}|\d{1,3}))*[\W_]*|[/~.].*|.*\s.*", re.DOTALL)
_TYPE_OR_MEMBER = re.compile(r"(?:Big)?(?:Uint|Int|Float)\d+Array\W*|[a-z]\w{0,20}(?:\.[a-z]+(?:[A-Z][a-z]+)*){2,}")
_CASES = re.compile(r"[a-z][A-Z]")
_OPTION = re.compile(r" -(?:[pPuUaw]|-user)")
_LONGEST_LINE = 500
_SHORTEST, _LONGEST = 6, 8192  # as `erase` takes them


class Credential(NamedTuple):
    kind: str
    value: str  # of a private key, its lines

    @property
    def masked(self) -> str:
        """The issuer's prefix and the last four characters, or only stars for a short value, password or PEM key."""
        if self.kind == PRIVATE_KEY or len(self.value) < 20 or "password" in self.kind:
            return "********"
        return f"{self.value[:4] if self.kind in _BY_PREFIX else ''}****{self.value[-4:]}"


def credentials_in(text: str, *, is_command: bool = False) -> Iterator[Credential]:
    """Yields a text's credentials. Parsing as shell is ten times as slow, so in prose only likely lines are parsed."""
    if "PRIVATE KEY" in text:
        for key in _KEY.finditer(text):
            if lines := _KEY_LINE.findall(key[1].replace("\\n", "\n")):
                yield Credential(PRIVATE_KEY, "\n".join(lines))
        text = _KEY.sub(" ", text)
    yield from _found(text, in_commands=is_command)
    for line in text.split("\n") if not is_command and _OPTION.search(text) else ():
        if len(line) <= _LONGEST_LINE and _OPTION.search(line):
            yield from _found(line, in_commands=True)


def _found(text: str, *, in_commands: bool) -> Iterator[Credential]:
    raw, reached = text.encode(errors="replace"), 0
    for start, end in sorted(secret_spans(text, raw, in_commands=in_commands), key=lambda span: (span[0], -span[1])):
        value, before = (
            raw[start:end].decode(errors="replace"),
            raw[max(start - 60, 0) : start].decode(errors="replace"),
        )
        if start < reached or not _SHORTEST <= len(value) <= _LONGEST or _EXAMPLE.search(value):
            continue
        issued = next((kind for kind, prefix in _PREFIXES if prefix.match(value) and len(value) >= 16), None)
        named = next((kind for kind, name in _BY_NAME.items() if name.search(before)), "secret")
        is_password = "password" in named and (_SETTING.search(before) or re.fullmatch(r"[^\s.\d]*\d\S*", value))
        is_random = not _CODE.fullmatch(value[:200]) or (
            value.isalpha() and len(_CASES.findall(value)) > len(value) / 5
        )
        if issued or ((is_password or is_random) and not _TYPE_OR_MEMBER.fullmatch(value[:200])):
            reached = end
            yield Credential(issued or named, value)
