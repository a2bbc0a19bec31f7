"""Our category of a row, from the bank's own. It is derived, so that a new mapping reaches all history."""

from collections.abc import Mapping

from nudge_core import sql
from nudge_core.ingest import mcc
from nudge_core.ingest.mapping import fold
from nudge_core.ingest.spellings import by_spelling, translate
from nudge_core.taxonomy import Taxonomy

SOURCES = sql.enum(("label", "mcc", "sign"))


def named_subcategories(mapping: Mapping[str, str]) -> dict[str, str]:
    """By the bank's folded label, where it is mapped to `category.subcategory`."""
    return {fold(theirs): ours.partition(".")[2] for theirs, ours in mapping.items() if "." in ours}


def category_columns(con: sql.Connection, rows: sql.Table, mapping: Mapping[str, str], taxonomy: Taxonomy) -> str:
    """SQL for `category` and `category_source`: by `bank_category`, else by `mcc`, else by the sign of `amount`.

    `rows` need only the first two.
    """
    known = {fold(category): category for category in taxonomy.categories}
    known |= {fold(theirs): ours.partition(".")[0] for theirs, ours in mapping.items()}
    kind = sql.enum(taxonomy.categories)
    by_label = translate(con, rows, "bank_category", "bank_category::VARCHAR", known, taxonomy.categories)
    by_code = "NULL"
    if len(sql.query(con, "SELECT 1 FROM rows WHERE mcc IS NOT NULL LIMIT 1", rows=rows)):
        by_code = mcc.category_sql("try_cast(mcc::VARCHAR AS INTEGER)", taxonomy.categories)
        by_code = by_spelling(con, rows, "mcc", by_code, taxonomy.categories)
    return f"""coalesce({by_label}, ({by_code})::{kind}, if(amount > 0, 'income'::{kind}, 'unclassified'::{kind}))
            AS category,
        CASE WHEN {by_label} NOTNULL THEN 'label'::{SOURCES} WHEN ({by_code}) NOTNULL THEN 'mcc'::{SOURCES}
            ELSE 'sign'::{SOURCES} END AS category_source"""
