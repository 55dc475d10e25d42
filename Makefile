PYTHON ?= python3
BENCH ?= scan
SOAK ?= kills faults floods fuzz
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-newest lint bench soak rules

run: $(VENV)/ready
	$(BIN)/sentinel run $(ARGS)

test: $(VENV)/ready
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

test-newest: .venv-newest/python
	$(MAKE) test VENV=.venv-newest/venv PYTHON=$</bin/python

.venv-newest/python:
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge python

lint: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/ready
	$(BIN)/python -m tests.benchmarks.$(BENCH) $(ARGS)

soak: $(addprefix soak-,$(SOAK))

soak-faults: $(VENV)/ready
	SENTINEL_SOAK=1 $(BIN)/pytest tests/soak $(ARGS)

soak-fuzz: $(VENV)/atheris
	PYTHONPATH=$(VENV)/atheris $(BIN)/python -m tests.soak.fuzz $(ARGS)

soak-%: $(VENV)/ready
	$(BIN)/python -m tests.soak.$* $(ARGS)

$(VENV)/atheris: | $(VENV)/ready
	$(BIN)/pip install --quiet --disable-pip-version-check --target $@ 'atheris>=3'

rules: $(VENV)/ready
	$(BIN)/python -c 'from sentinel.service.rulebook import precompile; precompile()'

$(VENV)/ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Sentinel needs Python 3.11 or later. Name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
