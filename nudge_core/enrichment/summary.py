"""How much of a month's spending has a category and from where, and the merchants most worth an override."""

import numpy as np
import pyarrow as pa

from nudge_core import sql
from nudge_core.enrichment.labels import SIGN, SOURCES
from nudge_core.enrichment.payments import Payments
from nudge_core.numeric.coded import MISSING

UNKNOWN = "none"
SHOWN_MERCHANTS = 20
MIN_PAYERS = 5  # a name that fewer customers paid might tell of one of them

TOTAL_COVERAGE = """SELECT source, sum(transactions)::BIGINT AS transactions, sum(amount) AS amount
    FROM category_coverage GROUP BY source ORDER BY transactions DESC, source"""
LARGEST_UNCLASSIFIED = f"""SELECT merchant, sum(transactions)::BIGINT AS transactions,
        sum(customers)::BIGINT AS customers, sum(amount) AS amount
    FROM unclassified_merchants GROUP BY merchant HAVING sum(customers) >= {MIN_PAYERS}
    ORDER BY amount DESC, merchant LIMIT {SHOWN_MERCHANTS}"""


def category_coverage(payments: Payments) -> pa.Table:
    """Purchases and other spending by `source`. Money out has no category by its sign, so that source is UNKNOWN."""
    rows, verdicts = payments.rows, payments.verdicts
    source = np.where((rows.units < 0) & verdicts.is_spending(), verdicts.source, len(SOURCES))
    counts, sums = (np.bincount(source, weights, len(SOURCES) + 1)[:-1] for weights in (None, rows.units))
    names = [UNKNOWN if code == SIGN else name for code, name in enumerate(SOURCES)]
    table = {"source": names, "transactions": counts, "amount": rows.entries.money(-sums.astype(np.int64))}
    return pa.table(table).filter(counts > 0)


def unclassified_merchants(con: sql.Connection, payments: Payments, firms: pa.Array) -> pa.Table:
    """Spending without a category at those merchants that are `firms`, and so not people."""
    rows = payments.rows
    at = rows.open_rows[(payments.verdicts.source[rows.open_rows] == SIGN) & (rows.units[rows.open_rows] < 0)]
    at = at[(payments.merchant.codes[at] != MISSING) & ~payments.is_private[at] & ~rows.text("is_person", at)]
    return sql.query(
        con,
        """SELECT merchant::VARCHAR AS merchant, count(*) AS transactions, count(DISTINCT customer_id) AS customers,
               -sum(amount) AS amount
           FROM spent GROUP BY ALL""",
        spent=payments.table(at[payments.merchant.take(at).is_in(firms)]),
    )
