"""A month's rows as the steps of enrichment share them: arrays in order of customer, with what the bank said."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core.enrichment.labels import LABEL, MCC, SIGN, SOURCES, Verdicts, subcategory_code
from nudge_core.enrichment.meanings import label_by_text
from nudge_core.enrichment.texts import Texts, read_texts
from nudge_core.features.entries import Entries
from nudge_core.ingest import mcc
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import MISSING, Coded
from nudge_core.numeric.threads import in_threads
from nudge_core.taxonomy import Taxonomy

CONFIDENCE = {LABEL: 100, MCC: 95, SIGN: 0}
# These matter to a rule under whatever category the bank files them.
ANY_CATEGORY = ("gambling", "giving", "funeral", "cash", "insurance", "gym", "streaming", "goods", "travel")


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

    def text(self, column: str, rows: Array) -> Array:
        return self.texts[column][self.texts.of_row[rows]]

    def values(self, column: str, rows: Array) -> pa.ChunkedArray:
        return self.entries.source[column].take(self.entries.row[rows]).cast(pa.string())


def _add_subcategories(given: Verdicts, texts: Texts, of_row: Array, is_in: Array) -> None:
    """From text, where it agrees with the category. A subcategory that is there already stays."""
    for direction, rows in ((False, slice(None)), (True, np.flatnonzero(is_in))):
        said = Verdicts.of(given.taxonomy, label_by_text(texts, direction)[0], 0, 0)
        if (said.subcategory == MISSING).all():
            continue
        text = of_row[rows]
        fits = (said.category[text] == given.category[rows]) | (said.has(*ANY_CATEGORY)[text] & given.is_spending(rows))
        fits &= given.subcategory[rows] == MISSING
        given.subcategory[rows] = np.where(fits, said.subcategory[text], given.subcategory[rows])


def _tell_apart(given: Verdicts, texts: Texts, code: Coded, numbers: Array, description: Coded) -> None:
    """Netflix and a cable company share a code."""
    said = Verdicts.of(given.taxonomy, texts["label"], MCC, CONFIDENCE[MCC])
    for number, subcategories in mcc.BROAD.items():
        rows = np.flatnonzero(np.append(numbers == number, False)[code.codes] & (description.codes != MISSING))
        rows = rows[(given.source[rows] == MCC) & (said.has(*subcategories) & (said.source == MCC))[texts.of_row[rows]]]
        given.copy(rows, said, texts.of_row[rows])


def read_month(entries: Entries, taxonomy: Taxonomy) -> Month:
    columns = ("description", "feed", "instrument", "mcc", "category_source", "bank_category")
    description, feed, instrument, code, source, own_label = in_threads(entries.coded, columns)
    texts, is_in = read_texts(entries.merchant, description), entries.units > 0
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
    given.subcategory[~given.is_spending() & (sources == LABEL)] = MISSING
    if len(description.labels):
        _tell_apart(given, texts, code, numbers, description)
    _add_subcategories(given, texts, texts.of_row, is_in)
    labels = read_texts(Coded(own_label.codes, own_label.labels[:0]), own_label) if len(own_label.labels) else None
    if labels:
        _add_subcategories(given, labels, labels.of_row, is_in)
    is_card = instrument.is_in(pa.array(["credit_card"]))
    return Month(entries, texts, description, feed, is_card, code.codes != MISSING, given)
