"""Whether the measured effect recovers a planted one, and finds none where there is none.

python -m benchmarks.effect
"""

from datetime import date

import numpy as np
import pandas as pd

from nudge_core import sql
from nudge_core.anomalies.peers import budget_variables
from nudge_core.months import month_range
from nudge_core.reporting.effect import estimate_effects, outcomes, tally
from nudge_core.taxonomy import Taxonomy

MONTHS = month_range(date(2025, 1, 1), date(2025, 6, 1))


def simulate(effect: float, seed: int, customers: int = 20_000) -> pd.Series:
    """Alert the tenth whose leisure was highest by chance, and move the treated by `effect` of their income."""
    rng = np.random.default_rng(seed)
    income = rng.lognormal(8, 0.5, customers)
    leisure = income[:, None] * rng.gamma(4, 0.025, (customers, len(MONTHS)))
    before = leisure[:, :3].mean(axis=1) / income
    is_alerted, is_treated = before > np.quantile(before, 0.9), rng.random(customers) > 0.1
    leisure[is_alerted & is_treated, 3:] += effect * income[is_alerted & is_treated, None]
    ids = np.arange(customers).astype(str)
    series = pd.DataFrame(
        {"customer_id": ids.repeat(len(MONTHS)), "month": np.tile(np.array(MONTHS, "datetime64[s]"), customers)}
    )
    series = series.assign(**dict.fromkeys(budget_variables(Taxonomy()), 0.0)).assign(leisure_spent=leisure.ravel())
    ledger = pd.DataFrame({"customer_id": ids, "arm": np.where(is_treated, "treated", "holdout"), "scale": income})
    ledger = ledger[is_alerted].assign(month=MONTHS[2], rule="excess_leisure", variable="leisure")
    with sql.connect() as con:
        return estimate_effects(tally(con, outcomes(con, ledger, series, MONTHS[-1], Taxonomy()))).iloc[0]


if __name__ == "__main__":
    for planted in (0.0, -0.02):
        runs = pd.DataFrame([simulate(planted, seed) for seed in range(200)])
        covered = ((runs.lower <= planted) & (planted <= runs.upper)).mean()
        print(
            f"planted {planted:+.3f}: mean estimate {runs.estimate.mean():+.4f}, before-and-after alone "
            f"{runs.treated_change.mean():+.4f}, intervals that cover it {covered:.1%}, "
            f"{runs.verdict.value_counts().to_dict()}"
        )
