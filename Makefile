PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint pytest test-lowest test-newest pins

demo: data/shop.sqlite
	$(BIN)/tree-assets run

# The linters use one core, so they run beside the tests.
test: .venv/installed
	$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests start many processes, each of which would compile the package where Python is told to write no bytecode.
# Each core has a worker already, so threads that spin while they wait would only take its time.
pytest: export OMP_WAIT_POLICY = PASSIVE
pytest: export OPENBLAS_NUM_THREADS = 1
pytest: .venv/installed
	$(BIN)/python -m compileall -q tree_assets
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder --durations 20

# The tests on the lowest versions that pyproject.toml allows, and on the newest. Set PYTHON to try another Python.
test-lowest: RESOLUTION := lowest-direct
test-newest: RESOLUTION := highest
test-lowest test-newest: .venv/installed
	$(BIN)/uv venv --quiet --clear --seed --python $(PYTHON) .venv/$@
	$(BIN)/uv pip compile --quiet --python .venv/$@ --resolution $(RESOLUTION) pyproject.toml \
		$(addprefix --extra ,azure dask delta gcs mysql postgres s3) --output-file .venv/$@/pins
	$(BIN)/uv pip install --quiet --python .venv/$@ --requirements .venv/$@/pins --editable '.[dev]'
	.venv/$@/bin/pytest -n auto --maxprocesses 4 --dist loadfile $(TESTS)

# After a change to the dependencies in pyproject.toml.
pins: .venv/installed
	$(BIN)/uv pip compile pyproject.toml --extra dev --extra benchmarks --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt

data/shop.sqlite: examples/demo_data.py | .venv/installed
	$(BIN)/python examples/demo_data.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --constraints constraints.txt --editable '.[dev]'
	touch $@
