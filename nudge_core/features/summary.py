"""The features of method A: each series' mean, spread, maximum and trend, beside the demographics."""

import numpy as np
import pandas as pd

from nudge_core.features.series import Panel
from nudge_core.months import shift
from nudge_core.numeric import arrays

STATISTICS = ("mean", "std", "max", "trend")
NUMERIC_DEMOGRAPHICS = ("age", "income", "income_profile", "education", "tenure_years", "accounts")
CATEGORICAL_DEMOGRAPHICS = ("gender", "marital_status")


def summarize(panel: Panel) -> pd.DataFrame:
    """One row for each customer. Statistics cover only the months since they joined; `std` divides by their count."""
    means = arrays.mean(panel.values)
    statistics = {
        "mean": means,
        "std": np.sqrt(arrays.mean((panel.values - means[..., None]) ** 2)),
        "max": arrays.highest(panel.values),
        "trend": arrays.slope(panel.values),
    }
    people = panel.customers
    last_day = pd.Timestamp(shift(panel.months[-1], 1)) - pd.Timedelta(days=1)
    born = people.birth_date.dt
    birthday_ahead = born.month > last_day.month
    return pd.DataFrame(
        {
            "customer_id": people.customer_id,
            "months_observed": arrays.present(panel.values[:, 0]),
            "months_inactive": panel.months_since("last_month")[:, -1],
            **{
                f"{variable}_{statistic}": statistics[statistic][:, index]
                for index, variable in enumerate(panel.variables)
                for statistic in STATISTICS
            },
            "age": (last_day.year - born.year - birthday_ahead).astype(float).fillna(people.age),
            "tenure_years": ((last_day - people.customer_since).dt.days / 365.25).clip(lower=0),
            **{column: people[column] for column in ("income", "income_profile", "education", "accounts")},
            **{column: people[column].astype("str") for column in CATEGORICAL_DEMOGRAPHICS},
        }
    )
