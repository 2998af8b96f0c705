PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test pins

demo: data/shop.sqlite
	$(BIN)/tree-assets run

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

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
