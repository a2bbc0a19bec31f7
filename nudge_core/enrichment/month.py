"""A month's rows as the steps of enrichment share them: arrays in order of customer, with what the bank said."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nudge_core.enrichment.labels import LABEL, MCC, SIGN, SOURCES, Verdicts, subcategory_code
from nudge_core.enrichment.meanings import label_by_text
from nudge_core.enrichment.preambles import Preambles
from nudge_core.enrichment.texts import Texts, read_texts
from nudge_core.features.entries import Entries
from nudge_core.ingest import mcc
from nudge_core.ingest.categories import named_subcategories
from nudge_core.ingest.mapping import TransactionSource, fold
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import MISSING, Coded
from nudge_core.numeric.threads import in_threads
from nudge_core.taxonomy import Taxonomy

BROAD_LABEL = r"(?i)[&/,+]|\s(and|or|e|ou)\s|fees.?taxes|^(food|debt|investment|aliment\S*)$"
CONFIDENCE = {LABEL: 100, MCC: 95, SIGN: 0}
# These matter to a rule under whatever category the bank files them.
ANY_CATEGORY = (
    *("gambling", "giving", "funeral", "cash", "insurance", "gym", "streaming", "goods", "travel", "fuel", "rent"),
    *("repairs", "legal", "mortgage", "person"),
)


@dataclass(frozen=True)
class Month:
    """`given` is each row's category as it was ingested, with the subcategory that goes with it."""

    entries: Entries
    texts: Texts
    description: Coded
    feed: Coded
    is_card: Array
    has_mcc: Array
    given: Verdicts

    @property
    def units(self) -> Array:
        return self.entries.units

    @property
    def person(self) -> Array:
        return self.entries.customer.codes

    @property
    def people(self) -> int:
        return len(self.entries.customer.labels)

    @cached_property
    def open_rows(self) -> Array:
        """Those that have neither a label nor a code that we know."""
        return np.flatnonzero(self.given.source == SIGN)

    @property
    def has_open_text(self) -> bool:
        """Whether a model of the text would have anything to do."""
        return bool((self.texts["key"] != "")[self.texts.of_row[self.open_rows]].any())

    @property
    def credits(self) -> tuple[int, int]:
        """How many rows the bank labelled as income, and how many of money in it left without a label."""
        is_pay = (self.given.category == self.given.code("income")) & (self.given.source == LABEL)
        return int(is_pay.sum()), int((self.units[self.open_rows] > 0).sum())

    def text(self, column: str, rows: Array) -> Array:
        return self.texts[column][self.texts.of_row[rows]]


def _add_subcategories(given: Verdicts, texts: Texts, of_row: Array, is_in: Array) -> None:
    """From text, where it agrees with the category. A subcategory that is there already stays."""
    for direction in (False, True):
        said = Verdicts.of(given.taxonomy, label_by_text(texts, direction)[0], 0, 0)
        if not (is_said := said.subcategory != MISSING).any():
            continue
        rows = np.flatnonzero(is_said[of_row] & (given.subcategory == MISSING) & (is_in | (not direction)))
        text = of_row[rows]
        fits = (said.category[text] == given.category[rows]) | (said.has(*ANY_CATEGORY)[text] & given.is_spending(rows))
        fits |= (given.category[rows] == given.code("unclassified")) & said.is_spending()[text]
        fits &= given.source[rows] != SIGN
        given.subcategory[rows[fits]] = said.subcategory[text[fits]]


def _tell_apart(given: Verdicts, texts: Texts, code: Coded, numbers: Array, description: Coded) -> None:
    """Netflix and a cable company share a code."""
    said = Verdicts.of(given.taxonomy, texts["label"], MCC, CONFIDENCE[MCC])
    for number, subcategories in mcc.BROAD.items():
        rows = np.flatnonzero(np.append(numbers == number, False)[code.codes] & (description.codes != MISSING))
        rows = rows[(given.source[rows] == MCC) & (said.has(*subcategories) & (said.source == MCC))[texts.of_row[rows]]]
        given.copy(rows, said, texts.of_row[rows])


def _as_mapped(given: Verdicts, feed: Coded, own_label: Coded, feeds: Sequence[TransactionSource]) -> None:
    """The subcategories that the configuration gives to the bank's labels, where a row's code or text gave none."""
    for source in feeds:
        if named := named_subcategories(source.categories):
            codes = [subcategory_code(named.get(fold(label))) for label in own_label.labels.to_pylist()]
            rows = np.flatnonzero(feed.is_in(pa.array([source.name])) & (given.subcategory == MISSING))
            given.subcategory[rows] = np.array([*codes, MISSING], np.int8)[own_label.codes[rows]]


def read_month(
    entries: Entries,
    taxonomy: Taxonomy,
    preambles: Preambles,
    feeds: Sequence[TransactionSource] = (),
    texts: Texts | None = None,
) -> Month:
    """`texts` are those of an earlier call on the same entries, which are most of the work."""
    columns = ("description", "feed", "instrument", "mcc", "category_source", "bank_category")
    description, feed, instrument, code, source, own_label = in_threads(entries.coded, columns)
    texts, is_in = texts or read_texts(entries.merchant, description, preambles), entries.units > 0
    numbers = pd.to_numeric(code.labels.to_pandas(), errors="coerce").to_numpy(float)
    by_code = [*map(subcategory_code, mcc.look_up(numbers, mcc.SUBCATEGORY_RANGES)), MISSING]
    sources = source.among(pa.array(SOURCES)).astype(np.int8)
    given = Verdicts(
        taxonomy,
        entries.category.among(pa.array(taxonomy.categories)).astype(np.int16),
        np.array(by_code, np.int8)[code.codes],
        sources,
        np.array([CONFIDENCE.get(each, 0) for each in range(len(SOURCES))], np.int8)[sources],
    )
    # A label that overrules the code takes its subcategory away.
    of_code = [
        taxonomy.categories.index(c) if c in taxonomy.categories else MISSING for c in mcc.look_up(numbers, mcc.RANGES)
    ]
    is_overruled = np.array([*of_code, MISSING], np.int16)[code.codes] != given.category
    given.subcategory[is_overruled & ~(given.is_spending() & given.has(*ANY_CATEGORY))] = MISSING
    if len(description.labels):
        _tell_apart(given, texts, code, numbers, description)
    _add_subcategories(given, texts, texts.of_row, is_in)
    if len(own_label.labels):
        _as_mapped(given, feed, own_label, feeds)
        # `Fees and taxes` is either, and `Food` may be a shop or a meal.
        is_plain = pc.invert(pc.match_substring_regex(own_label.labels, BROAD_LABEL))
        plain = Coded(np.arange(len(is_plain)), pc.if_else(is_plain, own_label.labels, ""))
        labels = read_texts(Coded(plain.codes, plain.labels[:0]), plain)
        _add_subcategories(given, labels, np.append(labels.of_row, -1)[own_label.codes], is_in)
    is_card = instrument.is_in(pa.array(["credit_card"]))
    return Month(entries, texts, description, feed, is_card, code.codes != MISSING, given)
