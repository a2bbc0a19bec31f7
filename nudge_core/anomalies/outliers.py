"""DBSCAN's noise, typed so that someone can act on it (method C)."""

import numpy as np
import pandas as pd

from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array


def type_outliers(income: Array, spending: Array, typical_income: float, typical_spending: float) -> Array:
    return np.select(
        [
            (income > typical_income) & (spending < typical_spending),
            (income < typical_income) & (spending > typical_spending),
        ],
        ["high_income_low_spending", "low_income_high_spending"],
        "isolated",
    )


def outlier_table(noise: pd.DataFrame, everyone: pd.DataFrame) -> pd.DataFrame:
    """Both are rows of `features`. High and low mean either side of everyone's median."""
    columns = ["revenue_mean", "expenses_mean"]
    medians = arrays.median(everyone[columns].to_numpy(), axis=0)
    kinds = type_outliers(noise.revenue_mean.to_numpy(), noise.expenses_mean.to_numpy(), *medians)
    return noise[["customer_id", *columns]].assign(outlier_type=pd.array(kinds, dtype="str"))
