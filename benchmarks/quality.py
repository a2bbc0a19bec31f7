"""How often the alerts are right.

python -m benchmarks.quality FOLDER [--seeds 11 12 13] [--banks raw rough] [--customers N]
    [--data PUBLIC_DATA] [--paper]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks.enrichment import raw_project
from benchmarks.household_bank import write_household_bank
from benchmarks.projects import BANK, example_project, materialize, results
from benchmarks.rough_bank import write_rough_bank
from nudge_core.backtest import scoring
from nudge_core.synthetic.people import DECOYS, TROUBLES, BankPlan
from nudge_dagster.backtest import open_history, try_planted
from nudge_dagster.cli.demo import write_bank
from nudge_dagster.config import load_project
from nudge_dagster.pipeline.workspace import preview_workspace

ALGORITHMS = '\n[segmentation]\nalgorithms = ["kmeans"]\n'
PAPER = '[alerts]\nrule_set = "paper"\n'
BANKS: dict[str, Callable[[Path, int, int], object]] = {
    "raw": lambda folder, seed, n: raw_project(folder, BankPlan(n, seed=seed)),
    "clean": lambda folder, seed, n: write_bank(folder, BankPlan(n, seed=seed)),
    "noisy": lambda folder, seed, n: write_bank(
        folder, BankPlan(n, months=14, seed=seed, transactions_per_month=40, noise=1.5, variety=1.4)
    ),
    "rough": write_rough_bank,
    "household": write_household_bank,
}
FIRST_JUDGED = 6
# A customer with no planted trouble may still be overdrawn, and these are then true. They are counted apart.
OF_BALANCES = ("overdraft_habit", "shortfall_ahead")


def summarize(troubles: pd.DataFrame, **warned: pd.Series) -> dict[str, float]:
    return {
        "named": troubles.is_named.mean(),
        **troubles.groupby("role").is_named.mean(),
        "delay": troubles.delay_months.median(),
        **{f"{group} warned, {how}": shares.agg(how) for group, shares in warned.items() for how in ("mean", "max")},
    }


def warned_by_month(folder: Path, among: str = "true", rules: str = f"rule NOT IN {OF_BALANCES}") -> pd.Series:
    con = results(folder)
    active = con.sql(f"SELECT month, customer_id FROM situation WHERE is_active AND {among}")
    return scoring.warned_by_month(con, con.sql(f"FROM w.alerts WHERE {rules}"), active)[FIRST_JUDGED - 1 :]


def score_subscriptions(folder: Path) -> dict[str, float]:
    """Recall is of those that start with two months of history before them, and two more after."""
    if not (folder / "subscriptions.parquet").exists():
        return {}
    fits = """a.customer_id = plans.customer_id AND a.month BETWEEN starts AND starts + INTERVAL 3 MONTH
        AND upper(replace(a.merchant, ' ', '')) = replace(plans.merchant, ' ', '')"""
    found = results(folder).sql(
        f"""WITH plans AS (FROM '{folder}/subscriptions.parquet'), a AS (FROM alerts WHERE rule = 'subscription_new'),
                span AS (SELECT min(month) + INTERVAL 2 MONTH AS low, max(month) - INTERVAL 2 MONTH AS high FROM series)
            SELECT (SELECT avg(EXISTS (FROM plans WHERE {fits})::INT) FROM a) AS "subscriptions, precision",
                (SELECT avg(EXISTS (FROM a WHERE {fits})::INT) FROM plans, span WHERE starts BETWEEN low AND high)
                    AS "subscriptions, recall"
        """
    )
    return {str(name): float(share) for name, share in found.df().iloc[0].items()}


def score_alerts(folder: Path) -> dict[str, float]:
    """Of a generated bank, against its truth. One that gives no start for its troubles has no delay."""
    truth = pd.read_parquet(folder / "truth.parquet")
    troubles = truth[~truth.role.isin(["healthy", *DECOYS])]
    con, roles = results(folder), f"customer_id IN (SELECT customer_id FROM '{folder}/truth.parquet' WHERE role IN"
    found = scoring.score_troubles(
        con, con.sql("FROM w.alerts"), troubles.assign(starts=troubles.get("starts", pd.NaT))
    )
    healthy, decoys = (warned_by_month(folder, f"{roles} {list(group)})") for group in (["healthy"], DECOYS))
    overdrawn = warned_by_month(folder, f"{roles} ['healthy'])", f"rule IN {OF_BALANCES}")
    return summarize(found, healthy=healthy, decoys=decoys, overdrawn=overdrawn) | score_subscriptions(folder)


def simulated_project(bank: str, folder: Path, seed: int, customers: int, settings: str = "") -> Path:
    if not folder.exists():
        BANKS[bank](folder, seed, customers)
        path = folder / "nudge.toml"
        path.write_text((path.read_text() if path.exists() else BANK) + settings)
    return folder


def try_simulated(bank: str, folder: Path, seed: int, customers: int, settings: str) -> dict[str, float]:
    materialize(simulated_project(bank, folder, seed, customers, settings), ["alerts"])
    return score_alerts(folder)


def try_real(folder: Path, seed: int) -> dict[str, float]:
    """As `nudge backtest` does. The healthy are the customers as they are, over all their months."""
    with preview_workspace(load_project(folder)) as workspace:
        planted = try_planted(open_history(workspace), seed, 0.2, lambda _: None, TROUBLES)
    return summarize(planted.troubles, healthy=warned_by_month(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    parser.add_argument("--banks", nargs="*", choices=BANKS, default=list(BANKS))
    parser.add_argument("--customers", type=int, default=BankPlan.customers)
    parser.add_argument("--data", type=Path, help="the folder that holds berka/ and birmingham/")
    parser.add_argument("--paper", action="store_true", help="try the paper's rules instead")
    args = parser.parse_args()
    root, settings = args.folder / ("paper" if args.paper else "default"), ALGORITHMS + PAPER * args.paper
    rows = {
        (bank, seed): try_simulated(bank, root / f"{bank}_{args.customers}_{seed}", seed, args.customers, settings)
        for seed in args.seeds
        for bank in args.banks
    }
    for name in ("berka", "birmingham") if args.data else ():
        folder = example_project(name, args.data, root / name, 'rule_set = "paper"\n' * args.paper + ALGORITHMS)
        materialize(folder, ["alerts"])
        rows |= {(name, seed): try_real(folder, seed) for seed in args.seeds}
    table = pd.DataFrame(rows).T.sort_index()
    print(table.round(3).to_string(), table.groupby(level=0).mean().round(3).to_string(), sep="\n\nMeans\n")


if __name__ == "__main__":
    main()
