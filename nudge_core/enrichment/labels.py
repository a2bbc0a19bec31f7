"""What a row can be called, and how we can know it. A label is `category` or `category.subcategory`."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import MISSING
from nudge_core.taxonomy import SUBCATEGORIES, Taxonomy

# In order of trust.
SOURCES = ("override", "label", "mcc", "match", "name", "merchant", "words", "model", "sign")
OVERRIDE, LABEL, MCC, MATCH, NAME, MERCHANT, WORDS, MODEL, SIGN = range(len(SOURCES))


def subcategory_code(subcategory: str | None) -> int:
    return SUBCATEGORIES.index(subcategory) if subcategory else MISSING


@dataclass
class Verdicts:
    """Of rows or of texts: positions in the taxonomy's categories, SUBCATEGORIES and SOURCES, and a percentage."""

    taxonomy: Taxonomy
    category: Array
    subcategory: Array
    source: Array
    confidence: Array

    @classmethod
    def of(cls, taxonomy: Taxonomy, labels: Iterable[str], source: Array | int, confidence: Array | int) -> Verdicts:
        """A category that the taxonomy lacks is `unclassified`, as is an empty label."""
        codes, distinct = pd.factorize(np.asarray(labels, dtype=object))
        known, parts = taxonomy.categories, [label.partition(".") for label in distinct]
        category = np.array([known.index(c if c in known else "unclassified") for c, _, _ in parts], np.int16)
        subcategory = np.array([subcategory_code(sub) for _, _, sub in parts], np.int8)
        is_known = np.array([c in known for c, _, _ in parts], bool)[codes]
        return cls(
            taxonomy,
            category[codes],
            subcategory[codes],
            np.where(is_known, source, SIGN).astype(np.int8),
            np.where(is_known, confidence, 0).astype(np.int8),
        )

    def code(self, category: str) -> int:
        return self.taxonomy.categories.index(category)

    def is_spending(self, rows: Array | slice = slice(None)) -> Array:
        return self.category[rows] < len(self.taxonomy.spending)

    def has(self, *subcategories: str, rows: Array | slice = slice(None)) -> Array:
        is_wanted = np.array([sub in subcategories for sub in (*SUBCATEGORIES, None)])
        return is_wanted[self.subcategory[rows]]

    def set(self, rows: Array, label: str, source: int, confidence: int) -> None:
        self.copy(rows, Verdicts.of(self.taxonomy, [label], source, confidence), 0)

    def copy(self, rows: Array, other: Verdicts, theirs: Array | int) -> None:
        self.category[rows], self.subcategory[rows] = other.category[theirs], other.subcategory[theirs]
        self.source[rows], self.confidence[rows] = other.source[theirs], other.confidence[theirs]
