"""A customer's accounts that come into view or leave it, as a joint account does when a couple meets or parts.

That changes how much of their life we see, and says nothing of how they live. A card may be a new one, so there
it takes earlier bills to show that it was in use before.
"""

import numpy as np
import pyarrow as pa

from nudge_core.enrichment.payments import Payments
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import MISSING, Coded, Groups

MIN_PAYMENTS = 5  # in a month, of an account that someone lives from
MIN_SHARE = 0.2  # of their spending
LATEST_START = np.timedelta64(21, "D")  # after it, too little of the month is left to judge an account by
OVERLAP = np.timedelta64(3, "D")
EARLIER = ("accounts", "income_accounts", "cards")
# These are over a row that has the lists of `accounts_in_use`, and last month's EARLIER ones.
IS_NEW = "NOT list_has_all(accounts, large)"
# An account that takes over from another, as under a new number, adds nothing and leaves nothing missing.
CHANGED = f"""if({IS_NEW}, list_has_any(accounts, lasting), NOT list_has_all(moved, income_accounts))"""
CARRIED = f"""list_sort(list_distinct(accounts || busy)) AS accounts,
    if({IS_NEW} AND len(accounts) > 0, [], list_sort(paid_into)) AS income_accounts,
    list_sort(list_distinct(cards || large_cards)) AS cards"""
HAS_ANOTHER_CARD = "len(cards) > 0 AND NOT list_has_all(cards, large_cards)"


def _by_customer(groups: Groups, is_wanted: Array) -> pa.Array:
    starts = np.searchsorted(groups.customer.codes[is_wanted], np.arange(len(groups.customer.labels) + 1))
    return pa.ListArray.from_arrays(starts, groups.value.take(np.flatnonzero(is_wanted)).to_arrow().cast(pa.string()))


def _has_a_large_share(groups: Groups, spent: Array) -> Array:
    return spent >= MIN_SHARE * np.bincount(groups.customer.codes, spent)[groups.customer.codes]


def _large_cards(payments: Payments, account: Coded) -> pa.Array:
    rows = payments.rows
    at = np.flatnonzero((account.codes != MISSING) & rows.is_card & (rows.units < 0))
    cards = Groups(rows.entries.customer.take(at), account.take(at))
    return _by_customer(cards, _has_a_large_share(cards, cards.sum(-rows.units[at])))


def accounts_in_use(payments: Payments) -> dict[str, pa.Array]:
    """By customer: the accounts that `moved`; the `busy` ones, and of those the `large` and the `paid_into`; and those
    `lasting` until after all the large ones had begun. Also the `large_cards`."""
    rows, verdicts = payments.rows, payments.verdicts
    account = rows.entries.coded("account_id")
    at = np.flatnonzero((account.codes != MISSING) & ~rows.is_card)
    groups, units = Groups(rows.entries.customer.take(at), account.take(at)), rows.units[at]
    into_month = rows.entries.moment[at] - rows.entries.moment[:1].astype("datetime64[M]")
    is_paid, person = verdicts.is_spending(at) & (units < 0), groups.customer.codes
    first, last = (groups.extreme(pick, into_month) for pick in (np.minimum, np.maximum))
    is_busy, spent = (groups.sum(is_paid) >= MIN_PAYMENTS) & (first < LATEST_START), groups.sum(-units * is_paid)
    is_large = is_busy & _has_a_large_share(groups, spent)
    all_begun = np.zeros(rows.people, first.dtype)
    np.maximum.at(all_begun, person[is_large], first[is_large])
    kinds = {
        "moved": np.ones(len(person), bool),
        "busy": is_busy,
        "large": is_large,
        "lasting": last >= all_begun[person] + OVERLAP,
        "paid_into": is_busy & (groups.sum(verdicts.category[at] == verdicts.code("income")) > 0),
    }
    lists = {kind: _by_customer(groups, is_so) for kind, is_so in kinds.items()}
    return lists | {"large_cards": _large_cards(payments, account)}
