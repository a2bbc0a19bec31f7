"""What a choice of peer groups adds to the alerts: how many lasting excesses stand out, at equal false warnings.

No other trouble depends on the peer group: a change is judged against the customer's own past and the whole bank.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from nudge_core.anomalies.interface import Judge, Study, judge_by_group
from nudge_core.anomalies.level import LEVEL
from nudge_core.anomalies.peers import Budgets, pool_segments
from nudge_core.anomalies.routine import scale_of
from nudge_core.backtest.planting import TROUBLES, plantable
from nudge_core.features.series import Panel
from nudge_core.numeric.arrays import Array, ratio
from nudge_core.taxonomy import AMOUNTS, Taxonomy

FALSE_WARNINGS = 0.03


def share_found(untouched: Array, planted: Array) -> float:
    """Of the `planted` scores, those above what 3% of customers reach in any of their `untouched` ones."""
    return float((planted > np.quantile(untouched.max(axis=1), 1 - FALSE_WARNINGS)).mean())


def _budgets(panel: Panel, categories: list[str]) -> Budgets:
    spent = [panel[f"{category}_share"] * panel["expenses"] for category in categories]
    amounts = np.stack([*(panel[amount] for amount in AMOUNTS), *spent], axis=1)
    scale, has_income = scale_of(amounts)
    unknown = np.full(len(scale), np.nan)  # a level asks for neither the stated income nor the habits
    return Budgets((*AMOUNTS, *categories), amounts, amounts, amounts, scale, has_income, unknown, unknown)


def with_excess(panel: Panel, taxonomy: Taxonomy, categories: Array, money: Array) -> Panel:
    """Each customer spends that much more on that category in every month."""
    changed, more = replace(panel, values=panel.values.copy()), money[:, None]
    spent = np.maximum(panel["expenses"], 0)
    for share, members in taxonomy.shares.items():
        changed[share][:] = ratio(
            panel[share] * spent + more * np.isin(categories, members)[:, None], spent + more, np.nan
        )
    changed["expenses"][:] += more
    changed["result"][:] -= more
    return changed


def excesses_found(
    panel: Panel, coordinates: Array, groupings: Mapping[str, Callable[[Panel], Array]], study: Study
) -> dict[str, float]:
    """Each customer in turn gets an excess, is grouped again, and is judged by the untouched of that group.

    A grouping that moves them in with others who spend as much hides the excess, and so does one that is too broad.
    """
    categories = [category for category in plantable(study.taxonomy) if (panel[f"{category}_share"] > 0).any()]
    if not categories:
        return {}
    rng, untouched = np.random.default_rng(study.seed), _budgets(panel, categories)
    chosen, sizes = rng.integers(len(categories), size=len(untouched)), TROUBLES["chronic_excess"][1:]
    money = rng.uniform(*sizes, len(untouched)) * untouched.scale
    planted = with_excess(panel, study.taxonomy, np.take(categories, chosen), money)
    fit_group, troubled = LEVEL.fit(untouched, study), _budgets(planted, categories)

    def found(group: Callable[[Panel], Array]) -> float:
        pools = pool_segments(coordinates, labels := group(panel), study.settings.min_peers)
        judges: dict[int, Judge] = {label: fit_group(untouched.take(rows), {}) for label, rows in pools.items()}
        before = judge_by_group(untouched, labels, judges)["level_z"][:, len(AMOUNTS) :]
        after = judge_by_group(troubled, group(planted), judges)["level_z"][:, len(AMOUNTS) :]
        return share_found(before, after[np.arange(len(after)), chosen])

    return {name: found(group) for name, group in groupings.items()}
