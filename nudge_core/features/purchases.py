"""A month's purchases as arrays, which its activity, its purchase mix and the review queue are all read from."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nudge_core.arrays import Array
from nudge_core.coded import MISSING, Coded, rows_by_person
from nudge_core.taxonomy import Taxonomy
from nudge_core.threads import in_threads

WAYS = ("channel", "entry_mode", "state", "country")
# `kind` is the MCC, or the category where there is none. A feed without clock times has no `daypart`.
BLOCKS = ("kind", "daypart", *WAYS)
DAYPARTS = ("night", "morning", "afternoon", "evening")
TEXT = ("customer_id", "category", "mcc", "merchant", *WAYS)
PURCHASE_COLUMNS = (*TEXT, "timestamp", "amount")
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


def code_purchases(transactions: pa.Table, taxonomy: Taxonomy) -> Purchases:
    """A purchase is spending that isn't a refund. A free item counts, as it does on an invoice."""
    text = dict(zip(TEXT, in_threads(lambda column: Coded.of(transactions[column]), TEXT), strict=True))
    amount, category, mcc = transactions["amount"].cast(pa.float64()).to_numpy(), text["category"], text["mcc"]
    row = rows_by_person(text["customer_id"].codes, (amount <= 0) & category.is_in(pa.array(taxonomy.spending)))
    second = transactions["timestamp"].to_numpy().astype("datetime64[s]").view(np.int64).take(row)
    of_day = (second % DAY).astype(np.int32)
    whole = (text["customer_id"], mcc.or_else(category), mcc.or_else(text["merchant"]).or_else(category))
    customer, kind, shop, *ways = in_threads(lambda coded: coded.take(row), (*whole, *(text[way] for way in WAYS)))
    daypart = Coded(np.where(of_day == 0, np.int32(MISSING), of_day // (DAY // len(DAYPARTS))), pa.array(DAYPARTS))
    return Purchases(
        row=row.astype(np.int32),
        customer=customer,
        blocks=dict(zip(BLOCKS, (kind, daypart, *ways), strict=True)),
        shop=shop,
        size=np.rint(100 * np.log1p(np.abs(amount))).astype(np.int16).take(row),
        second=second,
        is_transport=category.is_in(pa.array(["transport"])).take(row),
    )
