telemetry:
  enabled: false

# The warehouse has one writer at a time, so a second run would only wait for the first.
concurrency:
  runs:
    max_concurrent_runs: 1

# Marks a run as failed when its process has died, so that it doesn't hold up the queue.
run_monitoring:
  enabled: true
  free_slots_after_run_end_seconds: 60
