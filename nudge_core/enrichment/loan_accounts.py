"""A loan or a mortgage that a feed lists among the customer's accounts.

Its credits are repayments and no income. Its interest is part of those repayments, and no fee that could be avoided.
"""

import numpy as np
import pyarrow as pa

from nudge_core.enrichment.labels import LABEL, MATCH, SIGN, subcategory_code
from nudge_core.enrichment.payments import Payments, same_amounts
from nudge_core.enrichment.trades import DISPUTED
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import Groups
from nudge_core.numeric.money import to_units

ADDED_TO_A_LOAN = ("interest", "bank_fee", "tax", "insurance")
EARNED = ("salary", "pension", "benefit", "interest")
OF_INTEREST = r"(?i)\b(?:interest|juros)\b"
OF_AN_OVERDRAFT = r"(?i)overdra|\bo/?d\b|cheque esp|\blim(?:ite?)?\b"
MIN_OWED = 3  # times the month's repayments


def _has_twin(payments: Payments, at: Array, others: Array) -> Array:
    """Whether one of `others` is the same customer's, and as much in the other direction."""
    rows = payments.rows
    own, theirs = (2 * same_amounts(rows.person[each], rows.units[each]) for each in (at, others))
    return np.isin(own + (rows.units[at] > 0), theirs + (rows.units[others] < 0))


def _on_a_loan(payments: Payments, at: Array, balance: Array) -> Array:
    """For rows that are all those of their accounts. A loan is paid out, or else charged interest and repaid."""
    rows, verdicts, units = payments.rows, payments.verdicts, payments.rows.units[at]
    account = rows.entries.coded("account_id").take(at).or_else(rows.feed.take(at))
    accounts = Groups(rows.entries.customer.take(at), account)
    is_paid_out = (units < 0) & (balance == units)
    is_paid_out[is_paid_out] = _has_twin(payments, at[is_paid_out], at[units > 0])
    is_income = (verdicts.category[at] == verdicts.code("income")) & (verdicts.source[at] == LABEL)
    is_other = np.where(units < 0, ~verdicts.has(*ADDED_TO_A_LOAN, rows=at), is_income | verdicts.has(*EARNED, rows=at))
    is_interest = (units < 0) & verdicts.has("interest", rows=at)
    # `MORTGAGE INTEREST` is read as a repayment, as it would be on a current account.
    read = np.flatnonzero(is_interest | (units < 0) & verdicts.has("loan", "mortgage", rows=at))
    texts = rows.description.take(at[read]).to_arrow().cast(pa.string()).to_pandas()
    is_interest[read] |= texts.str.contains(OF_INTEREST).to_numpy()
    is_other[read] = ~is_interest[read] | texts.str.contains(OF_AN_OVERDRAFT).to_numpy()
    repaid, owed = accounts.sum(np.maximum(units, 0)), -accounts.extreme(np.minimum, balance)
    is_running = (accounts.sum(is_interest) > 0) & (repaid > 0)
    is_loan = (is_running | (accounts.sum(is_paid_out) > 0)) & (accounts.sum(is_other & ~is_paid_out) == 0)
    return accounts.spread(is_loan & ((accounts.sum(balance != 0) == 0) | (owed > MIN_OWED * repaid)))


def settle_loan_accounts(payments: Payments) -> None:
    """The loan's own rows become transfers. Their other legs are the repayments, and the money that was borrowed."""
    rows, verdicts = payments.rows, payments.verdicts
    stated = rows.entries.source["balance"]
    balance = to_units(stated).take(rows.entries.row) if stated.null_count < len(stated) else np.zeros_like(rows.units)
    is_telling = verdicts.has("interest", "loan", "mortgage") | (balance == rows.units)
    is_telling &= (rows.units < 0) & ~rows.is_card
    if not is_telling.any():
        return
    at = np.flatnonzero(np.isin(rows.person, rows.person[is_telling], kind="table") & ~rows.is_card)
    is_loan, is_open = _on_a_loan(payments, at, balance[at]), rows.given.source == SIGN
    own, others = at[is_loan], at[~is_loan]
    legs = others[_has_twin(payments, others, own) & is_open[others]]
    legs = legs[(verdicts.source[legs] == SIGN) | (verdicts.source[legs] == MATCH)]
    verdicts.set(legs[rows.units[legs] < 0], "debt.loan", MATCH, DISPUTED)
    verdicts.set(legs[rows.units[legs] > 0], "transfer.loan", MATCH, DISPUTED)
    verdicts.set(own[is_open[own]], "transfer.own_account", MATCH, DISPUTED)
    verdicts.subcategory[own[rows.units[own] < 0]] = subcategory_code("loan")
    payments.is_reversed[legs] = payments.is_reversed[own] = False
