"""What peer groups add: lasting excesses found at equal false warnings, with peers chosen in each way.

No other trouble depends on the peer group: a change is judged against the customer's own past and the whole bank.

python -m benchmarks.peers FOLDER [--seeds 21 22] [--data PUBLIC_DATA]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.household_bank import write_household_bank
from benchmarks.projects import BANK, example_project, materialize, results
from benchmarks.rough_bank import write_rough_bank
from nudge_core.anomalies import evidence, norms
from nudge_core.anomalies.interface import Study
from nudge_core.anomalies.routine import budget_panel
from nudge_core.backtest import planting
from nudge_core.features.income import income_streams
from nudge_core.features.series import build_panel
from nudge_core.features.summary import summarize
from nudge_core.replay import Replay
from nudge_core.segmentation import space
from nudge_core.segmentation.algorithms import ALGORITHMS
from nudge_core.segmentation.algorithms.interface import Points
from nudge_core.segmentation.clustering import assign, fit_clustering
from nudge_dagster.config import load_project

FALSE_WARNINGS = 0.03


def peer_choices(points: Points, features: pd.DataFrame) -> dict[str, np.ndarray]:
    """HDBSCAN keeps its default setting, as its search takes minutes."""
    size = np.maximum(features.revenue_mean, features.expenses_mean)
    choices = {"everyone": np.zeros(len(size), dtype=int), "income fifths": pd.qcut(size.rank(), 5, False).to_numpy()}
    for name in ALGORITHMS:
        model = fit_clustering(points, name, search=name != "hdbscan", must_be_stable=True)
        choices[name] = assign(model, points).nearest
    return choices


def share_found(found: pd.DataFrame, truth: pd.DataFrame) -> float:
    """Of the lasting excesses, above the score that 3% of the untouched pass in any of those categories."""
    planted = truth[truth.role == "chronic_excess"].rename(columns={"category": "variable"})
    untouched = truth.customer_id[truth.role == planting.UNTOUCHED]
    others = found[found.customer_id.isin(untouched) & found.variable.isin(planted.variable)]
    threshold = others.groupby("customer_id").level_z.max().fillna(0).quantile(1 - FALSE_WARNINGS)
    return (planted.merge(found, on=["customer_id", "variable"], how="left").level_z > threshold).mean()


def compare_peers(folder: Path, seed: int) -> pd.DataFrame:
    """They are planted as `nudge backtest` plants them, and judged in the last month."""
    materialize(folder, ["series", "customers"])
    con, config = results(folder), load_project(folder).config
    months = [month for (month,) in con.sql("SELECT DISTINCT month FROM w.series ORDER BY month").fetchall()][-12:]

    def stored(table: str, month: object) -> object:
        return con.sql(f"SELECT * EXCLUDE (month) FROM w.{table} WHERE month = '{month}'").to_arrow_table()

    series = con.sql(f"FROM w.series WHERE month >= '{months[0]}' ORDER BY customer_id, month").df()
    truth = planting.plan_troubles(series, config.taxonomy, seed, 0.08, ["chronic_excess"])
    study = Study("default", config.taxonomy, config.anomalies, seed)
    replay = Replay(con, study, config.start_month, 12)
    for month in months:
        replay.add(month, planting.plant(con, stored("enriched_transactions", month), truth, month))
    inputs = {table: replay.window(table) for table in evidence.WINDOW_TABLES}
    inputs |= income_streams(con, replay.window("income_payments"), months)
    inputs |= {table: stored(table, months[-1]) for table in ("customers", "feed_coverage")}
    panel = build_panel(con, inputs["series"], inputs["customers"], months, config.taxonomy.series)
    features, budgets = summarize(panel), budget_panel(con, inputs, months, config.taxonomy)
    model, shapes = space.fit_space(features), space.scale_series(space.fit_series(panel, "default"), panel)
    points = Points(space.project(model, space.scale(model, features)), series=shapes)
    rows = {}
    for name, labels in peer_choices(points, features).items():
        grouped = norms.Grouped(budgets, labels, labels, points.values)
        weighed = evidence.weigh_evidence(con, grouped, norms.fit_norms(grouped, study, config.start_month), inputs)
        found = weighed["evidence"]
        found = found if isinstance(found, pd.DataFrame) else found.to_pandas()
        rows[name] = {
            "found": share_found(found.astype({"variable": str}), truth),
            "groups": len(set(labels)),
        }
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[21, 22])
    parser.add_argument("--customers", type=int, default=1_500)
    parser.add_argument("--data", type=Path, help="the folder that holds berka/ and birmingham/")
    parser.add_argument("--only", nargs="+", choices=["berka", "birmingham", "household", "rough"])
    args = parser.parse_args()
    banks = {
        name: example_project(name, args.data, args.folder / name) for name in ("berka", "birmingham") if args.data
    }
    for name, write in {"household": write_household_bank, "rough": write_rough_bank}.items():
        banks[name] = args.folder / name
        if not banks[name].exists():
            write(banks[name], args.seeds[0], args.customers)
            (banks[name] / "nudge.toml").write_text(BANK)
    for name, folder in banks.items():
        if args.only and name not in args.only:
            continue
        tables = [compare_peers(folder, seed) for seed in args.seeds]
        print(name, (sum(tables) / len(tables)).round(3), sep="\n", flush=True)


if __name__ == "__main__":
    main()
