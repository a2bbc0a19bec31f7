from nudge_dagster.cli.main import launch

launch()
