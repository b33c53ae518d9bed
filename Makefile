PYTHON ?= python3
BIN := .venv/bin
PARALLEL := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal
# `make test WITHOUT=once` leaves out the tests with that marker.
AND := $(if $(WITHOUT), and not $(WITHOUT))

.PHONY: demo install test recovery conformance real lint bench faults screenshots lock

demo: .venv/.runtime
	@SIGNALBOX_HOME="$${SIGNALBOX_HOME:-.signalbox}" $(BIN)/signalbox demo $(if $(PORT),--port $(PORT))

install: .venv/.everything

test: install $(if $(shell command -v npm),tests/node/node_modules)
	$(PARALLEL) -m "not recovery$(AND)" $(ARGS)

# SIGKILL at each step of a write, backup and restore, and the upgrade from the last release.
recovery: install
	$(PARALLEL) -m "recovery$(AND)" $(ARGS)

conformance: install tests/node/node_modules
	$(BIN)/pytest --quiet --capture=no tests/conformance/suite.py

# Against third-party servers, which it starts on loopback. Needs Alertmanager, nginx, pgbouncer, Chromium and npm.
real: install tests/node/node_modules $(if $(and $(shell command -v gitea),$(shell command -v kube-apiserver),$(shell command -v etcd)),,.real/.installed)
	PATH="$$PATH:$(CURDIR)/.real/bin:/usr/sbin" $(BIN)/pytest tests/real $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These start a PostgreSQL of their own. One part alone: make bench ONLY=speed
ONLY ?= speed features approvals waiting memory scale import_openapi
bench: install .peer/.installed
	@for part in $(ONLY); do $(BIN)/python -m benchmarks.$$part $(ARGS) || exit 1; done

# 100,000 calls while each part fails in turn. Needs nginx and Redis. One quick round: make faults ARGS=--short
faults: install
	PATH="$$PATH:/usr/sbin" $(BIN)/python -m benchmarks.faults $(ARGS)

# The README's pictures. Needs Chromium.
screenshots: install
	$(BIN)/python docs/screenshots.py

# Pins the newest versions that pyproject.toml allows.
lock: install
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt $(ARGS)

# The TypeScript client, the conformance suite and an OpenID provider. Without npm, the tests that use them are skipped.
tests/node/node_modules: tests/node/package-lock.json
	cd tests/node && npm ci --silent --no-audit --no-fund
	@touch $@

# FastMCP, which the speed benchmark compares with. It stays out of the product's environment.
.peer/.installed:
	$(PYTHON) -m venv .peer
	.peer/bin/pip install --quiet "fastmcp==4.2.12" "uvicorn[standard]==0.58.0"
	@touch $@

.real/.installed:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or put gitea, kube-apiserver and etcd on PATH." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.real" --channel conda-forge gitea kubernetes-server etcd
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. The first time, this takes a minute." >&2
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/.everything: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[uvicorn,redis,otel,dev]"
	@touch $@ .venv/.runtime
