PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint ui pins

demo: .venv/installed
	$(BIN)/nudge demo

ui: .venv/installed
	$(BIN)/nudge ui --config nudge-demo/nudge.toml

test: lint
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Rewrites constraints.txt from the environment, after an upgrade has passed the tests.
pins:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
