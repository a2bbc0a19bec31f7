"""Array work that knows nothing of banks: statistics, text as codes, DTW and compiled loops."""
