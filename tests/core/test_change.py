"""The two scores that decide most warnings, on figures that can be worked by hand."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal, stats

from nudge_core.anomalies.baseline import CUSHION, Baseline, fit_baseline, seasonal_index
from nudge_core.anomalies.change import backwards, fit_thresholds, measure_change
from nudge_core.anomalies.habits import HabitNorms, fit_habits
from nudge_core.anomalies.interface import AnomalySettings, Study
from nudge_core.anomalies.level import fit_level, measure_level
from nudge_core.anomalies.peers import Budgets
from nudge_core.anomalies.routine import one_offs
from nudge_core.taxonomy import AMOUNTS, Taxonomy

VARIABLES = (*AMOUNTS, "food", "leisure")
REVENUE, FOOD, LEISURE = 0, 5, 6


def bank(food, leisure=0.0, revenue=1000.0, purchases=np.nan):
    """Rows of months. Everyone's scale is 1,000. `purchases` are of food, and a month's are of one price."""
    food, leisure, revenue = np.broadcast_arrays(np.atleast_2d(food).astype(float), leisure, revenue)
    spent, people = food + leisure, len(food)
    amounts = np.stack(
        [revenue + 0 * food, spent, revenue - spent, 0 * food, 0 * food, food, leisure + 0 * food], axis=1
    )
    habits = np.full((people, len(VARIABLES), 2, food.shape[1]), np.nan)
    habits[:, FOOD] = np.log(np.stack(np.broadcast_arrays(purchases, np.maximum(food, 1) / purchases), axis=1))
    others = np.full(people, 1000.0), np.ones(people, bool), np.zeros(people), habits
    return Budgets(VARIABLES, amounts, amounts, 0.75 * amounts, *others)


def plain(months, noise=0.1, prior_months=0.0):
    """No season and no coupling."""
    each = np.ones(len(VARIABLES))
    return Baseline(np.ones((len(VARIABLES), months)), 0 * each, noise * each, prior_months * each + 1e-9)


def measured(customers, reference, negligible):
    habits = HabitNorms(np.zeros(customers.habits.shape[1:]), np.full((len(VARIABLES), 2), 0.01))
    return measure_change(customers, reference, habits, negligible)


def test_without_a_prior_the_evidence_is_students_t():
    past, recent = np.array([180, 200, 220, 190, 210, 200]), np.array([260, 260, 260])
    found = measured(bank([*past, *recent]), plain(9), negligible=0)
    before, after = np.log(past / 1000 + CUSHION), np.log(recent / 1000 + CUSHION)
    t = (after.mean() - before.mean()) / (before.std(ddof=1) * np.sqrt(1 / 3 + 1 / 6))
    assert found["change_z"][0, FOOD] == pytest.approx(stats.norm.isf(stats.t.sf(t, 5)), abs=0.05)
    shown = [found[key][0, FOOD] for key in ("period_months", "past_months", "change", "least_change")]
    assert shown == pytest.approx([3, 6, 60, 60])


def test_the_peers_noise_counts_for_its_months():
    # Five degrees of freedom with no variance, and five with 0.2 squared.
    found = measured(bank([200] * 6 + [400] * 3), plain(9, noise=0.2, prior_months=5), negligible=0)
    assert found["noise"][0, FOOD] == pytest.approx(0.2 / np.sqrt(2))


def test_a_clear_change_shows_in_its_second_month_and_a_noisy_one_waits():
    steady, erratic = [200, 210, 190] * 3, [60, 200, 450, 90, 200, 320, 110, 200, 300]

    def evidence(past, months):
        return measured(bank(past + [400] * months), plain(9 + months), 0.04)["change_z"][0, FOOD]

    assert evidence(steady, 1) < 2 < evidence(steady, 2) < evidence(steady, 3)
    assert evidence(erratic, 2) < evidence(erratic, 5) < 2


def test_one_quiet_month_ends_a_rise_for_a_steady_customer_but_not_for_an_erratic_one():
    steady, erratic = [200, 210, 190] * 3, [100, 200, 380] * 3
    found = measured(bank([[*past, 700, 210, 700] for past in (steady, erratic)]), plain(12), 0.04)
    assert found["is_lasting"][:, FOOD].tolist() == [False, True]


def test_a_rise_that_has_just_ended_is_not_lasting():
    erratic = [100, 200, 380] * 3
    found = measured(bank([[*erratic, 700, 700, last] for last in (200, 400)]), plain(12), 0.04)
    assert found["is_lasting"][:, FOOD].tolist() == [False, True]


def test_a_cut_in_pay_shows_at_once_and_a_negligible_change_never():
    found = measured(bank([200] * 6 + [235] * 3, revenue=np.array([1000] * 8 + [700])), plain(9), 0.04)
    assert (found["period_months"][0, REVENUE], found["change"][0, REVENUE]) == (1, pytest.approx(300))
    assert found["change_z"][0, REVENUE] > 2.2
    assert found["change_z"][0, FOOD] == 0


def test_the_season_is_the_peers_and_is_no_change():
    peers = bank(np.outer(np.linspace(100, 300, 20), [1] * 7 + [2, 2]))
    assert seasonal_index(peers)[FOOD].tolist() == [1] * 7 + [2, 2]
    assert measured(peers, fit_baseline(peers), 0)["change_z"][:, FOOD] == pytest.approx(0, abs=1e-6)


def test_only_a_customers_own_months_are_reversed():
    mirrored = backwards(bank([np.nan, 1, 2, 3]), np.ones((len(VARIABLES), 4)))
    assert mirrored.routine[0, FOOD].tolist()[1:] == [3, 2, 1]


@pytest.mark.parametrize("budget", [0.01, 0.05])
def test_the_budget_holds_for_wandering_heavy_tailed_spending_however_many_are_in_trouble(budget):
    rng = np.random.default_rng(0)
    # Habits wander and come back, so that spending falls as readily as it rises.
    walks = signal.lfilter([1], [1, -0.9], rng.normal(0, 0.08, (2, 12_000, 60)))[..., -12:]
    food, leisure = 200 * np.exp(walks + 0.15 * rng.standard_t(4, walks.shape))
    food[:1200, -3:] *= 3
    sample = bank(food, leisure)
    reference = fit_baseline(sample)
    found = measured(sample, reference, 0.01)
    study = Study("default", Taxonomy(), AnomalySettings(false_warning_budget=budget, negligible_change=0.01))
    passes = (found["change_z"] > fit_thresholds(sample, reference, fit_habits(sample), study)[found["kind"]]) & found[
        "is_lasting"
    ]
    assert 0.4 * budget < passes[1200:, [1, FOOD, LEISURE]].any(axis=1).mean() < 1.4 * budget
    assert passes[:1200, FOOD].mean() > 0.5


def test_a_level_is_judged_without_its_peak_among_those_who_have_it():
    # Cube roots of 0.30, 0.31 ... 0.50: the median is 0.40 and the ninth decile 0.48. Ten more peers have none.
    levels = np.append((0.3 + 0.01 * np.arange(21)) ** 3, np.zeros(10))
    reference = fit_level(bank(np.outer(1000 * levels, np.ones(6)), 100))
    assert (reference.peers[FOOD], reference.level[FOOD], reference.amount[FOOD]) == pytest.approx((21, 0.064, 64))
    found = measure_level(bank([216] * 5 + [5000], 100), reference)
    assert (found["level"][0, FOOD], found["high_months"][0, FOOD]) == pytest.approx((0.216, 6))
    assert found["level_z"][0, FOOD] == pytest.approx((0.6 - 0.4) / (0.08 / stats.norm.ppf(0.9)), abs=1e-3)


def test_an_account_that_is_only_for_one_category_is_no_peer_for_it():
    food = np.repeat([100.0, 900.0], 25)[:, None] * np.ones(6)
    peers = bank(food, 1000 - food)
    with_incomes, without = (fit_level(replace(peers, has_income=np.full(50, has))) for has in (True, False))
    assert (with_incomes.peers[FOOD], with_incomes.amount[FOOD]) == (50, 500)
    assert (without.peers[FOOD], without.amount[FOOD]) == (25, 100)


def test_a_week_is_a_one_off_above_the_other_weeks_and_a_size_that_recurs():
    top = np.array([[50, 900, 60, 40, 500], [50, 700, 60, 700, 700], [40, 50, 50, 600, 650], [np.nan, 0, 0, 80, 0]])
    second = np.array([[0] * 5, [0] * 5, [0, 0, 0, 500, 400], [0] * 5])
    assert one_offs(top, second).tolist() == [[0, 810, 0, 0, 410], [0] * 5, [0, 0, 0, 0, 50], [0, 0, 0, 80, 0]]


def with_habits(food, purchases):
    return (measured(bank(food, purchases=np.array(each, float)), plain(12), 0.04) for each in (np.nan, purchases))


VISITS = [4, 9, 3, 8, 5, 10, 4, 7, 6]


def test_dearer_baskets_are_clear_where_the_number_of_visits_hides_them_in_the_total():
    visits = [*VISITS, 5, 6, 5]
    alone, weighed = with_habits(np.multiply(visits, [30] * 9 + [90] * 3), visits)
    # The price has no variance of its own: three months of the prior's 0.01 among eleven, and the least noise.
    t = np.log(3) / np.sqrt((0.03 / 11 + 0.01) * (1 / 3 + 1 / 9))
    price = np.sqrt(10.5 * np.log1p(t**2 / 11))
    assert weighed["change_z"][0, FOOD] == pytest.approx((alone["change_z"][0, FOOD] + price) / 2)
    assert alone["change_z"][0, FOOD] < 2.8 < 3.5 < weighed["change_z"][0, FOOD]


def test_more_visits_are_clear_where_prices_hide_them_in_the_total():
    prices = np.multiply([*VISITS, 5, 6, 5], 7)
    alone, weighed = with_habits(prices * (visits := [4] * 9 + [12] * 3), visits)
    assert alone["change_z"][0, FOOD] < 2.8 < 3.5 < weighed["change_z"][0, FOOD]


def test_a_quiet_month_does_not_end_a_dearer_habit_unless_it_is_the_last():
    prices = [30] * 9 + [90] * 3
    visits = np.array([[*VISITS, 8, 1, 8], [*VISITS, 8, 8, 1]])
    alone, weighed = with_habits(visits * prices, visits)
    assert (alone["is_lasting"][:, FOOD].tolist(), weighed["is_lasting"][:, FOOD].tolist()) == ([0, 0], [1, 0])


def test_more_purchases_for_the_same_money_are_no_rise():
    alone, weighed = with_habits([200, 220, 180] * 3 + [190] * 3, [4] * 9 + [16] * 3)
    assert weighed["change_z"][0, FOOD] == alone["change_z"][0, FOOD] <= 0


def test_one_big_shop_in_place_of_many_adds_little_to_a_small_rise():
    alone, weighed = with_habits([200, 260, 150] * 3 + [260] * 3, [12] * 9 + [1] * 3)
    assert 0 < alone["change_z"][0, FOOD] <= weighed["change_z"][0, FOOD] < 1.8
