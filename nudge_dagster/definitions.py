"""The code location that `workspace.yaml` loads: the project of `$NUDGE_CONFIG`, else of `./nudge.toml`."""

import dagster as dg

from nudge_dagster.factory import build_definitions

# Runs from the asset graph take this executor. A process for each step would cost more than most steps do.
defs = dg.Definitions.merge(build_definitions(), dg.Definitions(executor=dg.in_process_executor))
