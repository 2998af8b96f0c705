PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-lowest test-newest pins

demo: data/shop.sqlite
	$(BIN)/tree-assets run

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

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
