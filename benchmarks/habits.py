"""Real customers whose monthly habit in one category triples for a quarter: the rules beside a plain t-statistic.

python -m benchmarks.habits FOLDER --data PUBLIC_DATA [--seeds 41 42]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.projects import example_project, materialize
from benchmarks.quality import ALGORITHMS
from nudge_core import sql
from nudge_core.backtest import planting
from nudge_dagster.backtest import YEAR, History, open_history, try_planted
from nudge_dagster.config import load_project
from nudge_dagster.pipeline.workspace import preview_workspace

FALSE_WARNINGS = 0.05
MONTHS_BEFORE_THE_END = (0, 3, 7, 10)
# The retailer has no categories, so its goods are sorted by the words in their names.
GOODS = """CASE
    WHEN regexp_matches(Description, 'CAKE|TEA|MUG|CUP|BOWL|PLATE|JAM|PANTRY|CUTLERY|BAKING|LUNCH|TIN') THEN 'food'
    WHEN regexp_matches(Description, 'BAG|PURSE|BOTTLE|WARMER|NECKLACE|BRACELET|UMBRELLA') THEN 'personal'
    WHEN regexp_matches(Description, 'CHRISTMAS|PARTY|BUNTING|CARD|PAPER|KIT|GAME|CRAFT|DOLL') THEN 'leisure'
    ELSE 'home' END"""
RETAIL = """
start_month = "2009-12"
end_month = "2011-11"
[transactions]
path = "transactions.parquet"
[feed]
accept = ["2009-12", "2010-12"]  # it closes for Christmas
"""


def retail_project(data: Path, folder: Path, more: str) -> Path:
    """Online Retail's customers who bought in ten of its 24 whole months: a stand-in for a panel of households."""
    folder.mkdir(parents=True, exist_ok=True)
    early, late = (str(path) for path in sorted((data / "online_retail").glob("*.parquet"), reverse=True))
    with sql.connect() as con:
        con.sql(
            f"""WITH sales(customer, moment, Description, Quantity, price) AS (
                    SELECT "Customer ID", InvoiceDate::TIMESTAMP AS moment, Description, Quantity, Price
                    FROM {sql.literal(early)} WHERE moment < '2010-12-01'
                    UNION ALL
                    SELECT CustomerID, InvoiceDate::TIMESTAMP AS moment, Description, Quantity, UnitPrice
                    FROM {sql.literal(late)} WHERE moment < '2011-12-01'
                )
                SELECT customer::INTEGER AS customer_id, moment AS "timestamp", {GOODS} AS category,
                    -sum(Quantity * price)::DECIMAL(18, 2) AS amount
                FROM sales WHERE customer NOTNULL AND Quantity > 0 GROUP BY customer, moment, category
                QUALIFY count(DISTINCT date_trunc('month', moment)) OVER (PARTITION BY customer) >= 10"""
        ).write_parquet(str(folder / "transactions.parquet"))
    (folder / "nudge.toml").write_text(RETAIL + more)
    return folder


def plain_t_finds(history: History) -> float:
    """The share of all habits, each tripled, whose t-statistic passes what 5% of those with habits reach in any."""
    series = history.last.window("series", YEAR).df()
    spent = series.set_index(["customer_id", "month"])[
        [f"{c}_spent" for c in planting.plantable(history.project.config.taxonomy)]
    ]
    months = spent.astype(float).stack().unstack("month")
    logs = np.log(months[(months > 0).all(axis=1)])
    logs -= logs.sub(logs.mean(axis=1), axis=0).groupby(level=1).transform("median")  # the season
    past, recent = logs.iloc[:, :-3], logs.iloc[:, -3:]
    shift, noise = recent.mean(axis=1) - past.mean(axis=1), past.std(axis=1)
    threshold = (shift / noise).groupby("customer_id").max().quantile(1 - FALSE_WARNINGS)
    return float(((shift + np.log(3)) / noise > threshold).groupby("customer_id").mean().mean())


def try_habits(folder: Path, seeds: list[int]) -> dict[str, float]:
    """Quarters that end in four different months, since the season matters."""
    materialize(folder, ["alerts"])
    troubles, warned, plain = [], [], []
    with preview_workspace(load_project(folder)) as workspace:
        whole = open_history(workspace)
        for back in MONTHS_BEFORE_THE_END:
            months = whole.months[: len(whole.months) - back]
            history = replace(whole, months=months, last=whole.reader(months[-1]))
            plain.append(plain_t_finds(history))
            for seed in seeds:
                planted = try_planted(history, seed, 0.15, lambda _: None, ["habit_tripled"])
                troubles.append(planted.troubles)
                warned.append(planted.others_warned.iloc[-1])
    found = pd.concat(troubles)
    shares = {"named": found.is_named.mean(), "in any month": found.is_found.mean(), "others warned": np.mean(warned)}
    return {"planted": len(found), **shares, "plain t": float(np.mean(plain))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds online_retail/ and birmingham/")
    parser.add_argument("--seeds", type=int, nargs="+", default=[41, 42])
    args = parser.parse_args()
    banks = {
        "online_retail": retail_project(args.data, args.folder / "retail", ALGORITHMS),
        "birmingham": example_project("birmingham", args.data, args.folder / "birmingham", ALGORITHMS),
    }
    print(pd.DataFrame({name: try_habits(folder, args.seeds) for name, folder in banks.items()}).T.round(3))
