"""How well the segments match the planted kinds and keep their ids, and how each algorithm fares.

python -m benchmarks.segments FOLDER [--seeds 51 52] [--banks household raw] [--data PUBLIC_DATA]
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.metrics import adjusted_rand_score

from benchmarks.projects import example_project, materialize, results
from benchmarks.quality import BANKS, simulated_project
from nudge_core.months import shift
from nudge_core.synthetic.people import BankPlan
from nudge_dagster.config import load_project
from nudge_dagster.storage.warehouse import Warehouse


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


def show(folder: Path) -> None:
    materialize(folder, ["segment_profiles", "algorithm_comparison"])
    project, con = load_project(folder), results(folder)
    entries = Warehouse(project.warehouse).entries(searched_in := shift(project.config.start_month, 11))
    seconds = sum(entry.facts["seconds"] for asset, entry in entries.items() if asset.startswith("labels_"))
    print(f"\n{folder.name}: the searches with their resamples took {seconds:.0f} s")
    columns = "algorithm, clusters, coverage, largest_share, stability, excess_found, verdict"
    table = con.sql(f"SELECT {columns} FROM algorithm_comparison WHERE month = '{searched_in}'").df()
    print(table.round(2).to_string(index=False), entries["segment_profiles"].facts["names"], sep="\n")
    if (folder / "truth.parquet").exists():
        print(pd.Series(score_segments(folder)).round(3).to_dict(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[51, 52])
    parser.add_argument("--banks", nargs="*", choices=BANKS, default=["household", "raw"])
    parser.add_argument("--data", type=Path, help="the folder that holds berka/ and birmingham/")
    args = parser.parse_args()
    for name in ("berka", "birmingham") if args.data else ():
        show(example_project(name, args.data, args.folder / name))
    for bank in args.banks:
        for seed in args.seeds:
            show(simulated_project(bank, args.folder / f"{bank}_{seed}", seed, BankPlan.customers))
