PYTHON ?= python3
BENCH ?= scan
SOAK ?= kills faults floods fuzz
VENV ?= .venv
BIN := $(VENV)/bin
# Left out of `make test`: real agents, containers, the replica and long random runs.
SLOW := $(addprefix tests/,install live replica soak test_acceptance.py test_packaging.py \
    index/test_derivation.py mirror/test_generations.py)
# A cross-section for other platforms. It needs no root, no other program and no data from outside the repository.
FAST := $(addprefix tests/,model redaction stores test_portability.py agents/test_opencode.py cli/test_reading.py \
    cli/test_rules.py cli/test_run.py cli/test_scan.py detect/test_losses.py detect/test_reconciling.py \
    erasure/test_retention.py erasure/test_searching.py index/test_failures.py verify/test_bundles.py \
    investigate/test_exports.py investigate/test_reading.py ledger/test_round_trip.py memory/test_check_links.py \
    memory/test_entries.py memory/test_gate.py mirror/test_databases.py soak/test_parsers.py)

.PHONY: run test test-slow test-all test-fast test-newest test-old-sqlite lint bench soak rules

run: $(VENV)/ready
	$(BIN)/sentinel run $(ARGS)

test: $(VENV)/ready
	$(BIN)/pytest -n 2 --dist loadgroup $(addprefix --ignore=,$(SLOW)) $(ARGS)

test-slow: $(VENV)/ready
	$(BIN)/pytest -n 2 --dist loadgroup $(SLOW) $(ARGS)

test-all: $(VENV)/ready
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

test-fast: $(VENV)/ready
	$(BIN)/pytest -n 2 --dist loadgroup $(FAST) $(ARGS)

test-newest: .venv-newest/python
	$(MAKE) test-fast VENV=.venv-newest/venv PYTHON=$</bin/python

# RHEL 9 has SQLite 3.34. Through the .pth file, every process of that environment loads it before Python's own.
# Binding is lazy, since that build lacks sqlite3_deserialize, which Python names and Sentinel never calls.
test-old-sqlite: OLD := $(CURDIR)/.venv-old-sqlite
test-old-sqlite: .venv-old-sqlite/sqlite
	$(MAKE) $(OLD)/venv/ready VENV=$(OLD)/venv
	echo 'import ctypes, os, sys; ctypes.CDLL("$(OLD)/sqlite/lib/libsqlite3.so.0"); sys.setdlopenflags(os.RTLD_LAZY)' \
	    > "$$($(OLD)/venv/bin/python -c 'import site; print(site.getsitepackages()[0])')/old-sqlite.pth"
	$(OLD)/venv/bin/python -c 'import sqlite3; assert sqlite3.sqlite_version_info[:2] == (3, 34)'
	$(MAKE) test-fast VENV=$(OLD)/venv

.venv-old-sqlite/sqlite:
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge sqlite=3.34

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
	$(BIN)/python -c 'from sentinel.detect.rules import precompiled; precompiled.write()'

$(VENV)/ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Sentinel needs Python 3.11 or later. Name one with: make PYTHON=python3.11")'
	@$(PYTHON) -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("ensurepip") and "This Python cannot make an environment. On Debian and Ubuntu, run: sudo apt install python3-venv")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
