"""Our category of a row, from the bank's own. It is derived, so that a new mapping reaches all history."""

from collections.abc import Mapping

import duckdb

from nudge_core import sql
from nudge_core.ingest import mcc
from nudge_core.ingest.mapping import fold
from nudge_core.ingest.spellings import by_spelling, translate
from nudge_core.taxonomy import Taxonomy

SOURCES = sql.enum(("label", "mcc", "sign"))


def named_subcategories(mapping: Mapping[str, str]) -> dict[str, str]:
    """By the bank's folded label, where it is mapped to `category.subcategory`."""
    return {fold(theirs): ours.partition(".")[2] for theirs, ours in mapping.items() if "." in ours}


def categorize(
    con: sql.Connection,
    rows: duckdb.DuckDBPyRelation,
    mapping: Mapping[str, str],
    taxonomy: Taxonomy,
    spellings: sql.Table | None = None,
) -> duckdb.DuckDBPyRelation:
    """Add `category` and `category_source`: by `bank_category`, else by `mcc`, else by the sign.

    `spellings` has the same values of those two columns, where that is cheaper to read than `rows`.
    """
    known = {fold(category): category for category in taxonomy.categories}
    known |= {fold(theirs): ours.partition(".")[0] for theirs, ours in mapping.items()}
    kind, seen = sql.enum(taxonomy.categories), rows if spellings is None else spellings
    by_label = translate(con, seen, "bank_category", "bank_category::VARCHAR", known, taxonomy.categories)
    by_code = "NULL"
    if len(sql.query(con, "SELECT 1 FROM rows WHERE mcc IS NOT NULL LIMIT 1", rows=seen)):
        by_code = mcc.category_sql("try_cast(mcc::VARCHAR AS INTEGER)", taxonomy.categories)
        by_code = by_spelling(con, seen, "mcc", by_code, taxonomy.categories)
    return rows.project(
        f"""*, coalesce({by_label}, ({by_code})::{kind}, if(amount > 0, 'income'::{kind}, 'unclassified'::{kind}))
            AS category,
        CASE WHEN {by_label} NOTNULL THEN 'label'::{SOURCES} WHEN ({by_code}) NOTNULL THEN 'mcc'::{SOURCES}
            ELSE 'sign'::{SOURCES} END AS category_source"""
    )
