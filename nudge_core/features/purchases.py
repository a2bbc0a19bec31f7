"""A month's purchases as arrays, which its activity, its purchase mix and the review queue are all read from."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nudge_core.features.entries import Entries
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import MISSING, Coded
from nudge_core.numeric.threads import in_threads

WAYS = ("channel", "entry_mode", "state", "country")
# `kind` is the MCC, or the category where there is none. A feed without clock times has no `daypart`.
BLOCKS = ("kind", "daypart", *WAYS)
DAYPARTS = ("night", "morning", "afternoon", "evening")
DAY = 86_400


@dataclass(frozen=True)
class Purchases:
    """In order of customer. `row` is each one's place among the transactions.

    `size` is of `Entries.log_amounts`. `shop` is the MCC, else the merchant, else the category.
    """

    row: Array
    customer: Coded
    blocks: dict[str, Coded]
    shop: Coded
    size: Array
    second: Array
    is_transport: Array


def code_purchases(entries: Entries) -> Purchases:
    rows = np.flatnonzero(entries.is_purchase)
    category, merchant = entries.category.take(rows), entries.merchant.take(rows)
    second = entries.moment.take(rows).astype("datetime64[s]").view(np.int64)
    of_day = (second % DAY).astype(np.int32)
    daypart = Coded(np.where(of_day == 0, np.int32(MISSING), of_day // (DAY // len(DAYPARTS))), pa.array(DAYPARTS))
    row = entries.row.take(rows)
    mcc, *ways = in_threads(lambda column: Coded.of(entries.source[column]).take(row), ("mcc", *WAYS))
    return Purchases(
        row=row,
        customer=entries.customer.take(rows),
        blocks=dict(zip(BLOCKS, (mcc.or_else(category), daypart, *ways), strict=True)),
        shop=mcc.or_else(merchant).or_else(category),
        size=entries.log_amounts(entries.units.take(rows)),
        second=second,
        is_transport=category.is_in(pa.array(["transport"])),
    )
