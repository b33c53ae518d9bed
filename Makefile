PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo install test lint lock

demo: .venv/.runtime
	@SIGNALBOX_HOME="$${SIGNALBOX_HOME:-.signalbox}" $(BIN)/signalbox demo $(if $(PORT),--port $(PORT))

install: .venv/.everything

test: install
	$(BIN)/pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins the newest versions that pyproject.toml allows.
lock: install
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. The first time, this takes a minute." >&2
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/.everything: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[uvicorn,dev]"
	@touch $@ .venv/.runtime
