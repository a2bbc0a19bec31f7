"""The words that this bank puts before a name, learned from its own rows, for wording that no list of ours has.

Whatever stands before Netflix, Shell and Lidl alike is the bank's, in any language. So is what stands before many
people's first names. A shop's own words, such as `HOTEL`, come before brands of one kind only.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core.enrichment.descriptors import MAX_LENGTH, describe, shapes
from nudge_core.enrichment.lexicon import lexicon, plain
from nudge_core.enrichment.trades import WEAK, find_brand, trade_of
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import MISSING, Coded, Columns

CUSTOMERS = 300  # whose rows are enough to learn from
MAX_WORDS = 8
MAX_PREAMBLES = 200
MIN_CUSTOMERS = 3
MIN_BRANDS, MIN_CATEGORIES = 4, 3
MIN_FIRST_NAMES, MIN_SHARE_OF_PEOPLE = 8, 0.2
WORD, GAP = re.compile(r"[^\W\d_]+"), r"[\W\d_]"
PERSON = "person"
# What a preamble is replaced by, so that the rest of the line is read as on that rail.
RAIL_WORDS = {"purchase": "PURCHASE", "bill": "ACH", "transfer": "TRANSFER", "": ""}


@dataclass(frozen=True)
class Preambles:
    """`meanings` has the words of each, and what they say in words that we know."""

    meanings: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = (f"{GAP}+".join(each.split()) for each in sorted(self.meanings, key=len, reverse=True))
        return re.compile(f"{GAP}*(?:{'|'.join(longest_first)})(?={GAP}|$)")

    def reword(self, shape: str) -> str:
        found = self.meanings and self._pattern.match(shape)
        return f"{self.meanings[' '.join(WORD.findall(found[0]))]} {shape[found.end() :]}" if found else shape


NONE = Preambles()


def _hidden_name(shape: str) -> tuple[str, str, str] | None:
    """Of a line whose brand or first name wasn't taken for its party: the words before it, it, and its category."""
    party, known = describe(shape).party, lexicon()
    if party.is_brand:
        return None
    written = WORD.findall(shape[:MAX_LENGTH])
    words = [plain(word) for word in written]
    for at, word in enumerate(words[: MAX_WORDS + 1]):
        if (found := find_brand(words[at:])) and not found[0].is_ambiguous:
            return " ".join(written[:at]), found[0].name, found[0].label.partition(".")[0]
        if word in known.lists["given_names"]:
            return None if party.key.startswith(word) else (" ".join(written[:at]), word, PERSON)
    return None


def _could_be_the_banks(preamble: str) -> bool:
    known, last = lexicon(), plain(preamble).rpartition(" ")[2]
    is_a_shops = last in known.lists["before_names"] or last in known.lists["firms"] or trade_of([last])[1] > WEAK
    return bool(last) and (last in known.rails or not is_a_shops) and not describe(preamble).kind


def _is_for_people(preamble: str, names: set[str], lines: pa.Array) -> bool:
    """`BAKERY OF` comes before first names too, but a trade's word gives it away, or how many other words follow it."""
    if len(names) < MIN_FIRST_NAMES or describe(preamble).rail == "purchase":
        return False
    alone = Preambles({preamble: ""})
    rests = (rest for line in lines.to_pylist() if (rest := alone.reword(line)) != line)
    following = {word[0] for rest in rests if (word := WORD.search(rest))}
    return len(names) >= MIN_SHARE_OF_PEOPLE * len(following) and trade_of(plain(preamble).split())[1] <= WEAK


def _found_in(texts: Coded, customer: Coded, is_at_a_till: Array) -> Iterator[tuple[str, str]]:
    lines = shapes(texts.labels)
    line_of = np.append(lines.codes, MISSING)[texts.codes]
    hidden = {at: found for at, line in enumerate(lines.labels.to_pylist()) if (found := _hidden_name(line))}
    rows = pd.DataFrame({"line": line_of, "customer": customer.codes, "is_at_a_till": is_at_a_till})
    customers, names = defaultdict[str, set[int]](set), defaultdict[str, dict[str, str]](dict)
    for line, person, is_bought in rows[rows.line.isin(hidden)].drop_duplicates().itertuples(index=False):
        preamble, name, category = hidden[line]
        if category != PERSON or not is_bought:
            customers[preamble].add(person)
            names[preamble][name] = category
    for preamble, seen in names.items():
        if len(customers[preamble]) < MIN_CUSTOMERS or len(seen) < MIN_BRANDS or not _could_be_the_banks(preamble):
            continue
        said, kinds = describe(preamble), [category for category in seen.values() if category != PERSON]
        if _is_for_people(preamble, {name for name in seen if seen[name] == PERSON}, lines.labels):
            yield preamble, RAIL_WORDS["transfer"]
        elif len(kinds) >= MIN_BRANDS and len(set(kinds)) >= MIN_CATEGORIES:
            yield preamble, RAIL_WORDS[said.rail] + " REFUND" * said.is_refund


def learn_preambles(transactions: Columns, earlier: Preambles = NONE) -> Preambles:
    """From the rows of about CUSTOMERS customers. What was learned stays, so that merchants keep their names."""
    customer, instrument, code = (Coded.of(transactions[name]) for name in ("customer_id", "instrument", "mcc"))
    is_at_a_till = instrument.is_in(pa.array(["credit_card"])) | (code.codes != MISSING)
    found: dict[str, str] = {}
    for column in ("merchant", "description"):
        found.update(_found_in(Coded.of(transactions[column]).compact(), customer, is_at_a_till))
    new = sorted(found.keys() - earlier.meanings.keys())[: MAX_PREAMBLES - len(earlier.meanings)]
    return Preambles({**earlier.meanings, **{preamble: found[preamble] for preamble in new}})
