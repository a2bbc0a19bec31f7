"""Customer ids in lists that people keep in spreadsheets, which drop the leading zeros of a number."""

import pyarrow as pa

from nudge_core import sql

_WITHOUT_ZEROS = "if(regexp_full_match(customer_id, '[0-9]+'), ltrim(customer_id, '0'), customer_id)"


def resolve_ids(con: sql.Connection, listed: pa.Table, known: sql.Table) -> pa.Table:
    """`listed`, with each `customer_id` replaced by every known id that it may stand for.

    101 may be 101, 0101 or 000101. But 0101 has kept its zeros, so where it is known it stands for itself alone.
    """
    if not len(listed):
        return listed
    return sql.query(
        con,
        f"""
        WITH theirs AS (SELECT *, {_WITHOUT_ZEROS} AS bare FROM listed),
        ours AS (SELECT DISTINCT customer_id AS known_id, {_WITHOUT_ZEROS} AS bare FROM known)
        SELECT DISTINCT theirs.* EXCLUDE (bare) REPLACE (known_id AS customer_id) FROM theirs JOIN ours USING (bare)
        WHERE customer_id IN (known_id, bare) OR customer_id NOT IN (SELECT known_id FROM ours)
        ORDER BY ALL
        """,
        listed=listed,
        known=known,
    )
