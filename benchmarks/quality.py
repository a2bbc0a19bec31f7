"""How often the alerts are right, and how well the segments match the planted kinds.

python -m benchmarks.quality FOLDER [--seeds 11 12 13] [--data PUBLIC_DATA]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from sklearn.metrics import adjusted_rand_score

from benchmarks.household_bank import write_household_bank
from benchmarks.planting import plant_troubles
from benchmarks.projects import BANK, example_project, materialize, results
from benchmarks.rough_bank import write_rough_bank
from nudge_core.synthetic.people import DECOYS, TROUBLES, BankPlan
from nudge_dagster.cli.demo import write_bank
from nudge_dagster.config import load_project

ALGORITHMS = '\n[segmentation]\nalgorithms = ["kmeans", "timeseries_kmeans"]\n'
RULE_SETS = {"default": ALGORITHMS, "paper": ALGORITHMS + '[alerts]\nrule_set = "paper"\n'}
BANKS: dict[str, Callable[[Path, int], None]] = {
    "demo bank": lambda folder, seed: write_bank(folder, BankPlan(seed=seed)),
    "noisy demo bank": lambda folder, seed: write_bank(
        folder, BankPlan(months=14, seed=seed, transactions_per_month=40, noise=1.5, variety=1.4)
    ),
    "rough bank": write_rough_bank,
    "household bank": write_household_bank,
}
NAMING = """CASE role WHEN 'debt_growth' THEN rule = 'debt_growth' WHEN 'income_drop' THEN rule = 'income_drop'
    WHEN 'card_surge' THEN rule IN ('excess_card', 'card_deviation') ELSE rule = 'excess_' || category END"""


def warned_by_month(folder: Path, roles: tuple[str, ...] | None = None) -> pd.Series:
    """The share of active customers with any warning, before any cap, in each month."""
    among = (
        f"SEMI JOIN (FROM '{folder}/truth.parquet' WHERE role IN {list(roles)}) USING (customer_id)" if roles else ""
    )
    rates = results(folder).sql(
        f"""SELECT month, avg(is_warned::INT) AS warned FROM (
                SELECT month, customer_id, coalesce(bool_or(kind = 'warning'), false) AS is_warned
                FROM situation {among} LEFT JOIN alerts USING (month, customer_id) WHERE is_active
                GROUP BY month, customer_id
            ) GROUP BY month ORDER BY month"""
    )
    return rates.df().set_index("month").warned


def score_alerts(folder: Path) -> dict[str, float]:
    """A trouble counts as named if its own rule fires in its last month. Rates are from the sixth month on."""
    named = (
        results(folder)
        .sql(
            f"""SELECT role, coalesce(bool_or({NAMING}), false) AS is_named FROM '{folder}/truth.parquet' AS truth
            LEFT JOIN alerts ON alerts.customer_id = truth.customer_id AND month = ends::DATE
            WHERE role IN {list(TROUBLES)} GROUP BY truth.customer_id, role"""
        )
        .df()
    )
    return {
        "named": named.is_named.mean(),
        **named.groupby("role").is_named.mean(),
        **{
            f"{group} warned, {statistic}": warned_by_month(folder, roles)[5:].agg(statistic)
            for group, roles in (("healthy", ("healthy", "untouched")), ("decoys", DECOYS))
            for statistic in ("mean", "max")
        },
    }


def score_segments(folder: Path) -> dict[str, float]:
    con = results(folder)
    last = con.sql(
        f"""SELECT kind, segment FROM segments JOIN '{folder}/truth.parquet' USING (customer_id)
            WHERE month = (SELECT max(month) FROM segments)"""
    ).df()
    kept = (
        con.sql(
            """SELECT avg((now.segment = was.segment)::INT) AS kept FROM segments AS now
           JOIN segments AS was ON was.customer_id = now.customer_id AND was.month = now.month - INTERVAL 1 MONTH
           GROUP BY now.month ORDER BY now.month"""
        )
        .df()
        .kept
    )
    return {
        "segments": last.segment.nunique(),
        "adjusted Rand": adjusted_rand_score(last.kind, last.segment),
        "kept id, filling": kept[:10].min(),
        "kept id, search": kept[10],
        "kept id, routine": kept[11:].min(),
    }


def evaluate(folder: Path, header: str, has_kinds: bool, rule_sets: list[str]) -> dict[str, dict[str, float]]:
    scores = {}
    for rule_set in rule_sets:
        project = folder / rule_set
        project.mkdir(exist_ok=True)
        (project / "nudge.toml").write_text(header.replace('path = "', 'path = "../') + RULE_SETS[rule_set])
        (project / "truth.parquet").write_bytes((folder / "truth.parquet").read_bytes())
        materialize(project, ["alerts"])
        scores[rule_set] = score_alerts(project) | (score_segments(project) if has_kinds else {})
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    parser.add_argument("--data", type=Path, help="the folder that holds berka/ and birmingham/")
    args = parser.parse_args()
    rows = {}
    # The paper's rules are so far off that one seed shows it.
    rule_sets = {seed: list(RULE_SETS) if seed == args.seeds[0] else ["default"] for seed in args.seeds}
    for seed in args.seeds:
        for bank, write in BANKS.items():
            folder = args.folder / f"{bank.replace(' ', '_')}_{seed}"
            if not folder.exists():
                write(folder, seed)
            rows |= {
                (bank, rules, seed): scores for rules, scores in evaluate(folder, BANK, True, rule_sets[seed]).items()
            }
    for name in ("berka", "birmingham") if args.data else ():
        source = example_project(name, args.data, args.folder / name, ALGORITHMS)
        materialize(source, ["alerts"])
        print(f"untouched {name}, warned by month:", warned_by_month(source).round(3).tolist())
        header = BANK.replace("2025-01", f"{load_project(source).config.start_month:%Y-%m}")
        for seed in args.seeds:
            folder = args.folder / f"{name}_planted_{seed}"
            if not folder.exists():
                plant_troubles(source, folder, seed)
            rows |= {
                (f"{name}, planted", rules, seed): s
                for rules, s in evaluate(folder, header, False, rule_sets[seed]).items()
            }
    table = pd.DataFrame(rows).T.sort_index()
    print(table.round(3).to_string(), table.groupby(level=[0, 1]).mean().round(3).to_string(), sep="\n\nMeans\n")


if __name__ == "__main__":
    main()
