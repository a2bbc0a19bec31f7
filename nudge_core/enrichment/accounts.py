"""A customer's accounts that come into view or leave it, as a joint account does when a couple meets or parts.

That changes how much of their life we see, and says nothing of how they live. Cards are judged by their bills instead.
"""

import numpy as np
import pyarrow as pa

from nudge_core.enrichment.payments import Payments
from nudge_core.numeric.coded import MISSING, Groups

MIN_PAYMENTS = 5  # in a month, of an account that someone lives from
MIN_SHARE = 0.2  # of their spending
LATEST_START = np.timedelta64(21, "D")  # after it, too little of the month is left to judge an account by
OVERLAP = np.timedelta64(3, "D")
# These are over a row that has the lists of `accounts_in_use`, and last month's `accounts` and `income_accounts`.
IS_NEW = "NOT list_has_all(accounts, large)"
# An account that takes over from another, as under a new number, adds nothing and leaves nothing missing.
CHANGED = f"""if({IS_NEW}, list_has_any(accounts, lasting), NOT list_has_all(moved, income_accounts))"""
CARRIED = f"""list_sort(list_distinct(accounts || busy)) AS accounts,
    if({IS_NEW} AND len(accounts) > 0, [], list_sort(paid_into)) AS income_accounts"""


def accounts_in_use(payments: Payments) -> dict[str, pa.Array]:
    """By customer: the accounts that `moved`; the `busy` ones, and of those the `large` and the `paid_into`; and those
    `lasting` until after all the large ones had begun."""
    rows, verdicts = payments.rows, payments.verdicts
    account = rows.entries.coded("account_id")
    at = np.flatnonzero((account.codes != MISSING) & ~rows.is_card)
    groups, units = Groups(rows.entries.customer.take(at), account.take(at)), rows.units[at]
    into_month = rows.entries.moment[at] - rows.entries.moment[:1].astype("datetime64[M]")
    is_paid, person = verdicts.is_spending(at) & (units < 0), groups.customer.codes
    first, last = (groups.extreme(pick, into_month) for pick in (np.minimum, np.maximum))
    is_busy, spent = (groups.sum(is_paid) >= MIN_PAYMENTS) & (first < LATEST_START), groups.sum(-units * is_paid)
    is_large = is_busy & (spent >= MIN_SHARE * np.bincount(person, spent, rows.people)[person])
    all_begun = np.zeros(rows.people, first.dtype)
    np.maximum.at(all_begun, person[is_large], first[is_large])
    kinds = {
        "moved": np.ones(len(person), bool),
        "busy": is_busy,
        "large": is_large,
        "lasting": last >= all_begun[person] + OVERLAP,
        "paid_into": is_busy & (groups.sum(verdicts.category[at] == verdicts.code("income")) > 0),
    }
    people, names = np.arange(rows.people + 1), groups.value.to_arrow().cast(pa.string())
    return {
        kind: pa.ListArray.from_arrays(np.searchsorted(person[is_so], people), names.filter(is_so))
        for kind, is_so in kinds.items()
    }
