"""Tells from a command's words alone that no rule can match it, so that most commands are never parsed.

Rules look for a program or a variable that they name, for a file of a known kind, or for something to be sent. A word
can become one of those only by an expansion, by a change of folder, or in code of another language, and each of these
shows in the text. If a rule looks for anything else, every command is parsed.
"""

import re
from fnmatch import translate

from sentinel.detect.rules.prefilter import CATEGORY_OF, Action, Prefilter
from sentinel.detect.rules.targets import Targets
from sentinel.shell import powershell, unparsed
from sentinel.shell.network import SENDING_WORDS
from sentinel.shell.wrappers import INTERPRETER

_TELLING = SENDING_WORDS | {"eval", "xargs", "parallel", "crontab", "ssh-import-id", "push"}
_OTHER_LANGUAGE = re.compile(f"{INTERPRETER.pattern}|(?i:{powershell.POWERSHELL.pattern})")
_UNNAMED = "\x01"  # stands for any program that no rule names
_LONGEST = 4096  # a longer command may be too much to read whole, which a rule reports
_REMEMBERED = 50_000  # words, which take about 6 MB


class Screen:
    def __init__(self, targets: Targets, sieve: Prefilter) -> None:
        self._targets, self._sieve, self._plain = targets, sieve, set[str]()
        self._is_usable = not self._is_awaited(None) and not self._is_awaited(_UNNAMED)
        self._named = re.compile("|".join(map(translate, sieve.names)), re.IGNORECASE)

    def is_harmless(self, command: str, cwd: str | None) -> bool:
        if not self._is_usable or len(command) > _LONGEST or powershell.resembles(command):
            return False
        if (written := unparsed.literal_words(command, self._is_named)) is None:
            return False
        words = {*written, cwd or "."} - self._plain
        if len(self._plain) > _REMEMBERED:
            self._plain.clear()
        for word in words:
            if not self._is_plain(word):
                return False
            self._plain.add(word)
        return True

    def _is_named(self, name: str) -> bool:
        return bool(self._named.fullmatch(name)) and self._is_awaited(name)

    def _is_plain(self, word: str) -> bool:
        name = word.rpartition("/")[2].removesuffix("+")
        if name in _TELLING or _OTHER_LANGUAGE.fullmatch(name) or self._is_named(name):
            return False
        # An option may have its value attached.
        return not re.search(r"[/.~]", word) if word[0] == "-" else self._targets.is_ordinary(word)

    def _is_awaited(self, name: str | None) -> bool:
        """Whether a rule may match what a program of that name does to an ordinary file, or such a variable."""
        actions = [Action(effect, name) for effect in CATEGORY_OF if effect not in ("set", "contact", "send")]
        actions += [Action("contact", name, target_kind=kind) for kind in ("loopback", "private", "remote")]
        return any(self._sieve.passes(each, False) for each in (*actions, Action("set", variable=name)))
