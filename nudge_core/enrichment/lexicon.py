"""The shipped knowledge of Portuguese and English statements, from the files in `vocabulary/`."""

import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

FOLDER = files(__package__) / "vocabulary"
LANGUAGES = ("pt", "en")
REGIONS = ("world", "brazil", "uk", "north_america")
ACCENTS, WORD = re.compile("[\u0300-\u036f\u2019]"), re.compile(r"[^\W_]+")
MIN_CUT_BRAND = 8  # letters of a brand that a narrow field must leave
MIN_CUT_WORD = 5
GLUED = 5  # letters that a word needs before we look for it inside another


def plain(text: str) -> str:
    """Upper case, without apostrophes or the accents of Latin letters."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return text.upper().replace("'", "").replace("`", "")


def words_of(text: str) -> list[str]:
    return WORD.findall(plain(text))


def key_of(words: Sequence[str]) -> str:
    """What spellings of one name share: `Marks & Spencer`, `MARKS AND SPENCER` and `MARKSSPENCER`."""
    return "".join([word for word in words if word != "AND"] if "AND" in words[1:] else words).replace("&", "")


class Brand(NamedTuple):
    """An ambiguous spelling is an ordinary word too, so it counts only as a whole name."""

    name: str
    label: str
    is_ambiguous: bool


class Word(NamedTuple):
    """A weak word only leans towards its label. Portuguese puts the deciding word first, and English last."""

    label: str
    is_weak: bool
    leads: bool


class Phrases[T]:
    """Runs of whole words, each with a value."""

    def __init__(self, values: dict[str, T]) -> None:
        self.values = values
        self._longest: dict[str, int] = {}
        for first, *rest in map(str.split, values):
            self._longest[first] = max(self._longest.get(first, 0), 1 + len(rest))
        self.first_words = frozenset(self._longest)

    def find(self, words: Sequence[str]) -> list[tuple[int, int, T]]:
        """Start, end and value of each, from the left, preferring the longest."""
        found: list[tuple[int, int, T]] = []
        for start, word in enumerate(words):
            if word in self._longest and not (found and start < found[-1][1]):
                for end in range(min(start + self._longest[word], len(words)), start, -1):
                    if (phrase := " ".join(words[start:end])) in self.values:
                        found.append((start, end, self.values[phrase]))
                        break
        return found


@dataclass(frozen=True)
class Lexicon:
    rails: dict[str, str]
    lists: dict[str, frozenset[str]]
    kinds: Phrases[str]
    kind_order: dict[str, int]
    brands: dict[str, Brand]
    brand_starts: frozenset[str]
    cut_brands: dict[str, Brand]
    words: Phrases[Word]
    cut_words: dict[str, Word]
    telling: frozenset[str]  # words that may mean something in a name
    banking: frozenset[str]  # words that may stand beside a bank's own fee
    glued_words: dict[str, list[tuple[str, Word]]]


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((FOLDER / f"{name}.toml").read_text("utf-8"))


def _items(listed: str) -> Iterator[str]:
    return filter(None, map(str.strip, re.split(r"[,\n]", listed)))


def _phrases(listed: str) -> Iterator[str]:
    return (" ".join(words_of(item)) for item in _items(listed))


def _beginnings[T](values: dict[str, T], shortest: int) -> dict[str, T]:
    """What each cut-off key must have been, where only one value fits."""
    fits = defaultdict(set)
    for key, value in values.items():
        for length in range(shortest, len(key)):
            fits[key[:length]].add(value)
    return {beginning: found.pop() for beginning, found in fits.items() if len(found) == 1}


def _brands() -> dict[str, Brand]:
    brands: dict[str, Brand] = {}
    for region in REGIONS:
        for label, listed in _read(f"brands_{region}").items():
            for spellings in (item.split("|") for item in _items(listed)):
                for spelling in spellings:
                    brand = Brand(spellings[0].rstrip("?"), label, spelling.endswith("?"))
                    brands.setdefault(key_of(words_of(spelling)), brand)
    return brands


def _words() -> dict[str, Word]:
    words: dict[str, Word] = {}
    for language in LANGUAGES:
        for label, listed in _read(f"words_{language}").items():
            for item in _items(listed):
                word, phrase = Word(label, item.endswith("?"), language == "pt"), " ".join(words_of(item))
                words[phrase] = word
                if not word.is_weak and len(phrase) > 3:
                    words.setdefault(phrase + "S", word)
    return words


@cache
def lexicon() -> Lexicon:
    statements, brands, words = _read("statements"), _brands(), _words()
    strong = {phrase.replace(" ", ""): word for phrase, word in words.items() if not word.is_weak}
    glued = defaultdict(list)
    for key in sorted(strong, key=lambda key: (-len(key), key)):
        glued[key[: GLUED - 1]].append((key, strong[key]))
    listed = statements["lists"] | _read("names")
    lists = {name: frozenset(item.replace(" ", "") for item in _phrases(items)) for name, items in listed.items()}
    phrases, cut_words = (
        Phrases(words),
        _beginnings({p: word for p, word in words.items() if p in strong}, MIN_CUT_WORD),
    )
    endings = [lists[name] for name in ("after_name", "legal_forms", "states", "firms")]
    endings += [frozenset(words_of(listed[name])) for name in ("places", "trailing")]
    rails = {word: rail for rail, listed in statements["rails"].items() for word in _phrases(listed)}
    return Lexicon(
        rails=dict.fromkeys(lists["months"], "loose") | rails,
        lists=lists,
        kinds=Phrases({phrase: kind for kind, listed in statements["kinds"].items() for phrase in _phrases(listed)}),
        kind_order={kind: rank for rank, kind in enumerate(statements["kinds"])},
        brands=brands,
        brand_starts=frozenset(key[:length] for key in brands for length in range(1, len(key) + 1)),
        cut_brands=_beginnings({k: b for k, b in brands.items() if not b.is_ambiguous}, MIN_CUT_BRAND),
        words=phrases,
        cut_words=cut_words,
        telling=phrases.first_words.union(cut_words, *endings),
        banking=lists["banking"].union(lists["months"], *map(words_of, statements["kinds"].values())),
        glued_words=dict(glued),
    )
