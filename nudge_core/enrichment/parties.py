"""Who the other party of a payment is, from the words of a line that follow the bank's own."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from nudge_core.enrichment.lexicon import Brand, key_of, lexicon, words_of
from nudge_core.enrichment.trades import BRAND, INDIRECT, WEAK, find_brand, trade_of

BREAK, STAR = "|", "*"
REMEMBERED = 2**17  # many texts end alike
MAX_PROCESSOR = 4  # letters before a star that are taken for a processor that we don't know
MAX_ENDING_WORDS = 3
MIN_PHRASE = 6  # letters; initials may spell a shorter entry
MAX_STUB = 3
NAME_WIDTH = 22  # of a card network's field
GLUED_FORM = re.compile(r"(.{6,}?)(LTDA?|LIMITED|EIRELI?)")
VOWELS = frozenset("AEIOUY")
MONTH = re.compile(r"\d\d?(?:JAN|FE[BV]|MAR|A[PB]R|MA[YI]|JU[NL]|AUG|AGO|SE[PT]|OCT|OUT|NOV|DE[CZ])")


class Party(NamedTuple):
    """`name` is readable, and empty if the text has none. `label` is what the name suggests.

    A business trades, and may be one person with a card terminal. A firm has a name that no person has.
    """

    name: str = ""
    key: str = ""
    label: str = ""
    confidence: int = 0
    is_brand: bool = False
    is_business: bool = False
    is_person: bool = False
    is_firm: bool = False


def is_number(word: str) -> bool:
    """Or a reference, or a date. `7ELEVEN` and `O2` are names."""
    if word.isalpha() or word in "&*":
        return False
    return sum(map(str.isalpha, word)) < 4 or bool(MONTH.fullmatch(word)) or not word.strip("0123456789").isalpha()


def _is_reference(word: str) -> bool:
    """Of a word that isn't the first of a name. A hexadecimal one may have few digits, or none."""
    return is_number(word) or (not word.strip("0123456789ABCDEF") and (not word.isalpha() or len(word) > 4))


def is_alone(rest: Sequence[str]) -> bool:
    """Whether nothing more of a name follows."""
    return not rest or rest[0] == STAR or all(token == BREAK or is_number(token) for token in rest)


def _past_processor(tokens: Sequence[str]) -> tuple[Sequence[str], bool]:
    """`SQ *CORNER CAFE` is the cafe, but `SHOPEE *A SELLER` is Shopee. Also, whether there was a processor."""
    processors = lexicon().lists["processors"]
    star = tokens.index(STAR) if STAR in tokens[:4] else 0
    if not star:
        lists = lexicon().lists
        is_prefix = tokens and tokens[0] in lists["bare_processors"] and not is_alone(tokens[1:])
        return (tokens[1:], True) if is_prefix and tokens[1] not in lists["trailing"] else (tokens, False)
    before, after = [token for token in tokens[:star] if token != BREAK], tokens[star + 1 :]
    code = "".join(before)
    if not is_alone(after) and (code in processors or (len(code) <= MAX_PROCESSOR and not find_brand(before))):
        return _past_processor(after[1:] if after[0] == BREAK else after)[0], True
    return tokens, False


def _ending(words: Sequence[str], listed: frozenset[str]) -> int:
    """How many of the last words, but never the first, make the longest of these entries."""
    found, joined = 0, ""
    for count in range(1, min(MAX_ENDING_WORDS + 1, len(words))):
        joined = words[-count] + joined
        found = count if joined in listed and (count == 1 or len(joined) >= MIN_PHRASE) else found
    return found


def _ends_in_a_state(words: Sequence[str]) -> bool:
    """`VA` and `AR` may be all that a narrow field left of a word."""
    lists, last = lexicon().lists, words[-1]
    if last not in lists["states"] or len(words) < 3:
        return False
    is_too_long = len(" ".join(words)) > NAME_WIDTH and words[0] not in lists["given_names"]
    return is_too_long or last not in lists["unsure_states"] or bool(_ending(words[:-1], lists["places"]))


def _unlisted_town(words: Sequence[str]) -> int:
    """How many of the words before a state's code are a town that no list of ours has."""
    known = lexicon()
    if len(words) < 2 or words[-1] in known.words.values or words[-1] in known.lists["firms"]:
        return 0
    found = find_brand(words)
    count = 2 if len(words) > 2 and words[-2] in known.lists["town_starts"] else 1
    return min(count, len(words) - (found[1] if found else 0))


def _without_endings(words: list[str]) -> tuple[list[str], str]:
    """Without its place, its legal form and the bank's closing words. The form is returned too."""
    known, form, is_before_state = lexicon(), "", False
    lists = known.lists
    while len(words) > 1:
        is_state = not form and _ends_in_a_state(words)
        place = _ending(words, lists["places"])
        # `PADARIA RECIFE` and `UNIVERSITY OF LEEDS` need their places.
        is_a_trades = len(words) - place == 1 and words[0] in known.words.values
        if words[-1] in lists["legal_forms"]:
            form, count = words[-1], 1
        elif place and not is_a_trades:
            count = 0 if words[-place - 1] in lists["links"] else place
        else:
            count = _ending(words, lists["trailing"]) or is_state or (is_before_state and _unlisted_town(words))
        if not count:
            break
        words, is_before_state = words[:-count], is_state
    return words, form


def _name_words(tokens: Sequence[str]) -> tuple[list[str], str]:
    """The name without what follows it, and its legal form, such as LTDA, if it had one."""
    lists, words = lexicon().lists, list[str]()
    for token in tokens:
        is_word = token.isalpha() and token.strip("ABCDEF")
        if token in (BREAK, STAR) or (
            words and (token in lists["after_name"] or (not is_word and _is_reference(token)))
        ):
            if words:
                break
        else:
            words.append(token if is_word or is_number(token) else token.rstrip("0123456789"))
    words, form = _without_endings(words)
    if len(words) == 1 and (glued := GLUED_FORM.fullmatch(words[0])):
        return [glued[1]], glued[2]
    return words, form


def _is_person(words: Sequence[str]) -> bool:
    lists, first = lexicon().lists, words[0]
    if not lists["firms"].isdisjoint(words):
        return False
    if first in lists["titles"] or first in lists["given_names"]:
        return True
    if len(words) == 1:
        return any(first[:n] in lists["given_names"] for n in range(3, 10)) and len(first) > 11
    has_initial = len(words) <= 3 and (len(first) == 1 or len(words[-1]) == 1) and "&" not in words
    return has_initial or (words[-1] in lists["surnames"] and len(words) > 2 and words[-2] in lists["surnames"])


def readable(words: Sequence[str]) -> str:
    links = lexicon().lists["links"]
    cased = [
        word.lower() if word in links else word if VOWELS.isdisjoint(word) else word.capitalize() for word in words
    ]
    name = " ".join(cased)
    return name[0].upper() + name[1:]


def _is_the_brand(brand: Brand, rest: Sequence[str]) -> bool:
    """Whether the words after a brand leave it that brand. `TESCO PHARMACY` and `SHELL BEACH CAFE` are others."""
    lists = lexicon().lists
    rest = [word for word in rest if word not in lists["branch"] and word not in lists["places"]]
    other, confidence = trade_of(rest)
    if other == brand.label or not rest:
        return True
    category = other.partition(".")[0]
    is_same_trade = category in (brand.label.partition(".")[0], "leisure") and "fuel" not in other
    return not brand.is_ambiguous and (confidence < INDIRECT or is_same_trade)


@lru_cache(REMEMBERED)
def find_party(tokens: Sequence[str]) -> Party:
    known = lexicon()
    # Most distinct texts are of transfers between people.
    is_plain_name = len(tokens) > 1 and tokens[0] in known.lists["given_names"] and known.telling.isdisjoint(tokens)
    if is_plain_name and "".join(tokens).isalpha() and tokens[0] + tokens[1] not in known.brand_starts:
        return Party(readable(tokens), key_of(tokens), is_person=True)
    tokens, has_processor = _past_processor(tokens)
    words, form = _name_words(tokens)
    if not words or (len(words) == 1 and words[0] in known.lists["field_names"]):
        return Party()
    # A brand may run on past a star or a domain: `UBER *EATS`, `APPLE.COM/BILL`.
    found = find_brand(words)
    if len(tokens) > len(words):
        longer = find_brand([token for token in tokens[:6] if token not in (BREAK, STAR)])
        found = longer if longer and longer[1] > (found[1] if found else 0) else found
    if found and _is_the_brand(brand := found[0], words[found[1] :]):
        return Party(brand.name, key_of(words_of(brand.name)), brand.label, BRAND, True, True, False, True)
    label, confidence = trade_of(words)
    # A surname that was cut short can look like a trade or a legal form: `ANA LIMA BAR`, `ANA LIMA SA`.
    is_full_name = len(words) + bool(form) > 2 and words[0] in lexicon().lists["given_names"]
    if label and is_full_name and len(words[-1]) <= MAX_STUB and not trade_of(words[:-1])[0]:
        label, confidence = "", 0
    has_form = len(form) > (2 if is_full_name else 0)
    is_person = confidence <= WEAK and not has_form and _is_person(words)
    is_firm = has_form or confidence > WEAK or not known.lists["firms"].isdisjoint(words)
    return Party(readable(words), key_of(words), label, confidence, False, is_firm or has_processor, is_person, is_firm)
