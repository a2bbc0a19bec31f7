"""One line of a statement, taken apart: how the money moved, who the other party is, and what the text says it was.

`COMPRA ELO DEBITO MP *PADARIASOL 0412 RECIFE BR` is words of the payment rail, a processor, the name, a reference and
a place. The texts come with their references masked, so that each is read once.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from nudge_core.enrichment.lexicon import Brand, key_of, lexicon, plain, words_of
from nudge_core.enrichment.trades import AGREED, BRAND, INDIRECT, NO_TRADE, WEAK, find_brand, trade_of

BREAK, STAR = "|", "*"
REMEMBERED = 2**17  # many texts end alike, and most come again in the next shard or month
MAX_LENGTH = 200
MAX_PROCESSOR = 4  # letters before a star that are taken for a processor that we don't know
MAX_PLACE_WORDS = 3
MAX_STUB = 3
MIN_LOCATED = 28
DOMAINS = re.compile(r"\bWWW\b\.?|HTTPS?://|\.(?:COM?|ORG|NET|GOV)\b(?:\.(?:BR|UK?|AU)?\b)?|\.(?:CA|IO|UK|TV|EU|C)\b")
BREAKS = re.compile(r"#+|[,;:(|@]|\s\s+|\s-\s")
TOKENS = re.compile(r"[^\W_]+|[*&|]")
GLUED_FORM = re.compile(r"(.{6,}?)(LTDA?|LIMITED|EIRELI?)")
VOWELS = frozenset("AEIOUY")
# A card network's 22 characters of name, then the town and the country or state.
LOCATED = re.compile(r"(.{22}) ([A-Z][A-Z .-]{2,13}?) +(?:[A-Z]{2}|BRA|GBR|USA|CAN)")
MONTH = re.compile(r"\d\d?(?:JAN|FE[BV]|MAR|A[PB]R|MA[YI]|JU[NL]|AUG|AGO|SE[PT]|OCT|OUT|NOV|DE[CZ])")
# Beside these words stands who pays, or who is paid.
KINDS_WITH_A_PARTY = ("salary", "refund")
CHARGES = ("bank_fee", "interest")
# Beside these stands a place, or what the charge was for.
KINDS_WITHOUT_A_PARTY = ("cash", *CHARGES)
BILLERS = ("home.rent", "home.utilities", "communication", "education")
# After the other party's tax number stands their bank, whose name may speak of loans or savings.
THEIR_BANK = re.compile(r" - [•*#\d]{2,3}\.[•*#\d./-]{9,15} - .*")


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


class Descriptor(NamedTuple):
    """`kind` is what the bank's own wording says it is, such as `salary` or `cash`. `memo` is a label from the rest."""

    party: Party = Party()
    rail: str = ""
    kind: str = ""
    is_refund: bool = False
    memo: str = ""


def _tokens(text: str) -> list[str]:
    return TOKENS.findall(BREAKS.sub(BREAK, DOMAINS.sub(BREAK, text) if "." in text or "WWW" in text else text))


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
        if at in wording:
            rails.add(rail or "filler")
        if at in wording or token in (BREAK, STAR):
            continue
        following = tokens[at + 1] if at + 1 < len(tokens) else ""
        if rail is None:
            if not (_is_number(token) or (at and tokens[at - 1].isdigit() and token in known.lists["months"])):
                return at, rails
        elif rail == "filler" and not rails and not (at and following == BREAK):
            return at, rails
        # `CARD FACTORY` and `99` are brands. `DD` can be a rail's code as well.
        may_be_brand = token in known.brands or token + following.replace("&", "") in known.brand_starts
        found = may_be_brand and find_brand(tokens[at:])
        if found and (found[1] > 1 or not (rail or found[0].is_ambiguous) or _is_alone(tokens[at + 1 :])):
            return at, rails
        if following == STAR and token in known.lists["processors"]:
            return at, rails
        if rail:
            rails.add(rail)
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
        is_word = token.isalpha() and token.strip("ABCDEF")
        if token in (BREAK, STAR) or (
            words and (token in lists["after_name"] or (not is_word and _is_reference(token)))
        ):
            if words:
                break
        else:
            words.append(token if is_word or _is_number(token) else token.rstrip("0123456789"))
    form = ""
    while len(words) > 1:
        place = 0
        for count in range(1, min(MAX_PLACE_WORDS + 1, len(words))):
            place = count if "".join(words[-count:]) in lists["places"] else place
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
    if not words:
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


def _is_anothers_charge(tokens: Sequence[str], start: int, end: int) -> bool:
    """Whether the words of a fee or of interest belong to a payment to someone else than the bank."""
    known, phrase = lexicon(), "".join(tokens[start:end])
    rest = [word for word in (*tokens[:start], *tokens[end:]) if word.isalpha() and word not in known.rails]
    if phrase in known.lists["shared_charges"]:
        return any(len(word) > 1 and word not in known.banking for word in rest)
    name, rails = _skip_rail(tokens[:start], set())
    if "transfer" in rails and start > name + 1 and find_party(tuple(tokens[name:start])).is_person:
        return True
    if phrase not in known.lists["added_to_bills"] or not rest:
        return False
    labels = [value.label for _, _, value in known.words.find(rest) if not value.is_weak]
    labels += [brand.label for word in rest if (brand := known.brands.get(word)) and not brand.is_ambiguous]
    return any(label.startswith(BILLERS) for label in labels) or "rent" in map(known.kinds.values.get, rest)


def _wording(tokens: Sequence[str]) -> list[tuple[int, int, str]]:
    """The bank's phrases. An abbreviation such as `SAL` or `TAR` may as well be a word of a shop's name."""
    known = lexicon()
    phrases = [found for found in known.kinds.find(tokens) if found[2] != NO_TRADE]
    phrases = [found for found in phrases if found[2] not in CHARGES or not _is_anothers_charge(tokens, *found[:2])]
    if phrases and tokens[phrases[-1][0]] in known.lists["after_employer"]:
        phrases = [found for found in phrases if found[2] not in ("loan", "old_loan", "mortgage")]
    unsure = [found for found in phrases if found[1] == found[0] + 1 and tokens[found[0]] in known.lists["unsure"]]
    if not unsure:
        return phrases
    is_bought = any(token == STAR or known.rails.get(token) == "purchase" for token in tokens[: unsure[0][0]])
    if is_bought or (unsure[0][0] and not _skip_rail(tokens[: unsure[0][0]], set())[1]) or trade_of(tokens)[1] > WEAK:
        return [found for found in phrases if found not in unsure]
    return phrases


def _memo(tokens: Sequence[str], party: Party) -> str:
    """What the words around the name suggest, as a reference such as `SCHOOL TRIP` does."""
    known = lexicon()
    if all(token in party.key for token in known.words.first_words.intersection(tokens)):
        return ""
    label, confidence = trade_of([t for t in tokens if t != BREAK and not (party.is_person and t in party.key)])
    return label if confidence >= AGREED else ""


@lru_cache(REMEMBERED)
def describe(shape: str) -> Descriptor:
    known, text = lexicon(), THEIR_BANK.sub("", plain(shape[:MAX_LENGTH]).strip())
    tokens = _tokens(text)
    phrases = [] if known.kinds.first_words.isdisjoint(tokens) else _wording(tokens)
    wording = {at for start, end, kind in phrases if kind in KINDS_WITH_A_PARTY for at in range(start, end)}
    start, rails = _skip_rail(tokens, wording)
    if not start and not phrases and len(text) > MIN_LOCATED and (located := LOCATED.fullmatch(text)):
        tokens = _tokens(located[1])
    end = min((at for at in wording if at > start), default=len(tokens)) if wording else len(tokens)
    while end > start and tokens[end - 1] == BREAK:
        end -= 1
    party = find_party(tuple(tokens[start:end]))
    for code in known.lists["rail_codes"].intersection(tokens):
        rails.add(known.rails[code])
    rail = (
        "purchase" if "purchase" in rails else "bill" if "bill" in rails else "transfer" if "transfer" in rails else ""
    )
    kind, is_refund = "", False
    if phrases:
        start, end, kind = min(phrases, key=lambda found: known.kind_order[found[2]])
        kind, is_refund = kind.replace("refund", ""), any(found[2] == "refund" for found in phrases)
    if (
        kind == "card_bill"
        and (biller := find_party(tuple(tokens[end:]))).confidence > WEAK
        and "card" not in biller.label
    ):
        party, kind = biller, ""  # `FATURA CLARO` is a phone bill
    elif kind == "loan" and rail == "transfer" and party.is_person:
        kind = "old_loan"  # between friends, the word may as well stand for paying one back
    elif kind == "own":
        party = Party()
    elif kind in KINDS_WITHOUT_A_PARTY and (rail != "purchase" or kind != "cash"):
        party = Party(readable(tokens[start:end]), key_of(tokens[start:end]))
    is_open = party.confidence <= WEAK and rail != "purchase" and not kind
    return Descriptor(party, rail, kind, is_refund, _memo(tokens, party) if is_open else "")
