"""One line of a statement, taken apart: how the money moved, who the other party is, and what the text says it was.

`COMPRA ELO DEBITO MP *PADARIASOL 0412 RECIFE BR` is words of the payment rail, a processor, the name, a reference and
a place. The texts come with their references masked, so that each is read once.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nudge_core.enrichment.lexicon import key_of, lexicon, plain
from nudge_core.enrichment.parties import BREAK, STAR, Party, find_party, is_alone, is_number, readable
from nudge_core.enrichment.trades import AGREED, NO_TRADE, WEAK, find_brand, trade_of
from nudge_core.numeric.coded import Coded

MAX_LENGTH = 200
REMEMBERED = 2**19  # lines, in about 300 MB: most come again in the next shard or month
MIN_LONE_WORDS = 3  # of wording that has no sure word, such as `POINT OF SALE`
MIN_LOCATED = 28
DOMAINS = re.compile(r"\bWWW\b\.?|HTTPS?://|\.(?:COM?|ORG|NET|GOV)\b(?:\.(?:BR|UK?|AU)?\b)?|\.(?:CA|IO|UK|TV|EU|C)\b")
BREAKS = re.compile(r"#+|[,;:(|@\\]|\s\s+|\s-\s|^\[[A-Z]{2}\]|\bX{4,}(?![A-Z])")
SLASHED_RAIL = re.compile(r"^(?:(D)/(D)|(S)/(O))\b")
TOKENS = re.compile(r"[^\W_]+|[*&|]")
# A card network's 22 characters of name, then the town and the country or state.
LOCATED = re.compile(r"(.{22}) ([A-Z][A-Z .-]{2,13}?) +(?:[A-Z]{2}|BRA|GBR|USA|CAN)")
# Beside these words stands who pays, or who is paid.
KINDS_WITH_A_PARTY = ("salary", "refund")
UNSURE_RAILS = ("filler", "loose")
CHARGES = ("bank_fee", "interest")
# Beside these stands a place, or what the charge was for.
KINDS_WITHOUT_A_PARTY = ("cash", *CHARGES)
BILLERS = ("home.rent", "home.utilities", "communication", "education")
# These say nothing of the payment: the other party's bank, after their tax number, whose name may speak of loans or
# savings; and a fee that a purchase abroad includes.
REMARKS = re.compile(r" - [•*#\d]{2,3}\.[•*#\d./-]{9,15} - .*| (?:AMOUNT IN [A-Z]{3} |INCL(?:UDES|UDING|UI|USO)?\b).*")


class Descriptor(NamedTuple):
    """`kind` is what the bank's own wording says it is, such as `salary` or `cash`. `memo` is a label from the rest."""

    party: Party = Party()
    rail: str = ""
    kind: str = ""
    is_refund: bool = False
    memo: str = ""


def shapes(texts: pa.Array) -> Coded:
    """Texts that differ only in case, dates and references become one."""
    from nudge_core.enrichment.kernels import mask_references

    whole = texts.cast(pa.large_string())
    _, offsets, data = whole.buffers()
    masked = np.array(memoryview(data or b""), copy=True).view(np.uint8)
    mask_references(masked, np.frombuffer(offsets, np.int64)[whole.offset : whole.offset + len(whole) + 1].copy())
    rebuilt = pa.LargeStringArray.from_buffers(len(whole), offsets, pa.py_buffer(masked), offset=whole.offset)
    return Coded.of(pa.chunked_array([rebuilt]))


def _tokens(text: str) -> list[str]:
    text = SLASHED_RAIL.sub(r"\1\2\3\4", text) if text[1:2] == "/" else text
    return TOKENS.findall(BREAKS.sub(BREAK, DOMAINS.sub(BREAK, text) if "." in text or "WWW" in text else text))


def _leads_to_wording(tokens: Sequence[str], at: int, wording: set[int], has_begun: bool) -> bool:
    """Whether words that a name may have too are the bank's: `MOBILE PURCHASE`, but not `MOBILE NAILS`."""
    known = lexicon()
    for end in range(at, len(tokens)):
        token, rail = tokens[end], known.rails.get(tokens[end])
        if end in wording:
            return True
        if rail not in (None, *UNSURE_RAILS):
            return rail != "other" or (token not in known.lists["links"] and len(tokens[at]) > 1)
        if rail is None:
            is_sure = has_begun or (end - at >= MIN_LONE_WORDS and len(tokens[at]) > 1)
            return is_sure and (token == BREAK or is_number(token)) and not is_alone(tokens[end:])
    return False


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
        if rail is None and not is_number(token):
            return at, rails
        is_after_day = at > 0 and tokens[at - 1].isdigit() and token in known.lists["months"]
        is_unsure = (rail == "loose" and not is_after_day) or (rail == "filler" and not rails)
        if is_unsure and not _leads_to_wording(tokens, at, wording, at > 0):
            return at, rails
        # `CARD FACTORY` and `99` are brands. `DD` can be a rail's code as well.
        may_be_brand = token in known.brands or token + following.replace("&", "") in known.brand_starts
        found = may_be_brand and find_brand(tokens[at:])
        if found and (found[1] > 1 or not (rail or found[0].is_ambiguous) or is_alone(tokens[at + 1 :])):
            return at, rails
        if following == STAR and token in known.lists["processors"]:
            return at, rails
        if rail:
            rails.add(rail)
    return len(tokens), rails


def _past_the_reference(tokens: Sequence[str], start: int) -> int:
    """A payer's reference, which can be any words, may come first: `RECEIPT REF.MARCH 25 FROM ACME`."""
    is_referenced = "FROM" in tokens[start:-1] and "FROM" not in tokens[:start] and "REF" in tokens[:start]
    return len(tokens) - tokens[::-1].index("FROM") if is_referenced else start


def _is_anothers_charge(tokens: Sequence[str], start: int, end: int) -> bool:
    """Whether the words of a fee or of interest belong to a payment to someone else than the bank."""
    known, phrase = lexicon(), "".join(tokens[start:end])
    words = filter(str.isalpha, (*tokens[:start], *tokens[end:]))
    rest = [word for word in words if known.rails.get(word, "loose") == "loose"]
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
    words = [token for token in tokens if token != BREAK and known.rails.get(token) != "loose"]
    label, confidence = trade_of([word for word in words if not (party.is_person and word in party.key)])
    return label if confidence >= AGREED else ""


@lru_cache(REMEMBERED)
def describe(shape: str) -> Descriptor:
    known, text = lexicon(), REMARKS.sub("", plain(shape[:MAX_LENGTH]).strip())
    tokens = _tokens(text)
    phrases = [] if known.kinds.first_words.isdisjoint(tokens) else _wording(tokens)
    wording = {at for start, end, kind in phrases if kind in KINDS_WITH_A_PARTY for at in range(start, end)}
    start, rails = _skip_rail(tokens, wording)
    if not start and not phrases and len(text) > MIN_LOCATED and (located := LOCATED.fullmatch(text)):
        tokens = _tokens(located[1])
    start = _past_the_reference(tokens, start) if start else 0
    end = min((at for at in wording if at > start), default=len(tokens)) if wording else len(tokens)
    while end > start and (tokens[end - 1] == BREAK or (wording and tokens[end - 1] in known.lists["months"])):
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
    elif rail == "transfer" and not (kind or party.key or known.lists["self_service"].isdisjoint(tokens)):
        kind = "moved"
    is_open = party.confidence <= WEAK and rail != "purchase" and not kind
    return Descriptor(party, rail, kind, is_refund, _memo(tokens, party) if is_open else "")
