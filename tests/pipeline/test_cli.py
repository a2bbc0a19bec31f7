import os
import pty
import shutil
import subprocess
import sys
from contextlib import redirect_stdout, suppress
from datetime import date

import pytest
from click.testing import CliRunner

from nudge_dagster.cli.main import main
from nudge_dagster.cli.progress import progress_bar, say
from tests.pipeline.projects import configure, nudge, rows


def test_init_then_a_run_on_three_columns(tmp_path):
    assert CliRunner().invoke(main, ["init", str(tmp_path)]).exit_code == 0
    assert "No file matches" in nudge(tmp_path, "run", succeeds=False)
    (tmp_path / "transactions" / "mine.csv").write_text(
        f"customer_id,timestamp,amount\na,2025-01-05,-5\nb,2025-01-06,70\nb,2025-03-06,-7\na,{date.today()},-1\n"
    )
    configure(tmp_path, "[alerts]", '[feed]\naccept = ["2025-02"]\n[alerts]')
    said = nudge(tmp_path, "run")
    assert "Made 2025-01 to 2025-03" in said
    assert "no merchant column" in said
    assert rows(tmp_path, "SELECT count(*), max(segment) FROM segments") == [(6, 0)]
    assert "exists already" in CliRunner().invoke(main, ["init", str(tmp_path)]).output


def test_the_demo_runs_and_keeps_out_of_other_folders(tmp_path):
    arguments = ["demo", "--customers", "11", "--months", "1", "--folder", str(tmp_path)]
    assert "Made 2025-01" in CliRunner().invoke(main, arguments, catch_exceptions=False).output
    assert "holds something other than this demo" in CliRunner().invoke(main, [*arguments, "--seed", "1"]).output


def test_on_a_terminal_lines_go_above_the_bar(monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with os.fdopen(terminal, "w") as out, redirect_stdout(out), progress_bar("Assets", 2) as advance:
        advance()
        say("Making a month")
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as rest, suppress(OSError):  # its end is an error
        while part := rest.read(4096):
            shown += part
    assert b"50%" in shown
    assert b"\x1b[2KMaking a month\r\n" in shown  # the bar's line is erased first


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("window_months", "windw_months", "unknown key 'windw_months'; did you mean 'window_months'?"),
        ('"dbscan"', '"dbscann"', "did you mean 'dbscan'?"),
        ("{ k = 3 }", "{ k = 0 }", "k must be a whole number of at least 1"),
        ('"2025-01"', '"January"', "write it like 2025-01"),
        ('start_month = "2025-01"', "", "start_month: is required"),
        ("[rfm]", "[rfm", "line 16"),
        ("[customers]", 'columns.amount.sql = "nope + 1"\n[customers]', "nope"),
    ],
)
def test_a_mistake_in_the_configuration_is_a_sentence(project, old, new, said):
    configure(project, old, new)
    assert said in nudge(project, "check", succeeds=False)


def test_months_outside_the_calendar_are_refused(project):
    assert "hasn't ended" in nudge(project, "run", "--month", f"{date.today():%Y-%m}", succeeds=False)
    assert "outside start_month" in nudge(project, "run", "--month", "2024-12", succeeds=False)


def test_a_routine_month_imports_no_fitting_library_and_the_core_no_dagster(project):
    shutil.rmtree(project / "warehouse" / "months" / "2025-05")
    script = """
import sys
import nudge_core.api
assert "dagster" not in sys.modules
from nudge_dagster.cli.run import run_months
run_months(None)
print(sorted({"sklearn", "umap", "tslearn", "hdbscan", "kmodes"} & set(sys.modules)))
"""
    said = subprocess.run(
        [sys.executable, "-c", script], cwd=project, capture_output=True, text=True, check=True
    ).stdout
    assert ("Made 2025-05" in said, said.splitlines()[-1]) == (True, "[]")
