"""What a name says of its owner: a brand that we know, or words such as `PADARIA` and `PHARMACY`."""

from collections.abc import Sequence

from nudge_core.enrichment.lexicon import GLUED, Brand, Word, lexicon

MIN_GLUED_BRAND = 6
MIN_GLUED_NAME = 8
# Percentages: of a brand, of words that agree, of words that don't, and of a weak word.
BRAND, AGREED, DISPUTED, WEAK = 95, 90, 75, 50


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
    # `SUPERMERCADO` begins several brands, but is no sign of any.
    if found is None and key in known.cut_brands and not _is_only_a_trade(words):
        return known.cut_brands[key], len(words)
    return found


def _is_only_a_trade(words: Sequence[str]) -> bool:
    known = lexicon()
    return words[0] in known.words.values or words[0] in known.cut_words


def _glued_brand(key: str, whole: int, count: int) -> tuple[Brand, int] | None:
    """A brand with more after it in the same word: `NETFLIXCOM`, `RAIA570`."""
    known = lexicon()
    for length in range(len(key) - 1, max(whole, 1), -1):
        if brand := known.brands.get(key[:length]):
            rest = key[length:]
            is_long = length >= MIN_GLUED_BRAND and len(rest) > 2 and not brand.is_ambiguous
            if is_long or (length > 2 and (rest.isdigit() or rest in known.lists["branch"])):
                return brand, count
    return None


def _inside(word: str) -> list[Word]:
    """Processors drop the spaces: `PAESEDOCESROCHA`. A short word counts only at the start."""
    known, found, at = lexicon(), [], 0
    while at <= len(word) - GLUED + 1:
        for part, value in known.glued_words.get(word[at : at + GLUED - 1], ()):
            is_at_edge = at == 0 or at + len(part) == len(word)
            is_safe = len(part) > GLUED + 1 or (is_at_edge and (len(part) > GLUED or part in known.lists["glued"]))
            if is_safe and word.startswith(part, at):
                found.append(value)
                at += len(part) - 1
                break
        at += 1
    return found


def trade_of(words: Sequence[str]) -> tuple[str, int]:
    """A label and its confidence; or an empty one."""
    known = lexicon()
    found = [value for _, _, value in known.words.find(words)]
    strong = [value for value in found if not value.is_weak]
    if not strong:
        strong = [value for word in words if len(word) >= MIN_GLUED_NAME for value in _inside(word)]
    if not strong and words and words[-1] in known.cut_words and words[-1] not in known.lists["whole"]:
        is_cut = sum(map(len, words)) + len(words) > 2 * GLUED and words[-1] not in known.words.values
        strong = [known.cut_words[words[-1]]] if is_cut else []
    if not (values := strong or found):
        return "", 0
    chosen = values[0] if values[0].leads else values[-1]
    is_agreed = len({value.label.partition(".")[0] for value in values}) == 1
    if not strong:
        return (chosen.label, WEAK) if is_agreed else ("", 0)
    return chosen.label, AGREED if is_agreed else DISPUTED
