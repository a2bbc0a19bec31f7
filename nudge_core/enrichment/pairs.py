"""Rows that undo each other: the two legs of a transfer or of a card bill, and a refund with its purchase."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nudge_core.enrichment.labels import MATCH, MODEL, SIGN, Verdicts
from nudge_core.enrichment.payments import Payments, same_amounts
from nudge_core.features.purchases import DAY
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import MISSING, Coded

TRANSIT = 5 * DAY  # a weekend and a holiday
MAX_LEGS = 50  # of one customer and amount, that a leg is compared with
SURE = 95
# What a row is, as far as its own text and label tell.
SHOP, SOMEONE, BLANK, OWN, BILL, PAY = range(6)


class Leg(NamedTuple):
    person: int
    size: int
    second: int
    order: int
    row: int
    is_in: bool
    role: int
    is_open: bool
    is_card: bool
    is_refund: bool
    is_private: bool
    account: int
    merchant: int


def _roles(payments: Payments, at: Array) -> Array:
    rows, verdicts = payments.rows, payments.verdicts
    category, source, is_in = verdicts.category[at], verdicts.source[at], rows.units[at] > 0
    is_moved = np.isin(category, [verdicts.code("transfer"), verdicts.code("investment")])
    is_known = (source != SIGN) & (source != MODEL)
    return np.select(
        [
            (category == verdicts.code("card_payment")) | verdicts.has("card_bill", rows=at),
            is_moved & ~verdicts.has("loan", "mortgage", rows=at),
            is_known & is_in & ~verdicts.is_spending(at),
            is_known | (rows.is_card[at] & ~is_in) | (rows.texts["rail"] == "purchase")[rows.texts.of_row[at]],
            payments.merchant.codes[at] == MISSING,
        ],
        [BILL, OWN, PAY, SHOP, BLANK],
        SOMEONE,
    )


def _legs(payments: Payments) -> list[Leg]:
    """The rows of every customer and amount that has money going both ways, in an order that the source's isn't in."""
    rows, verdicts = payments.rows, payments.verdicts
    key, is_in = same_amounts(rows.person, rows.units), rows.units > 0
    is_sought = is_in & ((rows.given.source == SIGN) | verdicts.is_spending())
    if len(rows.open_rows):
        is_sought |= is_in & (verdicts.category != verdicts.code("income"))
        is_sought[rows.open_rows] |= rows.text("is_refund", rows.open_rows)
    at = np.flatnonzero(pc.is_in(key, pa.array(key[is_sought])).to_numpy(zero_copy_only=False))
    at = at[np.isin(key[at], np.intersect1d(key[at[is_in[at]]], key[at[~is_in[at]]]))]
    if not len(at):
        return []
    ids, feeds = rows.entries.values("transaction_id", at), rows.feed.take(at).to_arrow().cast(pa.string())
    accounts = pc.binary_join_element_wise(feeds, rows.entries.values("account_id", at), "/", null_handling="replace")
    texts = {"description": rows.description, "merchant": payments.merchant}
    ties = {"id": ids, "account": accounts} | {
        name: text.take(at).to_arrow().cast(pa.string()) for name, text in texts.items()
    }
    ties |= {"category": verdicts.category[at], "is_card": rows.is_card[at], "is_in": is_in[at]}
    order = pc.sort_indices(pa.table(ties), [(column, "ascending") for column in ties]).to_numpy().argsort()
    columns = (
        rows.person[at],
        np.abs(rows.units[at]),
        rows.entries.moment[at].astype("datetime64[s]").view(np.int64),
        order,
        at,
        is_in[at],
        _roles(payments, at),
        rows.given.source[at] == SIGN,
        rows.is_card[at],
        rows.text("is_refund", at),
        payments.is_private[at] & rows.text("is_person", at),
        Coded.of(pa.chunked_array([accounts])).codes * 2 + rows.is_card[at],
        payments.merchant.codes[at],
    )
    return sorted(map(Leg._make, zip(*(column.tolist() for column in columns), strict=True)))


def _relation(credit: Leg, debit: Leg) -> str | None:
    """What makes these two a pair, if anything does."""
    is_near = abs(credit.second - debit.second) <= TRANSIT
    is_later = credit.second // DAY >= debit.second // DAY
    # A feed may list a card as one more account.
    is_to_a_card = credit.is_card or (credit.role == BILL and credit.account != debit.account)
    if is_to_a_card and not debit.is_card and is_near and not credit.is_refund:
        could_pay = debit.role not in (SHOP, PAY) or (debit.is_open and credit.role == BILL)
        if credit.role != SHOP and could_pay:
            return "bill"
    if not (credit.is_card or debit.is_card) and is_near and not (credit.is_refund or debit.is_refund):
        roles, is_apart = {credit.role, debit.role}, credit.account != debit.account
        if roles <= {OWN, BLANK} and (is_apart or OWN in roles):
            return "transfer"
        is_same_day = abs(credit.second - debit.second) <= DAY
        if is_apart and is_same_day and roles <= {OWN, BLANK, SOMEONE} and not (credit.is_private or debit.is_private):
            return "transfer"
    is_same_party = credit.merchant == debit.merchant != MISSING
    if (
        debit.is_refund
        and (credit.is_open or credit.role == PAY)
        and credit.second <= debit.second
        and (is_same_party or debit.merchant == MISSING)
    ):
        return "recall"
    if is_later and debit.role not in (OWN, BILL) and (credit.role not in (OWN, BILL, PAY) or credit.is_refund):
        if is_same_party and (credit.is_refund or not credit.is_private):
            return "refund"
        is_marked = credit.is_refund or (credit.is_card and credit.is_open)
        if is_marked and credit.account == debit.account and (credit.role != SHOP or credit.merchant == MISSING):
            return "refund"
    return None


def _pair_up(legs: Sequence[Leg]) -> Iterator[tuple[str, Leg, Leg]]:
    """Each credit takes the free debit that fits it best: one of the same merchant, and then the nearest in time."""
    free = [leg for leg in legs if not leg.is_in]
    for credit in (leg for leg in legs if leg.is_in):
        fits = [
            (relation != "bill", debit.merchant != credit.merchant, abs(debit.second - credit.second), debit, relation)
            for debit in free[:MAX_LEGS]
            if (relation := _relation(credit, debit))
        ]
        if fits:
            *_, debit, relation = min(fits)
            free.remove(debit)
            yield relation, credit, debit


def settle_pairs(payments: Payments) -> tuple[Array, Array]:
    """Gives the rows that were paired, and among them those of card bills."""
    verdicts, is_open = payments.verdicts, payments.rows.given.source == SIGN
    groups = groupby(_legs(payments), attrgetter("person", "size"))
    found = [(kind, credit.row, debit.row) for _, legs in groups for kind, credit, debit in _pair_up(list(legs))]
    pairs = pd.DataFrame(found, columns=["kind", "credit", "debit"]).astype({"credit": int, "debit": int})

    def of_kind(kind: str) -> Array:
        return pairs.loc[pairs.kind == kind, ["credit", "debit"]].to_numpy()

    for kind, label in (("bill", "card_payment.card_bill"), ("transfer", "transfer.own_account")):
        both = of_kind(kind).ravel()
        verdicts.set(both[is_open[both]], label, MATCH, SURE)
    credits, debits = of_kind("recall").T
    _follow(payments, debits[is_open[debits]], credits[is_open[debits]])
    credits, debits = of_kind("refund").T
    _follow(payments, credits[is_open[credits]], debits[is_open[credits]])
    payments.is_reversed[credits] = payments.is_reversed[debits] = True
    return pairs[["credit", "debit"]].to_numpy().ravel(), of_kind("bill").ravel()


def _follow(payments: Payments, rows: Array, leaders: Array) -> None:
    tie(payments.verdicts, rows, payments.verdicts, leaders)
    payments.merchant.codes[rows] = payments.merchant.codes[leaders]


def tie(verdicts: Verdicts, rows: Array, other: Verdicts, theirs: Array) -> None:
    """A refund takes its purchase's category."""
    verdicts.copy(rows, other, theirs)
    verdicts.source[rows], verdicts.confidence[rows] = MATCH, SURE
