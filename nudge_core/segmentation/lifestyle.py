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


def _blocks(fingerprints: pd.DataFrame, mix_width: int) -> dict[str, Array]:
    return {
        "mix": arrays.from_lists(fingerprints.mix, mix_width),
        "time": fingerprints[list(CYCLES)].to_numpy(dtype=float),
        "range": np.column_stack([np.log(fingerprints.breadth), fingerprints.concentration]),
        "volume": np.column_stack([rfm_values(fingerprints), np.arcsinh(fingerprints.amount_mean)]),
    }


def fit_lifestyle_space(fingerprints: pd.DataFrame, mix_width: int) -> Model:
    centres, spreads = [], []
    for name, block in _blocks(fingerprints, mix_width).items():
        standard = fit_standard(block)
        # Proportions and waves share a unit already; scaling each alone would blow up the rare and the flat ones.
        spread = standard["spread"] if name in ("range", "volume") else np.ones(block.shape[1])
        variance = np.nansum(arrays.mean(((block - standard["centre"]) / spread) ** 2, axis=0))
        centres.append(standard["centre"])
        spreads.append(spread * np.sqrt(max(variance, 1e-3) / BLOCK_WEIGHTS[name]) / 3)
    return {"centre": np.concatenate(centres), "spread": np.concatenate(spreads), "mix_width": mix_width}


def lifestyle_values(fingerprints: pd.DataFrame, model: Model) -> Array:
    return standardize(np.hstack(list(_blocks(fingerprints, model["mix_width"]).values())), model)
