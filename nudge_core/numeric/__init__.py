"""Array work that knows nothing of banks: statistics, text as codes, DTW and compiled loops."""

from nudge_core.numeric.compiled import provide_cache

provide_cache()
