"""One line of a statement, taken apart: how the money moved, who the other party is, and what the text says it was.

`COMPRA ELO DEBITO MP *PADARIASOL 0412 RECIFE BR` is words of the payment rail, a processor, the name, a reference and
a place. The texts come with their references masked, so that each is read once.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from nudge_core.enrichment.lexicon import Brand, key_of, lexicon, plain, words_of
from nudge_core.enrichment.trades import BRAND, INDIRECT, NO_TRADE, WEAK, find_brand, trade_of

BREAK, STAR = "|", "*"
MAX_LENGTH = 200
MAX_PROCESSOR = 4  # letters before a star that are taken for a processor that we don't know
MAX_PLACE_WORDS = 3
MAX_STUB = 3
MIN_LOCATED = 28
DOMAINS = re.compile(r"\bWWW\b\.?|HTTPS?://|\.(?:COM?|ORG|NET|GOV)\b(?:\.(?:BR|UK?|AU)?\b)?|\.(?:CA|IO|UK|TV|EU|C)\b")
TOKENS = re.compile(r"[^\W_]+|[*&]|#+|[,;:(|@]|\s\s+|\s-\s|_(?=\*)")
# A card network's 22 characters of name, then the town and the country or state.
LOCATED = re.compile(r"(.{22}) ([A-Z][A-Z .-]{2,13}?) +(?:[A-Z]{2}|BRA|GBR|USA|CAN)")
MONTH = re.compile(r"\d\d?(?:JAN|FE[BV]|MAR|A[PB]R|MA[YI]|JU[NL]|AUG|AGO|SE[PT]|OCT|OUT|NOV|DE[CZ])")
RAIL_ORDER = ("purchase", "bill", "transfer")
# Beside these words stands who pays, or who is paid.
KINDS_WITH_A_PARTY = ("salary", "refund")
# Beside these stands a place, or what the charge was for.
KINDS_WITHOUT_A_PARTY = ("cash", "bank_fee", "interest")


class Party(NamedTuple):
    """`name` is readable, and empty if the text has none. `label` is what the name suggests."""

    name: str = ""
    key: str = ""
    label: str = ""
    confidence: int = 0
    is_brand: bool = False
    is_business: bool = False
    is_person: bool = False


class Descriptor(NamedTuple):
    """`kind` is what the bank's own wording says it is, such as `salary` or `cash`. `memo` is a label from the rest."""

    party: Party = Party()
    rail: str = ""
    kind: str = ""
    is_refund: bool = False
    memo: str = ""


def _tokens(text: str) -> list[str]:
    found = TOKENS.findall(DOMAINS.sub("  ", text) if "." in text or "WWW" in text else text)
    return [token if token[0].isalnum() or token in "*&" else BREAK for token in found]


def _is_number(word: str) -> bool:
    """Or a reference, or a date. `7ELEVEN` and `O2` are names."""
    if word.isalpha() or word in "&*":
        return False
    return sum(map(str.isalpha, word)) < 4 or bool(MONTH.fullmatch(word)) or not word.strip("0123456789").isalpha()


def _is_reference(word: str) -> bool:
    """Of a word that isn't the first of a name. A hexadecimal one may have few digits, or none."""
    return _is_number(word) or (not word.strip("0123456789ABCDEF") and (not word.isalpha() or len(word) > 4))


def _skip_rail(tokens: Sequence[str], wording: set[int]) -> tuple[int, set[str]]:
    """Where the name starts, and the rails that the words before it speak of."""
    known, rails = lexicon(), set[str]()
    for at, token in enumerate(tokens):
        rail = known.rails.get(token)
        if token in (BREAK, STAR) or at in wording:
            rails |= {rail or "filler"} if at in wording else set()
            continue
        is_skipped = (
            rail and (rail != "filler" or rails or (at and tokens[at + 1 : at + 2] == [BREAK]))
        ) or _is_number(token)
        is_skipped = is_skipped or (token in known.lists["months"] and at > 0 and tokens[at - 1].isdigit())
        if not is_skipped:
            return at, rails
        # `CARD FACTORY` and `99` are brands. `DD` and `BP` can be a rail's code as well.
        found = find_brand(tokens[at:]) if token in known.brand_starts else None
        if found and (found[1] > 1 or not (rail or found[0].is_ambiguous) or _is_alone(tokens[at + 1 :])):
            return at, rails
        if token in known.lists["processors"] and tokens[at + 1 : at + 2] == [STAR]:
            return at, rails
        rails |= {rail} if rail else set()
    return len(tokens), rails


def _is_alone(rest: Sequence[str]) -> bool:
    """Whether nothing more of a name follows."""
    return not rest or rest[0] == STAR or all(token == BREAK or _is_number(token) for token in rest)


def _past_processor(tokens: Sequence[str]) -> tuple[Sequence[str], bool]:
    """`SQ *CORNER CAFE` is the cafe, but `SHOPEE *A SELLER` is Shopee. Also, whether there was a processor."""
    processors = lexicon().lists["processors"]
    star = tokens.index(STAR) if STAR in tokens[:4] else 0
    if not star:
        lists = lexicon().lists
        is_prefix = tokens and tokens[0] in lists["bare_processors"] and not _is_alone(tokens[1:])
        return (tokens[1:], True) if is_prefix and tokens[1] not in lists["trailing"] else (tokens, False)
    before, after = [token for token in tokens[:star] if token != BREAK], tokens[star + 1 :]
    code = "".join(before)
    if not _is_alone(after) and (code in processors or (len(code) <= MAX_PROCESSOR and not find_brand(before))):
        return _past_processor(after[1:] if after[0] == BREAK else after)[0], True
    return tokens, False


def _name_words(tokens: Sequence[str]) -> tuple[list[str], str]:
    """The name without what follows it, and its legal form, such as LTDA, if it had one."""
    lists, words = lexicon().lists, list[str]()
    for token in tokens:
        if token in (BREAK, STAR) or (words and (token in lists["after_name"] or _is_reference(token))):
            if words:
                break
        else:
            words.append(token.rstrip("0123456789") if not _is_number(token) else token)
    form = ""
    while len(words) > 1:
        place = next(
            (n for n in range(min(MAX_PLACE_WORDS, len(words) - 1), 0, -1) if "".join(words[-n:]) in lists["places"]), 0
        )
        if words[-1] in lists["legal_forms"]:
            form = words[-1]
        elif place and not (len(words) - place == 1 and words[0] in lexicon().words.values):
            # `UNIVERSITY OF LEEDS` and `PADARIA RECIFE` need their places.
            if words[-place - 1] in lists["links"]:
                break
            del words[len(words) - place + 1 :]
        elif words[-1] not in lists["trailing"]:
            break
        words.pop()
    if len(words) == 1 and (glued := re.fullmatch(r"(.{6,}?)(LTDA?|LIMITED|EIRELI?)", words[0])):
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
    return " ".join(
        word.lower() if at and word in links else word.capitalize() if set(word) & set("AEIOUY") else word
        for at, word in enumerate(words)
    )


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


def find_party(tokens: Sequence[str]) -> Party:
    tokens, has_processor = _past_processor(tokens)
    words, form = _name_words(tokens)
    if not words:
        return Party()
    label, confidence = trade_of(words)
    # A brand may run on past a star or a domain: `UBER *EATS`, `APPLE.COM/BILL`.
    leading = [token for token in tokens[:6] if token not in (BREAK, STAR)]
    if found := max(filter(None, map(find_brand, (words, leading))), key=lambda each: each[1], default=None):
        brand, count = found
        if _is_the_brand(brand, words[count:]):
            return Party(brand.name, key_of(words_of(brand.name)), brand.label, BRAND, True, True)
    # A surname that was cut short can look like a trade or a legal form: `ANA LIMA BAR`, `ANA LIMA SA`.
    is_full_name = len(words) + bool(form) > 2 and words[0] in lexicon().lists["given_names"]
    if is_full_name and len(words[-1]) <= MAX_STUB and not trade_of(words[:-1])[0]:
        label, confidence = "", 0
    has_form = len(form) > (2 if is_full_name else 0)
    is_person = confidence <= WEAK and not has_form and _is_person(words)
    is_business = has_form or has_processor or confidence > WEAK or not lexicon().lists["firms"].isdisjoint(words)
    return Party(readable(words), key_of(words), label, confidence, False, is_business, is_person)


def _wording(tokens: Sequence[str]) -> list[tuple[int, int, str]]:
    """The bank's phrases. An abbreviation such as `SAL` or `TAR` may as well be a word of a shop's name."""
    known = lexicon()
    phrases = [found for found in known.kinds.find(tokens) if found[2] != NO_TRADE]
    unsure = [found for found in phrases if found[1] == found[0] + 1 and tokens[found[0]] in known.lists["unsure"]]
    if not unsure:
        return phrases
    is_bought = any(token == STAR or known.rails.get(token) == "purchase" for token in tokens[: unsure[0][0]])
    if is_bought or (unsure[0][0] and not _skip_rail(tokens[: unsure[0][0]], set())[1]) or trade_of(tokens)[1] > WEAK:
        return [found for found in phrases if found not in unsure]
    return phrases


def describe(shape: str, party_of: Callable[[Sequence[str]], Party] = find_party) -> Descriptor:
    """`party_of` may remember its answers, since many texts end alike."""
    known, text = lexicon(), plain(shape[:MAX_LENGTH]).strip()
    tokens = _tokens(text)
    phrases = _wording(tokens)
    wording = {at for start, end, kind in phrases if kind in KINDS_WITH_A_PARTY for at in range(start, end)}
    start, rails = _skip_rail(tokens, wording)
    if not start and len(text) > MIN_LOCATED and (located := LOCATED.fullmatch(text)):
        tokens = _tokens(located[1])
    end = min((at for at in wording if at > start), default=len(tokens))
    party = party_of(tuple(tokens[start:end]))
    rails.update(known.rails[code] for code in known.lists["rail_codes"].intersection(tokens[start + 1 :]))
    rail = next((rail for rail in RAIL_ORDER if rail in rails), "")
    kinds = sorted((known.kind_order[kind], kind, start, end) for start, end, kind in phrases)
    _, kind, start, end = kinds[0] if kinds and kinds[0][1] != "refund" else (0, "", 0, 0)
    memo = ""
    if kind in KINDS_WITHOUT_A_PARTY and rail != "purchase" and (said := tokens[start:end]):
        party = Party(readable(said), key_of(said))
    elif party.confidence <= WEAK and rail != "purchase":
        name = party.name.upper().split()
        label, confidence = trade_of(
            [token for token in tokens if token != BREAK and not (party.is_person and token in name)]
        )
        memo = label if confidence >= INDIRECT else ""
    return Descriptor(party, rail, kind, any(found[1] == "refund" for found in kinds), memo)
