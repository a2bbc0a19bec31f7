"""What is behind an alert that fired: the subcategory and the merchants of a rise, or of a high level."""

from collections.abc import Sequence
from datetime import date
from itertools import takewhile

import pyarrow as pa
import pyarrow.compute as pc

from nudge_core import sql
from nudge_core.enrichment.descriptors import describe
from nudge_core.taxonomy import WITHOUT_A_PAYEE

# A second merchant is named only if it comes to this share of the first.
MIN_SECOND_SHARE = 0.4


def _causes(con: sql.Connection, asked: pa.Table, spending: sql.Table, situation: sql.Table, month: date) -> pa.Table:
    """`weight` is what a merchant adds to the monthly figure: its mean of late, and for a rise less its mean before."""
    return sql.query(
        con,
        f"""
        WITH parts AS MATERIALIZED (
            SELECT place, causes, spending.subcategory, spending.merchant, any_value(money_at_stake) AS whole,
                -- A transfer of no known kind may be to anyone.
                bool_and((category <> 'unclassified' OR is_on_card)
                    AND coalesce(spending.subcategory, '') NOT IN {WITHOUT_A_PAYEE}) AS is_a_business,
                round(sum(spent::DOUBLE * CASE
                    WHEN date_diff('month', month, {sql.literal(month)}) < period_months THEN 1 / period_months
                    WHEN causes = 'grew_most' THEN -1 / greatest(months - period_months, 1) END), 2) AS weight
            FROM asked JOIN (SELECT customer_id, months FROM situation) USING (customer_id)
                JOIN spending USING (customer_id)
            WHERE CASE variable WHEN 'card_expenses' THEN is_on_card WHEN 'expenses' THEN true
                ELSE category = variable END
            GROUP BY ALL
        ),
        kinds AS (
            SELECT place, arg_min(subcategory, (-rise, subcategory)) AS subcategory FROM (
                SELECT place, subcategory, round(sum(weight), 2) AS rise FROM parts
                WHERE subcategory NOTNULL AND causes = 'grew_most'
                GROUP BY place, subcategory, whole HAVING rise > abs(whole) / 2
            ) GROUP BY place
        ),
        leading_merchants AS (
            SELECT place, min((-amount, if(is_named, merchant, '')), 2) AS top FROM (
                SELECT place, merchant, round(sum(weight), 2) AS amount, bool_or(is_a_business) AS is_named
                FROM parts WHERE merchant NOTNULL GROUP BY ALL HAVING amount > 0
            ) GROUP BY place
        )
        SELECT place, subcategory, [each[2] FOR each IN top IF each[1] <= {MIN_SECOND_SHARE} * top[1][1]] AS merchants
        FROM kinds FULL JOIN leading_merchants USING (place)
        """,
        asked=asked,
        spending=spending,
        situation=situation,
    )


def name_causes(
    con: sql.Connection, fired: pa.Table, spending: sql.Table, situation: sql.Table, month: date
) -> pa.Table:
    """Fill `subcategory` and `merchants` where a rule asks for `causes`. `spending` is the window's by merchant."""
    asked = fired.select(["customer_id", "variable", "causes", "period_months", "money_at_stake"])
    asked = asked.append_column("place", pa.arange(0, len(fired))).filter(pc.field("causes").is_valid())
    fired = fired.drop_columns("causes")
    if not len(asked):
        return fired

    def nameable(names: Sequence[str] | None) -> list[str] | None:
        """A sole trader may be a carer or a therapist. Without the first, the second isn't the largest."""
        return list(takewhile(lambda name: name and not describe(name).party.is_person, names or ())) or None

    found = _causes(con, asked, spending, situation, month)
    rows = pc.index_in(pa.arange(0, len(fired)), found["place"].combine_chunks())
    merchants = pa.array(map(nameable, found["merchants"].to_pylist()), fired["merchants"].type)
    for column, values in (("subcategory", found["subcategory"]), ("merchants", merchants)):
        filled = pc.coalesce(fired[column], values.take(rows))
        fired = fired.set_column(fired.column_names.index(column), column, filled)
    return fired
