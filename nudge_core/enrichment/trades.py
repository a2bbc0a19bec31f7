"""What a name says of its owner: a brand that we know, or words such as `PADARIA` and `PHARMACY`."""

from collections.abc import Sequence

from nudge_core.enrichment.lexicon import GLUED, Brand, Word, lexicon

MIN_GLUED_BRAND = 7
MIN_INNER_BRAND = 6
MIN_GLUED_NAME = 8
NO_TRADE = "none"
# Their words seldom qualify another, so they count wherever they stand.
PLAIN_TRADES = ("food.dining", "health", "personal", "leisure.gambling", "unclassified.giving", "unclassified.funeral")
# Percentages: of a brand, of words that agree, of a word that may only qualify another, of words that disagree, and
# of a weak word.
BRAND, AGREED, INDIRECT, DISPUTED, WEAK = 95, 90, 80, 75, 50


def find_brand(words: Sequence[str]) -> tuple[Brand, int] | None:
    """The longest brand that the words begin with, and how many of them it takes."""
    known, key, found = lexicon(), "", None
    for count, word in enumerate(words, start=1):
        if word in ("AND", "&") or (count == 1 and word == "THE"):
            continue
        key += word
        if key in known.brands:
            found = known.brands[key], count
        elif key not in known.brand_starts:
            return found or _glued_brand(key, len(key) - len(word), count)
    if found is None and key in known.cut_brands and not _is_a_word(words[0], is_alone=len(words) == 1):
        return known.cut_brands[key], len(words)
    return found


def _is_a_word(word: str, is_alone: bool) -> bool:
    """`SUPERMERCADO` and `NATIONAL` begin brands, but are no sign of any."""
    known = lexicon()
    return word in known.words.values or word in known.cut_words or (is_alone and word in known.lists["whole"])


def _glued_brand(key: str, whole: int, count: int) -> tuple[Brand, int] | None:
    """A brand with more after it in the same word: `NETFLIXCOM`, `RAIA570`."""
    known = lexicon()
    if key[: max(whole + 1, 3)] not in known.brand_starts:
        return None
    for length in range(len(key) - 1, max(whole, 1), -1):
        if brand := known.brands.get(key[:length]):
            rest = key[length:]
            is_long = length >= MIN_GLUED_BRAND and len(rest) > 1 and not brand.is_ambiguous
            is_long = is_long and not _is_a_word(key, True) and all(w.label == brand.label for w in _inside(key))
            if is_long or (length > 2 and (rest.isdigit() or (len(rest) > 1 and rest in known.lists["branch"]))):
                return brand, count
    return None


def brand_within(words: Sequence[str]) -> str:
    """The label of a brand that stands later in a name, as in `HAMPTON BY HILTON`."""
    brands = lexicon().brands
    for start in range(1, len(words)):
        for key in ("".join(words[start : start + 2]), words[start]):
            if len(key) >= MIN_INNER_BRAND and (brand := brands.get(key)) and not brand.is_ambiguous:
                return brand.label
    return ""


def _inside(word: str) -> list[Word]:
    """Processors drop the spaces: `PAESEDOCESROCHA`. A short word counts only at the start."""
    known, found, free = lexicon(), [], 0
    for at in range(len(word) - GLUED + 2):
        if at >= free and (parts := known.glued_words.get(word[at : at + GLUED - 1])):
            for part, value in parts:
                is_at_edge = at == 0 or at + len(part) == len(word)
                is_safe = len(part) > GLUED + 1 or (is_at_edge and (len(part) > GLUED or part in known.lists["glued"]))
                if is_safe and word.startswith(part, at):
                    found.append(value)
                    free = at + len(part)
                    break
    return found


def _cut_off(words: Sequence[str]) -> list[Word]:
    """What the last word began, if a narrow field may have ended it: `GOMES PANIFICA`."""
    known, last = lexicon(), words[-1]
    is_cut = last in known.cut_words and last not in known.lists["whole"] and last not in known.words.values
    return [known.cut_words[last]] if is_cut and len(" ".join(words)) >= 2 * GLUED else []


def trade_of(words: Sequence[str]) -> tuple[str, int]:
    """A label and its confidence; or an empty one."""
    words = [word for word in words if word != "&"]
    if not words:
        return "", 0
    phrases = lexicon().words.find(words)
    found = [value for _, _, value in phrases]
    if strong := [value for value in found if not value.is_weak]:
        # `CITY MUSEUM` and `MUSEUM OF ART` are museums, and `MUSEUM SUPPLIES` isn't.
        is_head = any(not value.is_weak and words[end : end + 1] in ([], ["OF"]) for _, end, value in phrases)
        is_direct = is_head or any(value.leads or value.label in PLAIN_TRADES for value in strong)
    else:
        strong = [value for word in words if len(word) >= MIN_GLUED_NAME for value in _inside(word)] or _cut_off(words)
        is_head, is_direct = False, bool(strong) and strong[0].leads and len(words[-1]) > GLUED
    if (
        not strong
        and words[0] not in lexicon().lists["given_names"]
        and len(words[0]) > 2
        and (label := brand_within(words))
    ):
        return label, DISPUTED
    values = [value for value in strong or found if value.label != NO_TRADE]
    if not values:
        return "", 0
    chosen = values[0] if values[0].leads else values[-1]
    if len({value.label.partition(".")[0] for value in values}) > 1:
        return (chosen.label, AGREED if is_head and not chosen.leads else DISPUTED) if strong else ("", 0)
    return chosen.label, WEAK if not strong else AGREED if is_direct else INDIRECT
