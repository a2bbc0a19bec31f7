"""Small statements for the tests of enrichment."""

import pandas as pd

from nudge_core import sql
from nudge_core.enrichment.history import enrich_months
from nudge_core.ingest.categories import category_columns
from nudge_core.taxonomy import Taxonomy

OPTIONAL = ("merchant", "mcc", "account_id", "bank_category")
MONEY = "amount::DECIMAL(18, 2) AS amount, balance::DECIMAL(18, 2) AS balance"


def row(day, amount, description=None, customer="ana", card=False, **more):
    """`day` is like `01-15`, in 2025."""
    usual = {"instrument": "credit_card" if card else "account", "feed": "cards" if card else "accounts"}
    given = {"customer_id": customer, "timestamp": pd.Timestamp(f"2025-{day}"), "amount": amount}
    return dict.fromkeys(OPTIONAL) | given | {"description": description, "balance": None} | usual | more


def enriched(rows, names=None, taxonomy=None):
    """The rows in their order, with `label` for category and subcategory; and the last month's `feed_coverage`."""
    con, taxonomy = sql.connect(), taxonomy or Taxonomy()
    frame = pd.DataFrame(rows).assign(transaction_id=[f"{n:04d}" for n in range(len(rows))])
    typed = con.from_df(frame.astype(dict.fromkeys((*OPTIONAL, "description"), "str")))
    categories = category_columns(con, typed, {}, taxonomy)
    typed = typed.project(f"* REPLACE ({MONEY}), {categories}")
    months = [
        (month.date(), typed.filter(f"date_trunc('month', timestamp) = '{month}'").to_arrow_table())
        for month in pd.date_range(frame.timestamp.min().replace(day=1).normalize(), frame.timestamp.max(), freq="MS")
    ]
    people = names and pd.DataFrame({"customer_id": list(names), "name": list(names.values()), "as_of": pd.NaT})
    made = list(enrich_months(con, months, taxonomy, people))
    found = pd.concat(table.to_pandas() for table, _ in made).sort_values("transaction_id", ignore_index=True)
    label = found.category + ("." + found.subcategory).fillna("")
    return found.assign(label=label), made[-1][1].to_pandas().set_index("customer_id")
