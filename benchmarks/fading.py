"""How well the chance of going quiet predicts three months without a purchase, on Online Retail.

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
from nudge_core.segmentation.fading import fit_fading, momentum

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds online_retail/")
    args = parser.parse_args()
    materialize(example_project("online_retail", args.data, args.folder), ["rfm"])
    con, parts = results(args.folder), []
    for month in month_range(date(2011, 5, 1), date(2011, 8, 1)):
        known = con.sql(f"FROM activity WHERE month <= '{month}'").to_arrow_table()
        found = momentum(con, known, month, fit_fading(con, known, month, date(2010, 12, 1))).to_pandas()
        rfm = con.sql(f"FROM rfm WHERE month = '{month}'").df()
        later = con.sql(f"FROM activity WHERE date_diff('month', DATE '{month}', month) BETWEEN 1 AND 3").df()
        parts.append(
            found.merge(rfm).pipe(lambda r, later=later: r.assign(quiet=~r.customer_id.isin(later.customer_id)))
        )
    rows = pd.concat(parts, ignore_index=True)
    print(f"AUC {roc_auc_score(rows.quiet, rows.quiet_chance):.3f}, learned only from earlier months")
    print(rows.groupby(pd.qcut(rows.quiet_chance, 5))[["quiet_chance", "quiet"]].mean().round(3))
    values, folds = np.log1p(rows[["recency_days", "frequency"]]), GroupKFold(5)
    plain = cross_val_predict(
        LogisticRegression(), values, rows.quiet, groups=rows.customer_id, cv=folds, method="predict_proba"
    )
    print(f"AUC {roc_auc_score(rows.quiet, plain[:, 1]):.3f} from recency and frequency, cross-validated")
