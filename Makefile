PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
DEMO := build/demo

export PATH := $(BIN):$(PATH)

.PHONY: demo test lint bench

demo: $(VENV)/.modfs
	rm -rf $(DEMO)
	$(BIN)/modfs sync docs $(DEMO)
	$(BIN)/modfs ls -l $(DEMO)
	$(BIN)/modfs sync docs $(DEMO)

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadscope $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy plugins/example-sqlite/modfs_sqlite.py
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m tests.benchmarks $(ARGS)

# Dependency groups need pip 25.1.
$(VENV)/.pip:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	touch $@

$(VENV)/.modfs: pyproject.toml $(VENV)/.pip
	$(INSTALL) -c constraints.txt -e .
	touch $@

$(VENV)/.test: pyproject.toml constraints.txt $(VENV)/.pip
	$(INSTALL) -c constraints.txt -e '.[az,dask,gs,sftp,testing]' --group test
	touch $@ $(VENV)/.modfs

$(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: $(VENV)/.test
	$(INSTALL) -c constraints.txt --group $*
	touch $@
