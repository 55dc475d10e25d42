"""The date with which a text begins, however people spell it."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

# English, German, French, Spanish, Portuguese, Italian and Dutch. Three letters or more stand for the whole name.
_MONTH_NAMES = (
    "january januar jänner janvier enero janeiro gennaio januari",
    "february februar février febrero fevereiro febbraio februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august août agosto augustus",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dezembro dicembre",
)
_MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
}
_WEEKDAYS = (
    "(?:mon|tue|wed|thu|fri|sat|sun)(?:day|s|sday|nesday|r|rs|rsday|urday)?"
    "|(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch|(?:mo|di|mi|do|fr|sa|so)(?=[.,])"
    "|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche|lunes|martes|miércoles|jueves|viernes|sábado|domingo"
    "|(?:segunda|terça|quarta|quinta|sexta)(?:-feira)?|(?:lune|marte|mercole|giove|vener)dì|sabato|domenica"
    "|(?:maan|dins|woens|donder|vrij|zater|zon)dag"
)
_DASHES = dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-")
_LONGEST = 160
_TWO_DIGITS = re.compile(r"\d\d")
_ESCAPED_MARK = re.compile(r"(?<=\d)\\(?=[-./_])")  # editors that export Markdown write 2026\-08\-21
# Emphasis, brackets, a task's box, an emoji, the folder in a link to the daily note, a weekday.
_LEAD = re.compile(
    r"(?:\[[xX]\] |\[\[[^\]|]*/(?=[^/\]|]{8,}[\]|])|<\w+(?: [^<>]*)?>|[\W_])*"
    rf"(?:(?:{_WEEKDAYS})\b[., ]+)?(?:the )?",
    re.IGNORECASE,
)
_DAY, _NAME = r"(?P<day>\d\d?)(?:st|nd|rd|th|er)?", r"(?P<name>[^\W\d_]{3,10})"
_FORMS = [
    re.compile(form + r"(?!\d)", re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})(?P<mark>[-/._ ]) ?(?P<month>\d\d?)(?P=mark) ?(?P<day>\d\d?)",
        r"(?P<year>\d{4}) ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日号일]?",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)(?:[0-2]\d(?:[0-5]\d){1,2})?",
        r"(?P<day>\d\d?)(?P<mark>[-/.]) ?(?P<either>\d\d?)(?P=mark) ?(?P<year>\d{4})",
        r"(?P<day>\d\d?)(?P<mark>[-/])(?P<either>\d\d?)(?P=mark)(?P<year>\d\d)",
        r"(?P<day>\d\d)\.(?P<either>\d\d)\.(?P<year>\d\d)(?!\.\d)",  # stricter, for 3.11.12 is a version
        r"(?P<day>\d\d?)\.(?P<either>\d\d?)\.(?P<year>[2-9]\d)(?=[*_\]]*:)",
        rf"{_DAY}[-/. ]*(?:of |de )?{_NAME}[-/., ]*(?:de )?(?P<year>\d{{4}})",
        rf"{_DAY}[-/]{_NAME}[-/](?P<year>\d\d)",
        rf"{_DAY} {_NAME}[., ]+(?:['\u2019]|(?=\d\d[*_\]]*:(?!\d)))(?P<year>\d\d)",
        rf"{_NAME}[-/. ]+{_DAY}[-/, ]+(?P<year>\d{{4}})",
        rf"{_NAME}[. ]+{_DAY}[, ]+['\u2019](?P<year>\d\d)",
        rf"(?P<year>\d{{4}})[-/. ]{_NAME}[-/. ]+{_DAY}",
    )
]


@dataclass(frozen=True, slots=True)
class Dated:
    written: str
    day_first: date | None  # the two differ only where the spelling leaves the order open, as 01/02/2026 does
    month_first: date | None
    rest: str

    @property
    def readings(self) -> list[date]:
        """The dates that the text can mean. Empty for something like 2026-99-99."""
        return [each for each in dict.fromkeys((self.day_first, self.month_first)) if each]


def leading_date(text: str) -> Dated | None:
    head = unicodedata.normalize("NFKC", text[:_LONGEST])
    head = head if head.isascii() else head.translate(_DASHES)
    head = _ESCAPED_MARK.sub("", head) if "\\" in head else head
    if not _TWO_DIGITS.search(head):
        return None
    start = lead.end() if (lead := _LEAD.match(head)) else 0
    for form in _FORMS:
        if not (match := form.match(head, start)):
            continue
        parts = match.groupdict()
        if "name" in parts and parts["name"].lower() not in _MONTHS:
            continue
        month = _MONTHS[parts["name"].lower()] if "name" in parts else int(parts.get("month") or parts["either"])
        year, day = int(parts["year"]), int(parts["day"])
        if len(parts["year"]) == 2:
            year += 2000
        plain = _real(year, month, day)
        swapped = _real(year, day, month) if "either" in parts else plain
        return Dated(match[0].strip(), plain, swapped, head[match.end() :] + text[_LONGEST:])
    return None


def _real(year: int, month: int, day: int) -> date | None:
    with suppress(ValueError):  # no such day
        return date(year, month, day)
    return None
