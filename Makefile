PYTHON ?= python3
PORT ?= 9092
FUZZ_SECONDS ?= 60
CORES := $(shell getconf _NPROCESSORS_ONLN)
BIN := .venv/bin
READY := .venv/ready
UV := $(BIN)/uv --quiet
INSTALL := $(UV) pip install --python .venv --constraint constraints.txt --editable

# Nothing is compiled as it is installed, and the tests start hundreds of Pythons.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test lint quick-tests all-tests casebook parts lowest fuzz bench kafka zookeeper pin

demo: .venv/ready-to-run
	$(BIN)/retroscope demo

check: $(READY)
	@$(MAKE) --no-print-directory --jobs --keep-going lint quick-tests

test: $(READY)
	@$(MAKE) --no-print-directory --jobs --keep-going lint all-tests

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python -m tools.parts biome
	build/parts/biome/launchers/biome lint --error-on-warnings

# There are more workers than cores, because many tests wait.
quick-tests: .venv/compiled
	$(BIN)/pytest -n $(or $(WORKERS),$$(($(CORES) + 1))) -m 'not server and not long' $(TESTS)

all-tests: .venv/compiled $(if $(TESTS),,parts)
	$(BIN)/pytest -n $(or $(WORKERS),$$(($(CORES) + 2))) -m 'not long' $(TESTS)

casebook: $(READY)
	$(BIN)/pytest $(or $(TESTS),casebook)

parts: $(READY)
	$(BIN)/python -m tools.parts $(ONLY)

# Runs the tests on the lowest version of each dependency. The one left out replays an upgrade to DuckDB 2.
lowest: $(BIN)/uv
	$(UV) venv --clear --seed --python .venv build/lowest
	$(UV) pip compile --no-deps --resolution lowest-direct --only-binary :all: --python .venv \
		--extra kafka --extra dask --extra playback --extra learner --output-file build/lowest/versions.txt pyproject.toml
	$(UV) pip install --python build/lowest --constraint build/lowest/versions.txt --editable '.[dev]'
	build/lowest/bin/pytest -n $(or $(WORKERS),$$(($(CORES) + 2))) -m 'not long' -k 'not demo_finds_real_breaks' $(TESTS)

fuzz: .venv/ready-to-fuzz
	for target in $(or $(ONLY),rql frames jsonl csv parquet regex); do \
		$(BIN)/python -m tools.fuzz $$target --seconds $(FUZZ_SECONDS) || exit; \
	done

bench: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)

kafka: $(READY)
	$(BIN)/python -m tools.kafka --port $(PORT)

zookeeper: $(READY)
	$(BIN)/python -m tools.zookeeper

# Moves every dependency to its newest version.
pin: $(BIN)/uv
	$(UV) pip compile --upgrade --extra dev --extra fuzz --no-header --no-annotate --output-file constraints.txt pyproject.toml

# Compiles what the tests import once, not in every worker at once. The run that follows reports any error.
.venv/compiled: $(READY)
	$(BIN)/pytest --collect-only > /dev/null || true
	touch $@

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/ready-to-run: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) .
	touch $@

.venv/ready-to-fuzz: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[fuzz]'
	touch $@

$(READY): pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[dev]'
	touch $@ .venv/ready-to-run
