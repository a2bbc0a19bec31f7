"""Money in that no row of the month equals, but that is no income: a part of a purchase, or one of an earlier month."""

import numpy as np
import pyarrow as pa

from nudge_core import sql
from nudge_core.enrichment.categories import Reading
from nudge_core.enrichment.labels import SIGN, WORDS, Verdicts
from nudge_core.enrichment.pairs import TRANSIT, tie
from nudge_core.enrichment.payments import NOTABLE, Payments, is_nameless_transfer, without_the_busiest
from nudge_core.enrichment.trades import DISPUTED
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import MISSING, Coded


def _purchases_of(
    con: sql.Connection, payments: Payments, credits: Array, is_marked: Array, earlier: sql.Table
) -> pa.Table:
    """For each credit that has one, the `label` and `merchant` of the purchase that it gives back.

    A transfer that left at the end of last month and arrives now is found here too.
    """
    rows = payments.rows

    def at_merchant(at: Array | slice) -> Array:
        return rows.person[at].astype(np.int64) << 32 | payments.merchant.codes[at].astype(np.uint32)

    bought = np.flatnonzero(np.isin(rows.person, rows.person[credits], kind="table") & (rows.units < 0))
    bought = bought[payments.verdicts.is_spending(bought) & np.isin(at_merchant(bought), at_merchant(credits))]
    asked = payments.table(credits).append_column("credit", [credits]).append_column("is_marked", [is_marked])
    asked = asked.append_column("is_moved", [is_nameless_transfer(payments, credits)])
    return sql.query(
        con,
        f"""
        WITH purchases AS (FROM bought UNION ALL BY NAME FROM earlier),
        fits AS (
            SELECT credit, p.*, p.amount = -asked.amount AS is_equal, p.merchant = asked.merchant AS is_same,
                is_moved AND is_equal AND p.merchant IS NULL AND month(p."timestamp") <> month(asked."timestamp")
                    AND date_diff('second', p."timestamp", asked."timestamp") <= {TRANSIT} AS is_leg
            FROM asked JOIN purchases AS p ON p.customer_id = asked.customer_id
            WHERE p."timestamp"::DATE <= asked."timestamp"::DATE AND (
                is_leg OR (is_same AND -p.amount >= asked.amount)
                OR (is_marked AND is_equal AND p.is_card = asked.is_card)
            )
        )
        SELECT credit, if(is_leg, 'transfer.own_account', concat_ws('.', category, subcategory)) AS label,
            merchant::VARCHAR AS merchant
        FROM fits
        QUALIFY row_number() OVER (
            PARTITION BY credit ORDER BY is_same DESC NULLS LAST, is_equal DESC, "timestamp" DESC, label, merchant
        ) = 1
        """,
        asked=asked,
        bought=payments.table(without_the_busiest(payments, bought)),
        earlier=earlier,
    )


def settle_refunds(
    con: sql.Connection, payments: Payments, reading: Reading, credits: Array, mean: Array, earlier: sql.Table
) -> None:
    """`credits` are still taken for income by their sign alone. `earlier` has recent months' notable payments."""
    rows, verdicts, shop = payments.rows, payments.verdicts, reading.going_out
    rail = rows.text("rail", credits)
    is_marked = rows.text("is_refund", credits) | (rail == "purchase") | rows.is_card[credits]
    is_asked = is_marked | ~payments.is_private[credits]
    credits, is_marked, rail = credits[is_asked], is_marked[is_asked], rail[is_asked]
    if not len(credits):
        return
    text = rows.texts.of_row[credits]
    is_shop = (shop.is_spending() & (shop.source != SIGN))[text]

    # A card's credit that names no shop and has no word of a refund pays its bill.
    is_payment = rows.is_card[credits] & ~is_shop & ~rows.text("is_refund", credits) & ~rows.has_mcc[credits]
    is_payment &= ~rows.text("is_business", credits) | shop.has("card_bill", rows=text)
    verdicts.set(credits[is_marked], "unclassified", WORDS, DISPUTED)
    verdicts.set(credits[is_payment], "card_payment.card_bill", WORDS, DISPUTED)
    # Small purchases aren't carried, so a small sum from a shop needs none. A shop pays its staff by transfer.
    is_small = (rows.units[credits] < NOTABLE * mean[rows.person[credits]]) & (rail == "")
    is_back = is_shop & (is_marked | (is_small & rows.text("is_brand", credits)))
    verdicts.copy(credits[is_back], shop, text[is_back])

    found = _purchases_of(con, payments, credits, is_marked, earlier)
    tied, labels = found["credit"].to_numpy(), found["label"].to_pylist()
    tie(verdicts, tied, Verdicts.of(verdicts.taxonomy, labels, 0, 0), np.arange(len(tied)))
    theirs = Coded.of(found["merchant"]).among(payments.merchant.labels)
    payments.merchant.codes[tied] = np.where(theirs == MISSING, payments.merchant.codes[tied], theirs)
