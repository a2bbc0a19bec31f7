import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.effect import simulate
from nudge_core.reporting.effect import compare_wordings, estimate_effects, tally


def test_a_planted_effect_is_recovered():
    found = simulate(-0.02, seed=1)
    assert found.verdict == "lower"
    assert found.lower < -0.02 < found.upper


def test_regression_to_the_mean_is_no_effect():
    found = simulate(0, seed=1)
    assert found.treated_change < -0.04
    assert found.verdict == "unclear"


def test_too_few_customers_give_no_estimate():
    found = simulate(-0.02, seed=1, customers=1000)
    assert found.verdict == "too_few"
    assert np.isnan(found.estimate)


def test_the_interval_is_welchs(con):
    rng = np.random.default_rng(0)
    treated, held = rng.normal(0, 0.2, 90), rng.normal(0.1, 0.5, 35)
    rows = pd.DataFrame({"rule": "r", "arm": ["treated"] * 90 + ["holdout"] * 35, "change": [*treated, *held]})
    rows = rows.assign(wording=None, wordings=None)
    found = estimate_effects(pd.concat([tally(con, rows[::2]), tally(con, rows[1::2])])).iloc[0]
    expected = stats.ttest_ind(treated, held, equal_var=False).confidence_interval()
    assert (found.lower, found.upper) == pytest.approx(expected, abs=1e-5)


def test_a_wording_is_compared_with_the_standard_one_of_the_same_draw(con):
    rng = np.random.default_rng(0)
    groups = {
        ("treated", "short", "en"): rng.normal(-0.1, 0.1, 60),
        ("treated", "standard", "en"): rng.normal(0, 0.1, 50),
        ("treated", "standard", "pt"): rng.normal(1, 0.1, 50),
        ("treated", None, None): rng.normal(1, 0.1, 50),
        ("holdout", "short", "en"): rng.normal(1, 0.1, 50),
    }
    listed = [("r", *key, change) for key, changes in groups.items() for change in changes]
    rows = pd.DataFrame(listed, columns=["rule", "arm", "wording", "wordings", "change"])
    (found,) = compare_wordings(tally(con, rows)).itertuples()
    expected = stats.ttest_ind(*list(groups.values())[:2], equal_var=False).confidence_interval()
    assert (found.wording, found.treated, found.standard, found.verdict) == ("short", 60, 50, "lower")
    assert (found.lower, found.upper) == pytest.approx(expected, abs=1e-5)
