# Loads the project that $NUDGE_CONFIG names, or else the nudge.toml in this folder.
load_from:
  - python_module:
      module_name: nudge_dagster.definitions
      location_name: nudge
      working_directory: .
