"""The manual's examples load and run, and it names all that there is to name."""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner
from pydantic import BaseModel

from benchmarks.projects import materialize
from nudge_core.alerts.messages import PLACEHOLDERS
from nudge_core.synthetic.people import BankPlan
from nudge_dagster.assets import monthly_assets
from nudge_dagster.cli.demo import write_bank
from nudge_dagster.cli.main import main
from nudge_dagster.config import load_project

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LEAST = 'start_month = "2025-01"\n[transactions]\npath = "transactions/*"\n'


def blocks(language, pages=PAGES):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [pytest.param(text, id=page.stem) for page in pages for text in pattern.findall(page.read_text())]


def project_with(text, folder):
    """A fragment completed with the least that a project needs."""
    given = tomllib.loads(text)
    start = "" if "start_month" in given else 'start_month = "2025-01"\n'
    source = "" if "transactions" in given else '\n[transactions]\npath = "transactions/*"\n'
    (folder / "nudge.toml").write_text(start + text + source)
    return load_project(folder)


@pytest.mark.parametrize("text", blocks("toml"))
def test_every_configuration_example_loads(text, tmp_path):
    assert project_with(text, tmp_path).rules


def test_the_examples_of_rules_run_together(tmp_path):
    write_bank(tmp_path, BankPlan(customers=11, months=1))
    project_with("\n".join(block.values[0] for block in blocks("toml", [ROOT / "docs" / "rules.md"])), tmp_path)
    materialize(tmp_path, ["alerts"])
    assert list(tmp_path.glob("warehouse/months/2025-01/alerts-*.parquet"))


@pytest.mark.parametrize("text", blocks("python"))
def test_every_python_example_runs(text, tmp_path, monkeypatch):
    write_bank(tmp_path, BankPlan(customers=40, months=2))
    (tmp_path / "nudge.toml").write_text(LEAST)
    monkeypatch.chdir(tmp_path)
    exec(text, {})


def keys(section):
    for name in type(section).model_fields:
        yield name
        value = getattr(section, name)
        for part in value if isinstance(value, tuple) else [value]:
            if isinstance(part, BaseModel):
                yield from keys(part)


def test_the_manual_names_every_key_asset_rule_and_placeholder(tmp_path):
    project = project_with('[customers]\npath = "x"', tmp_path)
    expected = {
        "configuration": keys(project.config),
        "assets": (asset.name for asset in monthly_assets(project.config) if not asset.name.startswith("labels_")),
        "rules": [*PLACEHOLDERS, *(rule.id for rule in project.rules if rule.id != f"excess_{rule.variable}")],
    }
    for page, names in expected.items():
        words = set(re.findall(r"\w+", (ROOT / "docs" / f"{page}.md").read_text()))
        assert set(names) - words == set(), page


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_tutorials_commands_print_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = ""
    for language, text in re.findall(r"```(sh|text)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL):
        if language == "text":
            assert all(line in said for line in text.splitlines()), said
            continue
        said = ""
        for command in re.findall(r"cat >.*?\nEND\n|[^\n]+\n", text, re.DOTALL):
            program, *arguments = command.split()
            if program == "nudge":
                result = CliRunner().invoke(main, arguments, catch_exceptions=False)
                assert result.exit_code == 0, result.output
                said += result.output
            else:
                monkeypatch.chdir(*arguments) if program == "cd" else subprocess.run(command, shell=True, check=True)
    (sent,) = Path("deliveries").iterdir()
    assert json.loads(sent.read_text())["rule"] == "duplicate_charge"
