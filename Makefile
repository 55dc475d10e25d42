PYTHON ?= python3
BENCH ?= scan
SOAK ?= kills faults floods fuzz
BIN := .venv/bin

.PHONY: run test lint bench soak rules

run: .venv/ready
	$(BIN)/sentinel run $(ARGS)

test: .venv/ready
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/ready
	$(BIN)/python -m tests.benchmarks.$(BENCH) $(ARGS)

soak: $(addprefix soak-,$(SOAK))

soak-faults: .venv/ready
	SENTINEL_SOAK=1 $(BIN)/pytest tests/soak $(ARGS)

soak-fuzz: .venv/atheris
	PYTHONPATH=.venv/atheris $(BIN)/python -m tests.soak.fuzz $(ARGS)

soak-%: .venv/ready
	$(BIN)/python -m tests.soak.$* $(ARGS)

.venv/atheris: | .venv/ready
	$(BIN)/pip install --quiet --disable-pip-version-check --target $@ 'atheris>=3'

rules: .venv/ready
	$(BIN)/python -c 'from sentinel.service.rulebook import precompile; precompile()'

.venv/ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Sentinel needs Python 3.11 or later. Name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
