# Every target installs what it needs into .venv. Only Python 3.11+, git and make are required.

PYTHON ?= python3
# Most tests wait on leases and processes, so run more of them at once than there are cores.
JOBS ?= 6
SEEDS ?= 200
ARGS ?=

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
NPM := npm --prefix worker_sdk/typescript --loglevel=error
NODE_MODULES := worker_sdk/typescript/node_modules/.package-lock.json

.PHONY: help demo test drills lint format generate generate-go diagram reference baseline typescript polyglot bench bench-peers torture simulate

help:
	@echo 'make demo      run a broker, a worker and an observer on real files'
	@echo 'make test      run the tests (ARGS="tests/sdk -k retry" selects some)'
	@echo 'make drills    run the long tests: failovers, overloads and upgrades'
	@echo 'make lint      check style, types and the direction of imports'
	@echo 'make format    fix style'
	@echo 'make generate  generate the Python and TypeScript code for the protocol'
	@echo '               (make generate-go does so for the Go worker)'
	@echo 'make diagram   redraw the state diagram in docs/architecture.md'
	@echo 'make reference rewrite the commands, limits and SDK names in docs/reference'
	@echo 'make baseline  record the protocol as the one that later changes must not break'
	@echo 'make typescript  lint, build and test the TypeScript SDK'
	@echo 'make polyglot  check the Python, TypeScript and Go workers, and run a workflow on all three'
	@echo 'make bench     measure Wakeline and its peers on PostgreSQL (QUICK=1 for a short run)'
	@echo '               (make bench-peers first installs Celery and Graphile Worker)'
	@echo 'make torture   run under faults on each store, then audit what was stored'
	@echo 'make simulate  run the whole system on virtual time under seeded faults (SEEDS=200)'

demo: .venv/.has-wakeline
	@$(BIN)/python -m examples.archive.demo

# Hundreds of Python processes start, so they cache bytecode whatever the environment says.
test: .venv/.has-tools
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n $(JOBS) --dist loadgroup -m 'not drill' $(ARGS)

drills: .venv/.has-tools
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n $(JOBS) --dist loadgroup -m drill $(ARGS)

lint: .venv/.has-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.has-tools
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

generate:
	PYTHON=$(PYTHON) scripts/generate

generate-go:
	scripts/generate-go

diagram: .venv/.has-wakeline
	$(BIN)/python scripts/state_diagram.py

reference: .venv/.has-wakeline
	$(BIN)/python scripts/reference.py

baseline:
	scripts/buf build --exclude-source-info --output proto/baseline.binpb

typescript: .venv/.has-wakeline $(NODE_MODULES)
	$(NPM) run lint
	$(NPM) test

polyglot: .venv/.has-wakeline
	@examples/polyglot/run

bench: .venv/.has-tools
	@PYTHONPATH=tests $(BIN)/python -m benchmarks $(if $(QUICK),--quick) $(ARGS)

bench-peers: | $(BIN)/python
	$(BIN)/python -m venv benchmarks/peers/.venv
	benchmarks/peers/.venv/bin/pip install --quiet -r benchmarks/peers/requirements.txt
	npm install --prefix benchmarks/peers --no-package-lock --no-audit --no-fund --loglevel=error

torture: .venv/.has-tools
	@PYTHONPATH=tests $(BIN)/python -m torture $(ARGS)

simulate: .venv/.has-tools
	@$(BIN)/python -m simulation --seeds $(SEEDS) $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Wakeline needs Python 3.11 or later: run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

$(NODE_MODULES): worker_sdk/typescript/package-lock.json
	$(NPM) ci --no-audit --no-fund

.venv/.has-wakeline: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/.has-tools: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev,bench]'
	@touch $@ .venv/.has-wakeline
