# There is no limit on concurrent runs: the warehouse's own lock makes them take turns, and unlike a limit here it
# isn't held by a run whose process was killed.
telemetry:
  enabled: false
