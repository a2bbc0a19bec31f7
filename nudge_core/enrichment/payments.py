"""The month's rows while they are being decided, and the few that later months look back at."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nudge_core.enrichment.labels import Verdicts
from nudge_core.enrichment.month import Month
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import Coded
from nudge_core.taxonomy import SUBCATEGORIES

LOOK_BACK_MONTHS = 2
NOTABLE = 3  # times the customer's mean purchase
MAX_COMPARED = 500
MIN_PART = 0.5
IN_PARTS = ("goods", "travel")


@dataclass(frozen=True)
class Payments:
    """The arrays change as steps settle rows. A merchant's code is MISSING where there is none."""

    rows: Month
    verdicts: Verdicts
    merchant: Coded
    is_private: Array
    is_reversed: Array

    def mean_purchase(self) -> Array:
        """Of each customer, in units."""
        rows = self.rows
        is_purchase = self.verdicts.is_spending() & (rows.units < 0)
        counts = np.bincount(rows.person, is_purchase, rows.people)
        return np.bincount(rows.person, -rows.units * is_purchase, rows.people) / np.maximum(counts, 1)

    def table(self, at: Array) -> pa.Table:
        rows, verdicts = self.rows, self.verdicts
        return pa.table(
            {
                "customer_id": rows.entries.customer.take(at).to_arrow(),
                "timestamp": rows.entries.moment[at],
                "amount": rows.entries.money(rows.units[at], 18),
                "merchant": self.merchant.take(at).to_arrow(),
                "category": Coded(verdicts.category[at], pa.array(verdicts.taxonomy.categories)).to_arrow(),
                "subcategory": Coded(verdicts.subcategory[at], pa.array(SUBCATEGORIES)).to_arrow(),
                "is_card": rows.is_card[at],
            }
        )


def is_nameless_transfer(payments: Payments, at: Array) -> Array:
    """Such as `TRANSFER 00771234`, which may be to the customer's other account."""
    texts = payments.rows.texts
    return ((texts["rail"] == "transfer") & (texts["key"] == ""))[texts.of_row[at]]


def without_the_busiest(payments: Payments, at: Array) -> Array:
    """Each of a customer's rows is compared with each of these. Whoever has very many is a business, and is spared."""
    person = payments.rows.person[at]
    return at[np.bincount(person)[person] <= MAX_COMPARED]


def notable_rows(payments: Payments, mean: Array, is_instalment: Array) -> Array:
    """Purchases that a later refund or instalment could belong to, and transfers whose other leg may follow."""
    rows, verdicts = payments.rows, payments.verdicts
    size = -rows.units / np.maximum(mean, 1)[rows.person]
    may_be_a_part = rows.is_card & verdicts.has(*IN_PARTS) & (size >= MIN_PART)
    is_notable = (size >= NOTABLE) | may_be_a_part | is_instalment
    is_notable[rows.open_rows] |= is_nameless_transfer(payments, rows.open_rows) & (size[rows.open_rows] > 0)
    return without_the_busiest(payments, np.flatnonzero(is_notable & verdicts.is_spending() & ~payments.is_reversed))


def same_amounts(person: Array, units: Array) -> Array:
    """A number that rows of one customer and size share. Others seldom do, so it only finds candidates."""
    return person.astype(np.int64) << 40 ^ np.abs(units)
