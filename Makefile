PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
DEMO := build/demo

SERVERS := $(abspath .tools/servers)
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal

export PATH := $(BIN):$(PATH):$(SERVERS)/bin:$(abspath .tools/azurite/node_modules/.bin):/usr/sbin
# Tests start Python hundreds of times, and without bytecode each would compile modfs anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test conformance minio lint bench

demo: $(VENV)/.modfs
	rm -rf $(DEMO)
	$(BIN)/modfs sync docs $(DEMO)
	$(BIN)/modfs ls -l $(DEMO)
	$(BIN)/modfs sync docs $(DEMO)

quick: $(VENV)/.test
	$(PYTEST) --quick tests/cli tests/host tests/library tests/toolkit tests/transfer $(ARGS)

test: $(VENV)/.test minio
	$(PYTEST) $(ARGS)

conformance: $(VENV)/.test
	$(PYTEST) tests/servers/whole_kit.py $(ARGS)

# Most tests of S3 need it. Without it they are skipped, and the last line says so.
minio:
	@command -v minio >/dev/null || for conda in micromamba mamba conda; do \
	    command -v $$conda >/dev/null || continue; \
	    echo "Fetching MinIO into $(SERVERS)"; \
	    $$conda create -q -y -p "$(SERVERS)" --override-channels -c conda-forge minio-server && break; \
	done || true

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
