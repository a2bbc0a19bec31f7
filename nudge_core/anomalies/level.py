"""A customer's lasting share of spending in each category, against peers who have that category."""

from dataclasses import dataclass

import numpy as np

from nudge_core import arrays
from nudge_core.anomalies.modified_z import Spread, fit_upper_spread
from nudge_core.anomalies.peers import Budgets
from nudge_core.arrays import Array
from nudge_core.taxonomy import AMOUNTS

MIN_PEERS_WITH_IT = 20
# The cube root makes gamma-like shares near normal (Wilson and Hilferty). The floor is on that scale.
MIN_SCALE = 0.03
HIGH_MONTH_FACTOR = 1.5


@dataclass(frozen=True)
class LevelReference:
    """By variable: how many peers have it, and their typical monthly amount, share and spread."""

    peers: Array
    amount: Array
    share: Array
    spread: Spread


def _parts(customers: Budgets) -> tuple[Array, Array]:
    """Each variable, and what it is a share of: spending for the card and the categories, else the scale."""
    is_spending = np.arange(len(customers.variables)) >= AMOUNTS.index("card_expenses")
    total = customers.spent.sum(axis=1, keepdims=True)
    whole = np.where(is_spending[:, None], total, customers.scale[:, None, None] + 0 * total)
    return np.where(is_spending[:, None], np.maximum(customers.amounts, 0), customers.amounts), whole


def _lasting_share(part: Array, whole: Array) -> Array:
    """The share without the variable's largest month."""
    count = arrays.present(part)
    is_peak = np.arange(part.shape[-1]) == np.nan_to_num(part, nan=-np.inf).argmax(axis=-1)[..., None]
    kept = ~(is_peak & (count > 3)[..., None])
    return arrays.ratio(np.nansum(part * kept, axis=-1), np.nansum(whole * kept, axis=-1))


def fit_level(peers: Budgets) -> LevelReference:
    """Where most people have none of something, as with debt, only those who have it are a fair reference."""
    part, whole = _parts(peers)
    lasting = _lasting_share(part, whole)
    has_it = (lasting > 0) | np.isin(peers.variables, ("result", "investments")) & (peers.months > 0)[:, None]
    has_it &= has_it.sum(axis=0) >= MIN_PEERS_WITH_IT

    def among(values: Array) -> Array:
        return np.where(has_it, values, np.nan)

    return LevelReference(
        peers=has_it.sum(axis=0),
        amount=arrays.median(among(arrays.mean(peers.amounts)), axis=0),
        share=arrays.median(among(arrays.ratio(np.nansum(part, -1), np.nansum(whole, -1))), axis=0),
        spread=fit_upper_spread(among(np.cbrt(lasting)), MIN_SCALE),
    )


def measure_level(customers: Budgets, reference: LevelReference) -> dict[str, Array]:
    """Customers by variables."""
    part, whole = _parts(customers)
    lasting = _lasting_share(part, whole)
    is_high = (part > HIGH_MONTH_FACTOR * reference.share[:, None] * whole) & (part > 0)
    peers = {"peers": reference.peers, "peer_amount": reference.amount, "peer_share": reference.share}
    return {
        "share": arrays.ratio(np.nansum(part, axis=-1), np.nansum(whole, axis=-1)),
        "lasting_share": lasting,
        "level_z": reference.spread.score(np.cbrt(lasting)),
        "high_months": is_high.sum(axis=-1),
        "recent_high_months": is_high[..., -3:].sum(axis=-1),
        **{key: np.broadcast_to(value, lasting.shape) for key, value in peers.items()},
    }
