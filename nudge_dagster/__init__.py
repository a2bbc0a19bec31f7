"""All of nudge that touches the world: source files, the warehouse, Dagster and the command line."""
