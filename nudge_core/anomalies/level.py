"""How much of a customer's income each category has lastingly taken, against peers who have that category."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nudge_core.anomalies.modified_z import Spread, fit_upper_spread
from nudge_core.anomalies.peers import Budgets
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array
from nudge_core.taxonomy import AMOUNTS

MIN_PEERS_WITH_IT = 20
MIN_SHARE_WITH_IT = 0.1
# The cube root makes gamma-like shares near normal (Wilson and Hilferty). The floor is on that scale.
MIN_SCALE = 0.03
HIGH_MONTH_FACTOR = 1.5


@dataclass(frozen=True)
class LevelReference:
    """By variable: how many peers have it, and their typical monthly amount, share, level and spread."""

    peers: Array
    amount: Array
    share: Array
    level: Array
    spread: Spread


def _parts(customers: Budgets) -> tuple[Array, Array]:
    """Each variable, and what it is a share of: spending for the card and the categories, else the scale."""
    is_spending = np.arange(len(customers.variables)) >= AMOUNTS.index("card_expenses")
    total = customers.spent.sum(axis=1, keepdims=True)
    whole = np.where(is_spending[:, None], total, customers.scale[:, None, None] + 0 * total)
    return np.where(is_spending[:, None], np.maximum(customers.amounts, 0), customers.amounts), whole


def _lasting(customers: Budgets, part: Array, whole: Array) -> tuple[Array, Array]:
    """Without the variable's largest month: its share of the whole, and its level, the monthly mean over the scale.

    An excess adds to all spending too, so a share understates it. The level doesn't.
    """
    kept = ~np.isnan(part)
    peak = np.where(kept, part, -np.inf).argmax(axis=-1)
    kept &= np.arange(part.shape[-1]) != np.where((customers.months > 3)[:, None], peak, -1)[..., None]
    total = part.sum(axis=-1, where=kept)
    return (
        arrays.ratio(total, whole.sum(axis=-1, where=kept)),
        arrays.ratio(total, kept.sum(axis=-1) * customers.scale[:, None]),
    )


def fit_level(peers: Budgets, optional: Sequence[str] = ()) -> LevelReference:
    """Where most people have none of something, as with debt, only those who have it are a fair reference.

    But an `optional` expense that hardly anybody has is judged against everyone.
    """
    part, whole = _parts(peers)
    _, level = _lasting(peers, part, whole)
    is_rare = (level > 0).sum(axis=0) < max(MIN_PEERS_WITH_IT, MIN_SHARE_WITH_IT * len(peers))
    all_count = np.isin(peers.variables, ("result", "investments")) | np.isin(peers.variables, optional) & is_rare
    has_it = (level > 0) | all_count & (peers.months > 0)[:, None]
    has_it &= has_it.sum(axis=0) >= MIN_PEERS_WITH_IT

    def among(values: Array) -> Array:
        return np.where(has_it, values, np.nan)

    return LevelReference(
        peers=has_it.sum(axis=0),
        amount=arrays.median(among(arrays.mean(peers.amounts)), axis=0),
        share=arrays.median(among(arrays.ratio(np.nansum(part, -1), np.nansum(whole, -1))), axis=0),
        level=arrays.median(among(level), axis=0),
        spread=fit_upper_spread(among(np.cbrt(level)), MIN_SCALE),
    )


def measure_level(customers: Budgets, reference: LevelReference) -> dict[str, Array]:
    """Customers by variables."""
    part, whole = _parts(customers)
    lasting_share, level = _lasting(customers, part, whole)
    is_high = (part > HIGH_MONTH_FACTOR * reference.level[:, None] * customers.scale[:, None, None]) & (part > 0)
    peers = {
        "peers": reference.peers,
        "peer_amount": reference.amount,
        "peer_share": reference.share,
        "peer_level": reference.level,
    }
    return {
        "share": arrays.ratio(np.nansum(part, axis=-1), np.nansum(whole, axis=-1)),
        "lasting_share": lasting_share,
        "level": level,
        "level_z": reference.spread.score(np.cbrt(level)),
        "high_months": is_high.sum(axis=-1),
        "recent_high_months": is_high[..., -3:].sum(axis=-1),
        **{key: np.broadcast_to(value, level.shape) for key, value in peers.items()},
    }
