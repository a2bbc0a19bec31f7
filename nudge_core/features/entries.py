"""A month's transactions as arrays in order of customer, which group several times as fast as a table of text."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import Coded, Columns, rows_by_person
from nudge_core.numeric.money import from_units, to_units
from nudge_core.numeric.threads import in_threads, side_by_side
from nudge_core.taxonomy import Taxonomy


@dataclass(frozen=True)
class Entries:
    """`row` is each one's place in `source`. `units` is its amount in cents, or whatever the last decimal is.

    A purchase is spending that isn't a refund. A free item counts, as it does on an invoice.
    """

    source: Columns
    row: Array
    customer: Coded
    category: Coded
    merchant: Coded
    moment: Array
    units: Array
    decimals: int
    is_purchase: Array

    def coded(self, column: str) -> Coded:
        """Another text column of the source."""
        return Coded.of(self.source[column]).take(self.row)

    def flag(self, column: str) -> Array:
        return self.source[column].to_numpy().take(self.row)

    def values(self, column: str, rows: Array) -> pa.Array:
        """Of a text column of the source."""
        whole, at = self.source[column], self.row[rows]
        is_coded = pa.types.is_dictionary(whole.type)
        return (Coded.of(whole).take(at).to_arrow() if is_coded else whole.take(at).combine_chunks()).cast(pa.string())

    def table(self, rows: Array, *more: str) -> pa.Table:
        """A few rows for SQL, with `more` text columns of the source."""
        coded = {"customer_id": self.customer, "category": self.category, "merchant": self.merchant}
        return pa.table(
            {
                **{name: column.take(rows).to_arrow().cast(pa.string()) for name, column in coded.items()},
                "timestamp": self.moment[rows],
                "amount": self.money(self.units[rows], 18),
                **{name: self.values(name, rows) for name in more},
            }
        )

    def log_amounts(self, units: Array) -> Array:
        """Of money out, 100 ln(1 + price) as whole numbers, so that sums ignore the order of rows."""
        return np.rint(100 * np.log1p(units / -(10**self.decimals))).astype(np.int16)

    def money(self, units: Array, digits: int = 38) -> pa.Array:
        return from_units(pa.array(units, pa.int64()), pa.decimal128(digits, self.decimals))


def code_entries(transactions: Columns, taxonomy: Taxonomy) -> Entries:
    """Of accepted transactions, whose amounts have at most 18 digits."""

    def by_customer() -> tuple[Array, Coded]:
        customer = Coded.of(transactions["customer_id"])
        row = rows_by_person(customer.codes)
        return row, customer.take(row)

    def money() -> tuple[Array, int]:
        amounts = transactions["amount"]
        return to_units(amounts), amounts.type.scale

    (row, customer), (units, decimals) = side_by_side(by_customer, money)
    category, merchant = in_threads(lambda name: Coded.of(transactions[name]).take(row), ("category", "merchant"))
    units, moment = in_threads(lambda values: values.take(row), (units, transactions["timestamp"].to_numpy()))
    is_purchase = (units <= 0) & category.is_in(pa.array(taxonomy.spending))
    return Entries(transactions, row, customer, category, merchant, moment, units, decimals, is_purchase)
