VERSION := $(shell cat .python-version)
# The first of these that runs: the one on the PATH, which may be a version manager's, then one that uv has installed.
PYTHON ?= $(shell for each in python$(VERSION) "$$(uv python find --system $(VERSION) 2>/dev/null)"; do \
	"$$each" -c '' 2>/dev/null && echo "$$each" && break; done)
BIN := .venv/bin

.PHONY: demo test test-daemon lint ui pins

demo: .venv/installed
	$(BIN)/nudge demo

ui: .venv/installed
	$(BIN)/nudge ui --config nudge-demo/nudge.toml

test: lint
	$(BIN)/pytest -n 2 -rs --dist worksteal -m 'not daemon'

# Backfills, the schedule and the sensor on a real daemon. Most of its minutes are spent waiting for ticks.
test-daemon: .venv/installed
	$(BIN)/pytest -m daemon

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Rewrites constraints.txt from the environment, after an upgrade has passed the tests.
pins:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.venv/installed: .python-version pyproject.toml constraints.txt
	@test -n "$(PYTHON)" || { echo "nudge needs Python $(VERSION), and there is no python$(VERSION) on the PATH." \
		"Get it with 'uv python install $(VERSION)' or 'pyenv install $(VERSION)', or pass PYTHON=/path/to/it."; exit 1; }
	"$(PYTHON)" -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
