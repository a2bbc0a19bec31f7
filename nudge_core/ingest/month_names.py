"""Month names in other languages, from the Unicode CLDR. A column is in one language."""

import re
import unicodedata
from collections.abc import Collection
from functools import cache

from nudge_core.errors import SourceError

WORD = r"[^\W\d_]+"
ENGLISH = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
LANGUAGES = (
    "af az bg ca cs cy da de de_AT el es es_PE et eu fi fil fr ga gl he hr hu id is it ka kk lt lv mk ms mt nb nl pl "
    "pt ro ru sk sl sq sr sr_Latn sv sw tr uk uz ar"
)
# What Windows and older programs write, and the CLDR doesn't.
OTHER_NAMES = {"de": {"mrz": 3, "maerz": 3}, "nl": {"mrt": 3}}
# Words that stand between the parts of a date, as in "3 de maio de 2025 às 10:00".
FILLERS = {"de", "del", "d", "of", "the", "den", "le", "er", "o", "r", "г", "р", "at", "as", "a", "um", "om", "kl"}  # noqa: RUF001


def plain(word: str) -> str:
    """Without case or accents."""
    letters = unicodedata.normalize("NFKD", word.casefold().replace("\u0131", "i"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@cache
def _vocabulary(language: str) -> tuple[dict[str, int], set[str]]:
    """Each month's names and their unmistakable beginnings, and the other words that a date may have."""
    from babel import Locale

    locale = Locale.parse(language)
    forms = [(context, width) for context in ("format", "stand-alone") for width in ("wide", "abbreviated")]
    names = {
        plain(word): number
        for context, width in forms
        for number, name in locale.months[context][width].items()
        for word in re.findall(WORD, name)[-1:]
    }
    starts: dict[str, set[int]] = {}
    for name, number in names.items():
        for length in range(3, len(name)):
            starts.setdefault(name[:length], set()).add(number)
    months = {start: min(numbers) for start, numbers in starts.items() if len(numbers) == 1}
    weekdays = {
        plain(word)[:length]
        for context, width in forms
        for name in locale.days[context][width].values()
        for word in re.findall(WORD, name)
        for length in (2, 3, 4, None)
    }
    return months | names | OTHER_NAMES.get(language, {}), weekdays | FILLERS


def _translate(text: str, language: str) -> tuple[str, int] | None:
    """The text with `%B` for its month and no other word, and that month. A weekday may look like one: mar, 4 feb."""
    months, others = _vocabulary(language)
    words = list(re.finditer(WORD, text))
    named = [word for word in words if plain(word[0]) in months]
    if not named or any(plain(word[0]) not in others for word in words if word is not named[-1]):
        return None
    before, after = (re.sub(WORD, "", part) for part in (text[: named[-1].start()], text[named[-1].end() :]))
    return f"{before}%B{after}", months[plain(named[-1][0])]


def in_english(texts: Collection[str], column: str) -> dict[str, str]:
    """The dates that name a month, with its short English name, by the language that reads the most of them."""
    # Digits don't bear on the language, and without them a column has few shapes.
    shapes = {text: re.sub(r"\d+", "0", text) for text in texts if re.search(WORD, text) and re.search(r"\d", text)}
    distinct = set(shapes.values())

    def read(language: str) -> dict[str, int]:
        return {shape: found[1] for shape in distinct if (found := _translate(shape, language))}

    if not distinct:
        return {}
    readings = {"en": read("en")}
    if len(readings["en"]) < len(distinct):
        readings |= {language: read(language) for language in LANGUAGES.split()}
    best = max(readings, key=lambda language: len(readings[language]))
    for language, months in readings.items():
        if best != "en" and months.keys() == readings[best].keys() and months != readings[best]:
            word = re.findall(WORD, min(shape for shape in months if months[shape] != readings[best][shape]))[-1]
            raise SourceError(
                f"in {column}, {word!r} is one month in the language {best!r} and another in {language!r}; "
                "map the column with an expression that replaces it by the English name"
            )
    translated = {text: _translate(text, best) for text, shape in shapes.items() if shape in readings[best]}
    return {text: found[0].replace("%B", ENGLISH[found[1] - 1]) for text, found in translated.items() if found}
