"""Each account's month, from the feed's running balance. Last month's result gives the opening balances."""

from datetime import date

import numpy as np
import pyarrow as pa

from nudge_core import sql
from nudge_core.months import shift
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import MISSING, Coded, Columns
from nudge_core.numeric.money import to_units

# An account without a row for this long is taken to be closed.
DORMANT_MONTHS = 12
# Where nothing says whether a row is a fee or a tax, it is a fee up to this share of the month's payments.
MAX_FEE_SHARE = 0.02
# Of the month's turnover. Beyond it the balances are in another unit or sign, or are no running balances.
MAX_MISFIT = 0.5
NO_BALANCES = """
    SELECT '' AS customer_id, '' AS account_id, '' AS instrument, 0::DECIMAL(18, 2) AS closing_balance,
        current_date AS last_moved_in, true AS is_credible LIMIT 0
"""


def _units(column: pa.ChunkedArray, scale: int, missing: int = 0) -> Array:
    return to_units(column.cast(pa.decimal128(18, scale)), missing)


def _is(column: pa.ChunkedArray, *labels: str) -> Array:
    return Coded.of(column).is_in(pa.array(labels))


def month_balances(con: sql.Connection, transactions: Columns, earlier: sql.Table | None, month: date) -> pa.Table:
    """One row for each account that has a balance this month, or had one and hasn't moved.

    `transactions` are enriched. A card's rows without a balance don't move the account that they are listed under.
    """
    from nudge_core.cashflow.chain import FIELDS, UNKNOWN, follow_accounts

    amounts, days = transactions["amount"], (shift(month, 1) - month).days
    scale = amounts.type.scale
    balance, on_card = _units(transactions["balance"], scale, UNKNOWN), _is(transactions["instrument"], "credit_card")
    rows = np.flatnonzero((balance != UNKNOWN) | ~on_card)
    customer = Coded.of(transactions["customer_id"]).take(rows)
    account = Coded.of(transactions["account_id"]).take(rows).or_else(Coded.of(transactions["feed"]).take(rows))
    day = (transactions["timestamp"].to_numpy()[rows].astype("datetime64[D]") - np.datetime64(month)).astype(np.int64)
    key = customer.codes.astype(np.int64) * len(account.labels) + account.codes
    order = np.argsort(key * days + day)
    rows, day, starts = rows[order], day[order], np.flatnonzero(np.diff(key[order], prepend=-1))
    amount, balance, firsts = _units(amounts, scale)[rows], balance[rows], order[starts]

    def total(values: Array) -> Array:
        return np.add.reduceat(values, starts, dtype=np.int64) if len(starts) else starts

    seen = pa.table(
        {
            "customer_id": customer.labels.take(customer.codes[firsts]),
            "account_id": account.labels.take(account.codes[firsts]),
            "position": np.arange(len(starts)),
        }
    )
    before = con.sql(NO_BALANCES) if earlier is None else earlier
    carried = sql.query(
        con,
        """SELECT closing_balance, instrument IS NOT DISTINCT FROM 'credit_card' AS was_a_card
           FROM seen LEFT JOIN earlier USING (customer_id, account_id) ORDER BY position""",
        seen=seen,
        earlier=before,
    )
    category, subcategory = (Coded.of(transactions[column]).take(rows) for column in ("category", "subcategory"))
    # A feed may list a card as one more account. It is the one that a card's bill goes into, and no income.
    is_billed, has_income = (
        total(category.is_in(pa.array([each])) & (amount > 0)) > 0 for each in ("card_payment", "income")
    )
    is_card = (total(~on_card[rows]) == 0) | (is_billed | carried["was_a_card"].to_numpy()) & ~has_income
    is_stated = total(balance != UNKNOWN) > 0
    opening = np.where(is_stated, _units(carried["closing_balance"], scale, UNKNOWN), 0)
    edges = np.append(starts, len(rows))

    def follow(signed: Array) -> dict[str, Array]:
        found = np.zeros((len(starts), len(FIELDS)), np.int64)
        if len(starts):
            follow_accounts(edges, day, amount, signed, opening, days, 10 ** max(scale - 1, 0), found)
        return dict(zip(FIELDS, found.T, strict=True))

    walked = follow(balance)
    if is_card.any():
        # Most cards show what is owed as positive. Take the sign that adds up, and where both do, the one that owes.
        owed = follow(np.where(balance != UNKNOWN, -balance, balance))
        is_tied = owed["breaks"] == walked["breaks"]
        is_owed = is_card & np.where(is_tied, owed["closing"] < walked["closing"], owed["breaks"] < walked["breaks"])
        walked = {field: np.where(is_owed, owed[field], walked[field]) for field in FIELDS}

    is_interest = subcategory.is_in(pa.array(["interest"]))
    paid = np.maximum(-amount, 0)
    is_small = paid <= MAX_FEE_SHARE * np.repeat(total(paid), np.diff(edges))
    is_fee_or_tax = (subcategory.codes == MISSING) & category.is_in(pa.array(["fees_taxes"]))
    is_fee = subcategory.is_in(pa.array(["bank_fee"])) | (is_fee_or_tax & is_small)
    is_lent = subcategory.is_in(pa.array(["loan"])) & category.is_in(pa.array(["transfer", "fees_taxes"]))
    # Payments may be in another feed, as a debit card's, and the balances are true all the same.
    turnover = total(np.abs(amount))
    missed_payments = np.clip(-walked["unexplained"], 0, turnover)
    columns = walked | {
        "money_in": total(amount + paid),
        "money_out": total(paid),
        "interest_paid": total(paid * is_interest),
        "fees_paid": total(paid * is_fee),
        "payments": total((paid > 0) & ~is_interest & ~is_fee & ~is_lent),
        "is_credible": walked["misfit"] - missed_payments <= MAX_MISFIT * turnover,
        "is_card": is_card,
        "is_stated": is_stated,
    }
    return _as_money(con, pa.table({**{c: seen[c] for c in seen.column_names}, **columns}), before, month, scale)


def _as_money(con: sql.Connection, moved: pa.Table, earlier: sql.Table, month: date, scale: int) -> pa.Table:
    days, first = (shift(month, 1) - month).days, sql.literal(month)

    def money(units: str, name: str | None = None) -> str:
        return f"({units}::DECIMAL(28, 0) * {10**-scale:.{scale}f})::DECIMAL(18, {scale}) AS {name or units}"

    levels = ("opening", "closing", "lowest")
    flows = ("money_in", "money_out", "interest_paid", "fees_paid", "unexplained")
    return sql.query(
        con,
        f"""
        SELECT customer_id, account_id, if(is_card, 'credit_card', 'account') AS instrument,
            {", ".join(money(level, f"{level}_balance") for level in levels)},
            {money(f"round(total_of_days / {days})", "mean_balance")}, {first} + lowest_day::INTEGER AS lowest_on,
            days_below_zero::INTEGER AS days_below_zero, {", ".join(map(money, flows))},
            payments::INTEGER AS payments, {first} AS last_moved_in, is_credible
        FROM moved WHERE is_stated
        UNION ALL
        SELECT customer_id, account_id, instrument, {", ".join([f"closing_balance::DECIMAL(18, {scale})"] * 4)},
            {first}, if(closing_balance < 0, {days}, 0), {", ".join([f"0::DECIMAL(18, {scale})"] * len(flows))}, 0,
            last_moved_in, is_credible
        FROM earlier ANTI JOIN moved USING (customer_id, account_id)
        WHERE last_moved_in >= {sql.literal(shift(month, -DORMANT_MONTHS))}
        ORDER BY customer_id, account_id
        """,
        moved=moved,
        earlier=earlier,
    )
