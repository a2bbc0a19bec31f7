"""The space in which fingerprints are clustered (method B)."""

import numpy as np
import pandas as pd

from nudge_core.features.fingerprints import CYCLES
from nudge_core.features.rfm import rfm_values
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array, Model
from nudge_core.segmentation.space import fit_standard, standardize

# Each block's share of the total variance. The mix leads, so that what people buy counts for more than how much.
BLOCK_WEIGHTS = {"mix": 0.6, "time": 0.1, "range": 0.15, "volume": 0.15}
# This share at each end of a measure is pulled in, or a customer of three purchases would be a segment of their own.
TAIL = 0.005


def _blocks(fingerprints: pd.DataFrame, mix_width: int) -> dict[str, Array]:
    return {
        "mix": arrays.from_lists(fingerprints.mix, mix_width),
        "time": fingerprints[list(CYCLES)].to_numpy(dtype=float),
        "range": np.column_stack([np.log(fingerprints.breadth), fingerprints.concentration]),
        "volume": np.column_stack([rfm_values(fingerprints), np.arcsinh(fingerprints.amount_mean)]),
    }


def fit_lifestyle_space(fingerprints: pd.DataFrame, mix_width: int) -> Model:
    parts = []
    for name, block in _blocks(fingerprints, mix_width).items():
        low, high = pd.DataFrame(block).quantile([TAIL, 1 - TAIL]).to_numpy()
        block = block.clip(low, high)
        standard = fit_standard(block)
        # Proportions and waves share a unit already; scaling each alone would blow up the rare and the flat ones.
        spread = standard["spread"] if name in ("range", "volume") else np.ones(block.shape[1])
        variance = np.nansum(arrays.mean(((block - standard["centre"]) / spread) ** 2, axis=0))
        parts.append([low, high, standard["centre"], spread * np.sqrt(max(variance, 1e-3) / BLOCK_WEIGHTS[name]) / 3])
    low, high, centre, spread = np.hstack(parts)
    return {"low": low, "high": high, "centre": centre, "spread": spread, "mix_width": mix_width}


def lifestyle_values(fingerprints: pd.DataFrame, model: Model) -> Array:
    values = np.hstack(list(_blocks(fingerprints, model["mix_width"]).values()))
    return standardize(values.clip(model["low"], model["high"]), model)
