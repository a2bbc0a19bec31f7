from nudge_dagster.cli.main import main

main(prog_name="nudge")
