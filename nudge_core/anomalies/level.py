"""How much of a customer's income each category has lastingly taken, against peers who have that category."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from nudge_core.anomalies.interface import Detector, FitGroup, Judge, Score, Study
from nudge_core.anomalies.modified_z import Spread, fit_spread, fit_upper_spread
from nudge_core.anomalies.peers import Budgets
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model
from nudge_core.taxonomy import AMOUNTS

MIN_PEERS_WITH_IT = 20
MIN_SHARE_WITH_IT = 0.1
# The cube root makes gamma-like shares near normal (Wilson and Hilferty). The floor is on that scale.
MIN_SCALE = 0.03
HIGH_MONTH_FACTOR = 1.5
INCOME_BANDS = 3
MAX_PURPOSE_SHARE = 0.5


@dataclass(frozen=True)
class LevelReference:
    """By variable: how many peers have it, and their typical monthly amount, share, level and spread."""

    peers: Array
    amount: Array
    share: Array
    level: Array
    spread: Spread


@dataclass(frozen=True)
class Shares:
    """Customers by variables: of spending for the card and the categories, and otherwise of the scale.

    `lasting` and `level` leave out the variable's largest month. An excess adds to all spending too, so a share
    understates it. The level, which is the routine monthly mean over the scale, doesn't.
    """

    whole: Array
    lasting: Array
    level: Array
    has_it: Array


def _is_spending(customers: Budgets) -> Array:
    return np.arange(len(customers.variables)) >= AMOUNTS.index("card_expenses")


def _judged(customers: Budgets, amounts: Array) -> Array:
    """These amounts for the spending, with a net refund as zero, and the plain ones for the rest."""
    return np.where(_is_spending(customers)[:, None], np.maximum(amounts, 0), customers.amounts)


def _without_peak(customers: Budgets, amounts: Array) -> Array:
    peak = np.where((customers.months > 3)[:, None], np.fmax(amounts, -np.inf).argmax(axis=-1), -1)
    return np.where(np.arange(amounts.shape[-1]) == peak[..., None], np.nan, amounts)


def _shares(customers: Budgets) -> Shares:
    spent, scale = customers.spent.sum(axis=1), customers.scale[:, None]

    def share(part: Array) -> tuple[Array, Array]:
        of_spending = np.vecdot(~np.isnan(part), np.nan_to_num(spent)[:, None])
        whole, total = np.where(_is_spending(customers), of_spending, arrays.present(part) * scale), arrays.total(part)
        return arrays.ratio(total, whole), total

    part = _judged(customers, customers.amounts)
    lasting, total = share(_without_peak(customers, part))
    routine = arrays.mean(_without_peak(customers, _judged(customers, customers.routine)))
    return Shares(share(part)[0], lasting, np.nan_to_num(routine) / scale, total > 0)


def _least(customers: Budgets) -> Array:
    """What each variable takes of the scale even in a cheap month."""
    return arrays.quantile(customers.routine, 0.1) / customers.scale[:, None]


def _is_all_it_is_for(customers: Budgets, shares: Shares) -> Array:
    """An account with no income and one main category, such as a fuel card, says nothing of anyone's budget."""
    is_most = shares.whole > MAX_PURPOSE_SHARE
    return is_most & ~customers.has_income[:, None] & ~customers.among(*AMOUNTS, "unclassified")


def fit_level(
    peers: Budgets, optional: Sequence[str] = (), shares: Shares | None = None, is_peer: Array | None = None
) -> LevelReference:
    """Where most people have none of something, as with debt, only those who have it are a fair reference.

    But an `optional` expense that hardly anybody has is judged against everyone. To fit several parts of the same
    `peers`, give their `shares` and the part.
    """
    shares, rows = shares or _shares(peers), slice(None) if is_peer is None else is_peer
    level = shares.level[rows]
    is_rare = (level > 0).sum(axis=0) < max(MIN_PEERS_WITH_IT, MIN_SHARE_WITH_IT * len(level))
    all_count = peers.among("result", "investments") | peers.among(*optional) & is_rare
    # Someone with nothing but rent and bills under it has it too, at a level of none.
    has_it = ((shares.has_it | all_count & (peers.months > 0)[:, None]) & ~_is_all_it_is_for(peers, shares))[rows]
    has_it &= has_it.sum(axis=0) >= MIN_PEERS_WITH_IT

    def among(values: Array) -> Array:
        return np.where(has_it, values, np.nan)

    return LevelReference(
        peers=has_it.sum(axis=0),
        amount=arrays.median(among(arrays.mean(peers.amounts[rows])), axis=0),
        share=arrays.median(among(shares.whole[rows]), axis=0),
        level=arrays.median(among(level), axis=0),
        spread=fit_upper_spread(among(np.cbrt(level)), MIN_SCALE),
    )


def _chosen(is_first: Array, first: LevelReference, second: LevelReference) -> LevelReference:
    def pick(name: str) -> Array:
        return np.where(is_first, *map(attrgetter(name), (first, second)))

    spread = Spread(pick("spread.centre"), pick("spread.scale"))
    return LevelReference(pick("peers"), pick("amount"), pick("share"), pick("level"), spread)


def measure_level(
    customers: Budgets, reference: LevelReference, broad: LevelReference | None = None
) -> dict[str, Array]:
    """Customers by variables. With `broad` peers as well, the figures are of whichever the level is rarer among."""
    shares, routine = _shares(customers), _judged(customers, customers.routine)
    level = shares.level
    root = np.cbrt(level)
    if broad is not None:
        is_rarer = (broad.spread.score(root) > reference.spread.score(root)) & (broad.peers > 0)
        reference = _chosen(is_rarer | (reference.peers == 0), broad, reference)
    is_high = routine > np.maximum(HIGH_MONTH_FACTOR * reference.level * customers.scale[:, None], 0)[..., None]
    peers = {
        "peers": reference.peers,
        "peer_amount": reference.amount,
        "peer_share": reference.share,
        "peer_level": reference.level,
    }
    return {
        "share": shares.whole,
        "lasting_share": shares.lasting,
        "level": level,
        "least_level": _least(customers),
        "level_z": reference.spread.score(root),
        "level_months": arrays.present(routine),
        "high_months": is_high.sum(axis=-1),
        "recent_high_months": is_high[..., -3:].sum(axis=-1),
        **{key: np.broadcast_to(value, level.shape) for key, value in peers.items()},
    }


def _fit_as_the_paper(peers: Budgets, _: Model) -> Judge:
    """The five amounts as they are, and each category as its monthly share of spending."""

    def variables(group: Budgets) -> Array:
        shares = arrays.ratio(group.spent, group.spent.sum(axis=1, keepdims=True)) + 0 * group.spent
        return np.hstack([group.amounts[:, : len(AMOUNTS)], shares])

    theirs = variables(peers)
    spread, trends = fit_spread(arrays.mean(theirs)), fit_spread(arrays.slope(theirs))
    count, amount = len(peers), arrays.mean(arrays.mean(peers.amounts), axis=0)

    def judge(customers: Budgets) -> dict[str, Array]:
        own, shape = variables(customers), customers.amounts.shape[:2]
        return {
            "share": arrays.mean(own),
            "level_z": spread.score(arrays.mean(own)),
            "trend_z": trends.score(arrays.slope(own)),
            "peers": np.full(shape, count),
            "peer_share": np.broadcast_to(spread.centre, shape),
            "peer_amount": np.broadcast_to(amount, shape),
        }

    return judge


def _fit(sample: Budgets, study: Study) -> FitGroup:
    """Overspenders who were clustered together are each other's normal, so similar incomes are asked as well."""
    if study.is_paper:
        return _fit_as_the_paper
    optional = study.taxonomy.superfluous
    edges = np.array([arrays.quantile(sample.scale, band / INCOME_BANDS) for band in range(1, INCOME_BANDS)])
    shares, band_of = _shares(sample), np.searchsorted(edges, sample.scale)
    everyone = fit_level(sample, optional, shares)
    bands = [fit_level(sample, optional, shares, band_of == number) for number in range(INCOME_BANDS)]
    has_it = arrays.total(sample.routine) > 0
    has_it |= sample.among(*optional) & (has_it.sum(axis=0) < MIN_PEERS_WITH_IT)
    has_it &= ~_is_all_it_is_for(sample, shares)
    # Where few have a category, those in trouble can be the top tenth. The top fifth then bounds it.
    least = np.where(has_it, _least(sample), np.nan)
    high_least = np.minimum(arrays.quantile(least, 0.9, axis=0), 2 * arrays.quantile(least, 0.8, axis=0))
    high_least = np.where(has_it.sum(axis=0) >= MIN_PEERS_WITH_IT, high_least, np.nan)

    def fit_group(peers: Budgets, _: Model) -> Judge:
        reference = everyone if peers is sample else fit_level(peers, optional)

        def judge(group: Budgets) -> dict[str, Array]:
            broad, own_band = everyone, np.searchsorted(edges, group.scale)[:, None]
            for number, band in enumerate(bands):
                broad = _chosen((own_band == number) & (band.peers > 0), band, broad)
            found = measure_level(group, reference, broad)
            return {**found, "high_least_level": np.broadcast_to(high_least, found["level"].shape)}

        return judge

    return fit_group


LEVEL = Detector(
    _fit,
    {
        "lasting_share": "The share without the variable's largest month.",
        "level": "The monthly mean without the largest month, over scale.",
        "least_level": "The tenth percentile of the months, over scale: what it takes even in a cheap month.",
        "high_least_level": "The least_level that only a tenth of all customers who have it exceed.",
        "peer_level": "The peers' typical level, among those who have it.",
        "level_z": "Modified z of the level among peers.",
        "trend_z": "Modified z of the trend among peers (paper rules only).",
        "level_months": "Months in which the account was in use, which the level is taken over.",
        "high_months": "Months with over 1.5 times the peers' level.",
        "recent_high_months": "The same, among the last three.",
        "peers": "Number of peers that the customer was compared with.",
        "peer_amount": "The peers' typical monthly amount, among those who have it.",
        "peer_share": "The peers' typical share, among those who have it.",
    },
    {
        "default": [Score("modified_z", "level_z", "2.5")],
        "paper": [Score("modified_z", "level_z", "3.5"), Score("modified_z", "trend_z", "3.5", "variable || '_trend'")],
    },
)
