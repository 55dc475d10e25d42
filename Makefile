PYTHON ?= python3
BENCH ?= scan
SOAK ?= kills power_cuts faults floods fuzz
VENV ?= .venv
BIN := $(VENV)/bin
OLD := $(CURDIR)/.venv-old-sqlite
# Left out of `make test`: real agents, containers, the replica, long random runs, and the longest of the other files.
SLOW := $(addprefix tests/,alerts install live replica scope soak stores web test_acceptance.py test_packaging.py \
    $(addprefix agents/test_,listed.py opencode2.py scanning.py shared_ids.py unknown_files.py) \
    $(addprefix api/test_,acknowledging.py drill.py health.py socket.py) $(addprefix cli/test_,bad_input.py incidents.py) \
    $(addprefix daemon/test_,large_losses.py outage.py stopping.py upkeep.py) \
    detect/test_file_calls.py $(addprefix detect/rules/test_,file_tools.py rules.py) \
    $(addprefix detect/tampering/test_,expiry.py housekeeping.py moves.py) \
    $(addprefix erasure/test_,digests.py full_disk.py masks.py secrets.py sessions.py) \
    $(addprefix host/test_,accesses.py btrfs.py eslogger.py sensor.py) \
    $(addprefix index/test_,backlog.py derivation.py erasing.py failures.py) investigate/test_histories.py macos/test_sealing.py \
    memory/history/test_sealing.py memory/skills/test_commands.py \
    $(addprefix mirror/test_,database_changes.py generations.py sparse.py watching.py) \
    $(addprefix redaction/test_,credentials.py outputs.py) $(addprefix witness/test_,agents_processes.py keeping.py))
# A cross-section for other platforms. It needs no root, no other program and no data from outside the repository.
FAST := $(addprefix tests/,model stores test_portability.py agents/test_opencode.py \
    $(addprefix cli/test_,reading.py rules.py run.py scan.py) detect/calls/test_reconciling.py erasure/test_retention.py \
    index/test_failures.py $(addprefix investigate/test_,exports.py reading.py sqlite_export.py) \
    ledger/test_round_trip.py $(addprefix memory/,check/test_links.py test_entries.py review/test_gate.py) mirror/test_databases.py \
    redaction/test_redaction.py shell verify/test_bundles.py)

.PHONY: run test test-slow test-all test-fast test-newest test-old-sqlite old-sqlite-venv lint lint-workflows bench soak rules

run: $(VENV)/ready
	$(BIN)/sentinel run $(ARGS)

test: $(VENV)/ready
	$(BIN)/pytest -n 2 --dist loadgroup $(addprefix --ignore=,$(SLOW)) $(ARGS)

test-slow: $(VENV)/ready
	$(BIN)/pytest -n 3 --dist loadgroup $(SLOW) $(ARGS)

test-all: $(VENV)/ready
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

test-fast: $(VENV)/ready
	$(BIN)/pytest -n 2 --dist loadgroup $(FAST) $(ARGS)

test-newest: .venv-newest/venv/ready
	$(MAKE) test-fast VENV=.venv-newest/venv

# RHEL 9 has SQLite 3.34. Through the .pth file, every process of that environment loads it before Python's own.
# Binding is lazy, since that build lacks sqlite3_deserialize, which Python names and Sentinel never calls.
old-sqlite-venv: .venv-old-sqlite/sqlite
	$(MAKE) $(OLD)/venv/ready VENV=$(OLD)/venv PIP_OPTIONS=--no-compile
	echo 'import ctypes, os, sys; ctypes.CDLL("$(OLD)/sqlite/lib/libsqlite3.so.0"); sys.setdlopenflags(os.RTLD_LAZY)' \
	    > "$$($(OLD)/venv/bin/python -c 'import site; print(site.getsitepackages()[0])')/old-sqlite.pth"
	$(OLD)/venv/bin/python -c 'import sqlite3; assert sqlite3.sqlite_version_info[:2] == (3, 34)'

test-old-sqlite: old-sqlite-venv
	$(MAKE) test-fast VENV=$(OLD)/venv

.venv-old-sqlite/sqlite:
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge sqlite=3.34

ifneq ($(VENV),.venv-newest/venv)
.venv-newest/venv/ready: .venv-newest/python pyproject.toml
	$(MAKE) $@ VENV=.venv-newest/venv PYTHON=$</bin/python PIP_OPTIONS=--no-compile
endif

.venv-newest/python:
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge python

.venv-actionlint/programs:
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge actionlint shellcheck

lint-workflows: .venv-actionlint/programs
	PATH=$(CURDIR)/$</bin:$$PATH actionlint .github/workflows/*.yml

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
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check $(PIP_OPTIONS) --editable '.[dev]'
	@touch $@
