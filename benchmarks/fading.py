"""Whether fading predicts three months without a purchase better than recency alone, on Online Retail.

python -m benchmarks.fading FOLDER --data PUBLIC_DATA
"""

import argparse
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from benchmarks.projects import example_project, materialize, results
from nudge_core.months import month_range
from nudge_core.segmentation.transitions import momentum

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds online_retail/")
    args = parser.parse_args()
    materialize(example_project("online_retail", args.data, args.folder), ["rfm"])
    con, parts = results(args.folder), []
    for month in month_range(date(2011, 5, 1), date(2011, 8, 1)):
        found = momentum(con, con.sql(f"FROM activity WHERE month <= '{month}'").to_arrow_table(), month).to_pandas()
        rfm = con.sql(f"FROM rfm WHERE month = '{month}'").df()
        later = con.sql(f"FROM activity WHERE date_diff('month', DATE '{month}', month) BETWEEN 1 AND 3").df()
        parts.append(
            found.merge(rfm).assign(goes_quiet=lambda rows, later=later: ~rows.customer_id.isin(later.customer_id))
        )
    rows = pd.concat(parts, ignore_index=True)
    print(rows.groupby("is_fading").goes_quiet.agg(["size", "mean"]).round(3))
    fading = ["frequency_ratio", "breadth_ratio"]
    for columns in (["recency_days"], fading, ["recency_days", *fading], ["recency_days", "frequency"]):
        values = np.log1p(rows[columns])
        chance = cross_val_predict(
            LogisticRegression(),
            values,
            rows.goes_quiet,
            groups=rows.customer_id,
            cv=GroupKFold(5),
            method="predict_proba",
        )
        print(f"AUC {roc_auc_score(rows.goes_quiet, chance[:, 1]):.3f} from {', '.join(columns)}")
