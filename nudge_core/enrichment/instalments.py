"""One purchase that is charged in parts, whether or not the text numbers them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nudge_core import sql
from nudge_core.enrichment.payments import IN_PARTS, Payments
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import MISSING, Coded

MAX_PARTS = 60
WORDED = r"(?i)\b(?:parc(?:ela|elado)?|instal+ment|inst)\.?\s*"
WORDED += r"(?P<part>\d{1,3})\s*(?:/|de|of)\s*(?P<parts>\d{1,3})(?:[^\d/]|$)"
BARE = r"(?i)(?:^|[^\d/])(?P<part>\d{1,2})(?:/| de | of )(?P<parts>\d{1,2})\)?(?:\s+[^\d]*)?$"
DATE_DAYS = 7  # by which a purchase's date may precede its booking
# These are paid again and again, and their texts may number the month.
NEVER_IN_PARTS = (
    "streaming",
    "utilities",
    "rent",
    "fares",
    "food_delivery",
    "gambling",
    "bank_fee",
    "interest",
    "cash",
)


def _numbers(texts: Coded, is_eligible: Array, pattern: str) -> Array:
    """The part and the number of parts by text, and last for no text. Zeros unless an eligible row's has them."""
    numbers = np.zeros((2, len(texts.labels) + 1), np.int16)
    is_asked = np.zeros(len(texts.labels) + 1, bool)
    is_asked[texts.codes[is_eligible]] = True
    asked = np.flatnonzero(is_asked[:-1])
    marked = asked[pc.match_substring_regex(texts.labels.take(asked), pattern).to_numpy(zero_copy_only=False)]
    found = pc.extract_regex(texts.labels.take(marked), pattern)
    numbers[:, marked] = [pc.struct_field(found, [n]).cast(pa.int16()).fill_null(0).to_numpy() for n in (0, 1)]
    return numbers * ((numbers[0] >= 1) & (numbers[0] <= numbers[1]) & (numbers[1] >= 2) & (numbers[1] <= MAX_PARTS))


def _is_its_date(numbers: Array, moment: Array) -> Array:
    """`03/10` on a row of 3 October, or of 10 March, or a few days after."""
    is_date = np.zeros(len(moment), bool)
    for back in range(DATE_DAYS + 1):
        day = moment.astype("datetime64[D]") - np.timedelta64(back, "D")
        month = day.astype("datetime64[M]")
        date = np.stack([(day - month).astype(int) + 1, month.astype(int) % 12 + 1])
        is_date |= (numbers == date).all(axis=0) | (numbers == date[::-1]).all(axis=0)
    return is_date


def _repeated(con: sql.Connection, payments: Payments, at: Array, earlier: sql.Table) -> pa.Table:
    """Those of the rows that were charged a month before too. The first part often takes the odd cents."""
    return sql.query(
        con,
        """SELECT row, max(earlier.instalment) AS instalment
           FROM now JOIN earlier USING (customer_id, merchant)
           WHERE earlier.is_card AND now.amount - earlier.amount BETWEEN -0.01 AND 0.1
               AND date_diff('day', earlier."timestamp", now."timestamp") BETWEEN 20 AND 40
           GROUP BY row""",
        now=payments.table(at).append_column("row", [at]),
        earlier=earlier,
    )


def find_instalments(con: sql.Connection, payments: Payments, earlier: sql.Table) -> tuple[Array, Array]:
    """Whether each row is one, and two rows of numbers: its part and how many there are, or 0."""
    rows, verdicts = payments.rows, payments.verdicts
    is_purchase = (rows.units < 0) & verdicts.is_spending() & (verdicts.category != verdicts.code("debt"))
    may_be = is_purchase & rows.is_card & ~verdicts.has(*NEVER_IN_PARTS)
    numbers, doubtful = np.zeros((2, len(is_purchase)), np.int16), np.zeros((2, len(is_purchase)), np.int16)
    for texts in (rows.entries.merchant, rows.description):
        for pattern, is_eligible in ((BARE, may_be), (WORDED, is_purchase)):
            if (found := _numbers(texts, is_eligible, pattern)).any():
                at = np.flatnonzero(is_eligible & (found[1] > 0)[texts.codes])
                own = found[:, texts.codes[at]]
                is_date = _is_its_date(own, rows.entries.moment[at]) & (pattern == BARE)
                numbers[:, at[~is_date]], doubtful[:, at[is_date]] = own[:, ~is_date], own[:, is_date]

    is_unnumbered = may_be & (numbers[1] == 0) & (payments.merchant.codes != MISSING)
    is_goods = verdicts.has(*IN_PARTS)
    found = _repeated(con, payments, np.flatnonzero(is_unnumbered & (is_goods | (doubtful[1] > 0))), earlier)
    again, before = found["row"].to_numpy(), found["instalment"].fill_null(0).to_numpy()
    follows = again[doubtful[0, again] == before + 1]
    numbers[:, follows] = doubtful[:, follows]
    is_instalment = numbers[1] > 0
    is_instalment[again[is_goods[again]]] = True
    return is_instalment, numbers
