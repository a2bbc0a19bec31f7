"""The code location that `workspace.yaml` loads: the project of `$NUDGE_CONFIG`, else of `./nudge.toml`."""

from nudge_dagster.factory import build_definitions

defs = build_definitions()
