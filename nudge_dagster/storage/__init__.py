"""The warehouse: Parquet files, the manifests that name them, and the DuckDB views over them."""
