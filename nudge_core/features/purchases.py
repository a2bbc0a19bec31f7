"""A month's purchases as arrays, which its activity, its purchase mix and the review queue are all read from."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nudge_core.arrays import Array
from nudge_core.coded import MISSING, Coded, Columns, rows_by_person
from nudge_core.taxonomy import Taxonomy
from nudge_core.threads import in_threads

WAYS = ("channel", "entry_mode", "state", "country")
# `kind` is the MCC, or the category where there is none. A feed without clock times has no `daypart`.
BLOCKS = ("kind", "daypart", *WAYS)
DAYPARTS = ("night", "morning", "afternoon", "evening")
DAY = 86_400


@dataclass(frozen=True)
class Purchases:
    """In order of customer. `row` is each one's place among the transactions.

    `size` is 100 ln(1 + price) as a whole number, so that sums ignore the order of rows. `shop` is the MCC, else
    the merchant, else the category.
    """

    row: Array
    customer: Coded
    blocks: dict[str, Coded]
    shop: Coded
    size: Array
    second: Array
    is_transport: Array


def code_purchases(transactions: Columns, taxonomy: Taxonomy) -> Purchases:
    """A purchase is spending that isn't a refund. A free item counts, as it does on an invoice."""
    customer, category = (Coded.of(transactions[column]) for column in ("customer_id", "category"))
    amount = transactions["amount"].cast(pa.float64()).to_numpy()
    row = rows_by_person(customer.codes, (amount <= 0) & category.is_in(pa.array(taxonomy.spending)))
    customer, category = customer.take(row), category.take(row)
    size = np.rint(100 * np.log1p(np.abs(amount))).astype(np.int16).take(row)
    del amount
    second = transactions["timestamp"].to_numpy().take(row).astype("datetime64[s]").view(np.int64)
    of_day = (second % DAY).astype(np.int32)
    daypart = Coded(np.where(of_day == 0, np.int32(MISSING), of_day // (DAY // len(DAYPARTS))), pa.array(DAYPARTS))
    mcc, merchant, *ways = in_threads(lambda name: Coded.of(transactions[name]).take(row), ("mcc", "merchant", *WAYS))
    return Purchases(
        row=row.astype(np.int32),
        customer=customer,
        blocks=dict(zip(BLOCKS, (mcc.or_else(category), daypart, *ways), strict=True)),
        shop=mcc.or_else(merchant).or_else(category),
        size=size,
        second=second,
        is_transport=category.is_in(pa.array(["transport"])),
    )
