"""A card's bill is no spending if we have its purchases. If we lack them, it is all that we see of that spending."""

import numpy as np
import pandas as pd

from nudge_core.enrichment.labels import MATCH, SIGN, subcategory_code
from nudge_core.enrichment.payments import Payments
from nudge_core.enrichment.trades import DISPUTED
from nudge_core.numeric.arrays import Array


def settle_bills(payments: Payments, paired: Array, spent_before: Array, had_card: Array) -> None:
    """The bills that no credit on a card matched. By customer: last month's card spending in units, and if it had any.

    Where a card shows its payments, an unmatched bill is another card's. Where it doesn't, a bill in the bank's own
    words is this card's, and failing that the issuer's bill that is nearest to what was spent.
    """
    rows, verdicts = payments.rows, payments.verdicts
    is_bill = verdicts.category == verdicts.code("card_payment")
    debits = rows.open_rows[(rows.units[rows.open_rows] < 0) & ~rows.is_card[rows.open_rows]]
    debits = debits[~np.isin(debits, paired)]

    def customers(is_wanted: Array) -> Array:
        return np.bincount(rows.person[is_wanted], minlength=rows.people) > 0

    is_exact = (-rows.units[debits] == spent_before[rows.person[debits]]) & ~payments.is_private[debits]
    exact = debits[is_exact & ((verdicts.source[debits] == SIGN) | is_bill[debits])]
    bills = debits[is_bill[debits] & ~np.isin(debits, exact)]
    person, is_issuers = rows.person[bills], rows.text("is_brand", bills)
    is_settled = customers(np.append(paired, exact)) | customers(is_bill & (rows.given.source != SIGN))
    is_owing = ((customers(rows.is_card) | had_card) & ~is_settled)[person]
    has_plain = customers(bills[~is_issuers])[person]
    # The credit may fall in the next month, or the bill be paid in parts.
    is_unmatched = (customers(rows.is_card) | had_card)[person] & ~customers(paired)[person]
    gap = pd.Series(np.abs(rows.units[bills] + spent_before[person]))
    is_nearest = (gap == gap.groupby(person).transform("min")).to_numpy()
    is_ours = np.where(is_issuers, is_owing & ~has_plain & is_nearest, is_unmatched)
    verdicts.set(exact, "card_payment.card_bill", MATCH, DISPUTED)
    others = bills[~is_ours]
    verdicts.category[others] = verdicts.code("unclassified")
    verdicts.subcategory[others] = subcategory_code("card_bill")
