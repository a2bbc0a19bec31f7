"""What peer groups add: lasting excesses found at equal false warnings, with peers chosen in each way.

They are planted before the algorithms are fitted, so overspenders can form a group of their own.

python -m benchmarks.peers FOLDER [--seeds 21 22] [--data PUBLIC_DATA]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.household_bank import write_household_bank
from benchmarks.projects import BANK, example_project, materialize, results
from benchmarks.rough_bank import write_rough_bank
from nudge_core.anomalies import evidence, level, norms
from nudge_core.anomalies.interface import FitGroup, Study, judge_by_group
from nudge_core.anomalies.peers import Budgets, pool_segments
from nudge_core.anomalies.routine import budget_panel
from nudge_core.backtest import planting
from nudge_core.backtest.peers import share_found
from nudge_core.features.income import income_streams
from nudge_core.features.series import build_panel
from nudge_core.features.summary import summarize
from nudge_core.replay import Replay
from nudge_core.segmentation import space
from nudge_core.segmentation.algorithms import ALGORITHMS
from nudge_core.segmentation.algorithms.interface import Points
from nudge_core.segmentation.clustering import assign, fit_clustering
from nudge_dagster.config import load_project


def peer_choices(points: Points, features: pd.DataFrame) -> dict[str, np.ndarray]:
    """HDBSCAN keeps its default setting, as its search takes minutes."""
    size = np.maximum(features.revenue_mean, features.expenses_mean)
    choices = {"everyone": np.zeros(len(size), dtype=int), "income fifths": pd.qcut(size.rank(), 5, False).to_numpy()}
    for name in ALGORITHMS:
        model = fit_clustering(points, name, search=name != "hdbscan", must_be_stable=True)
        choices[name] = assign(model, points).nearest
    return choices


def levels_found(
    customers: Budgets, points: Points, labels: np.ndarray, study: Study, truth: pd.DataFrame
) -> dict[str, float]:
    """By the groups alone, and as the detector has it: by them or the third of incomes, whichever is stricter."""
    is_planted = (truth.role != planting.UNTOUCHED).to_numpy()
    columns = np.array([customers.variables.index(category) for category in truth.category[is_planted]])
    optional, pools = study.taxonomy.superfluous, pool_segments(points.values, labels, study.settings.min_peers)
    fits: dict[str, FitGroup] = {
        "alone": lambda peers, _: partial(level.measure_level, reference=level.fit_level(peers, optional)),
        "with incomes": level.LEVEL.fit(customers, study),
    }
    found = {}
    for name, fit in fits.items():
        judges = {label: fit(customers.take(rows), {}) for label, rows in pools.items()}
        scores = judge_by_group(customers, labels, judges)["level_z"]
        found[name] = share_found(scores[~is_planted][:, np.unique(columns)], scores[is_planted, columns])
    return found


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
    customers = norms.budgets_under(budgets, study, config.start_month)
    judged = np.flatnonzero(
        (customers.months >= 6) & features.customer_id.isin(truth.customer_id) & (features.months_inactive == 0)
    )
    customers, truth = customers.take(judged), truth.set_index("customer_id").loc[features.customer_id[judged]]
    choices = peer_choices(points, features)
    return pd.DataFrame(
        {
            name: levels_found(customers, points.take(judged), labels[judged], study, truth)
            for name, labels in choices.items()
        }
    )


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
        print(name, pd.concat(tables).groupby(level=0).mean().round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
