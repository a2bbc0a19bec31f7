"""How many of banks' ways to word a line are seen through.

python -m benchmarks.layouts

layouts.toml has lines in the manner of real banks, model-written from memory of their statements. Each is filled with
a few parties. It is read rightly if all come out with the category of their bare name, and cleanly if with that name
too. It is read alone, and again in a small bank whose other rows have the same wording.
"""

import tomllib
from collections import Counter
from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.enrichment.history import enrich_months
from nudge_core.ingest.mapping import TRANSACTION_COLUMNS, TransactionSource
from nudge_core.ingest.transactions import type_transactions
from nudge_core.taxonomy import Taxonomy

# Each party, and its category and subcategory. The bank's other customers deal with the crowd.
PARTIES = {
    "shop": {"Starbucks": "food.dining", "Harlow Pharmacy": "health.", "Zumbly": "unclassified."},
    "biller": {"Verizon": "communication.", "Harlow Energy": "home.utilities", "Zumbly": "unclassified."},
    "payer": {"Zumbly Logistics": "income."},
    "person": {"John Harper": "unclassified.person", "Olusegun Varga": "unclassified.person"},
}
FIRST_NAMES = "Anna David Maria Peter Laura Thomas Sara Daniel Julia Ivo Ute Aino Jens Oriol Maud Piet Zofia Gorka"
CROWD = {
    "shop": ["Lidl", "Shell", "Ikea", "Netflix", "Amazon", "Vordan", "Kelmik Sud", "Oberon", "Taviro", "Brunel Neve"],
    "biller": ["Vodafone", "Allianz", "Spotify", "Netflix", "Vordan Nord", "Kelmik"],
    "payer": ["Vordan Nord", "Kelmik"],
    "person": [f"{name} Kovar" for name in FIRST_NAMES.split()],
}
MONTH = date(2025, 8, 1)


def typed(con: sql.Connection, lines: list[str], is_in: bool) -> pa.Table:
    """A customer for each line."""
    rows = pd.DataFrame({"description": lines, "timestamp": MONTH, "source_row": range(len(lines))})
    rows = rows.assign(customer_id=rows.index.astype(str), amount=(rows.index + 37.43) * (1 if is_in else -1))
    found = type_transactions(con, con.from_df(rows), TransactionSource(path=""), Taxonomy()).rows
    return found.run(con).sort_by("source_row").select(TRANSACTION_COLUMNS)


def misread(con: sql.Connection, rows: pa.Table, kind: str) -> tuple[list[str], list[str]]:
    """What the parties, who are in the first rows, came out as: where the category is wrong, and where the name is."""
    (enriched, _), wanted = next(enrich_months(con, [(MONTH, rows)], Taxonomy())), PARTIES[kind]
    found = enriched[: len(wanted)].to_pandas().fillna({"subcategory": "", "merchant": ""})
    labels = found.category + "." + ("" if kind == "payer" else found.subcategory.replace("bill", ""))
    return (
        [label for label, right in zip(labels, wanted.values(), strict=True) if label != right],
        [name for name, right in zip(found.merchant, wanted, strict=True) if name != right],
    )


def main() -> None:
    con = sql.connect()
    for group, kinds in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")).items():
        layouts = [(kind, layout) for kind, listed in kinds.items() for layout in listed.splitlines()]
        right, clean = Counter[str](), Counter[str]()
        for kind, layout in layouts:
            lines = [layout.replace("{}", name.upper()) for name in (*PARTIES[kind], *CROWD[kind])]
            rows = typed(con, lines, kind == "payer")
            for way, own in (("alone", rows[: len(PARTIES[kind])]), ("in a bank", rows)):
                labels, names = misread(con, own, kind)
                right[way] += not labels
                clean[way] += not (labels or names)
            if labels or names:
                print(f"  {layout}: {', '.join(labels + names)}")
        figures = "; ".join(f"{way}, {right[way]} rightly and {clean[way]} cleanly" for way in right)
        print(f"{group}, {len(layouts)} layouts: {figures}")


if __name__ == "__main__":
    main()
