"""Pure functions from transactions to alerts. `nudge_core.api` has the few that a notebook needs."""
