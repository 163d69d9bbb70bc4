# Each target makes its own environment in .venv, so only Python 3.11 or later and make are needed.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test lint wheel

example: .venv/installed
	$(BIN)/ogive fit examples/birthwt.csv --target low

test: .venv/tools
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the sdist, then the wheel from it, and runs the example from an empty environment elsewhere.
wheel: .venv/tools
	rm -rf dist
	$(BIN)/python -m build --outdir dist .
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(PYTHON) -m venv "$$scratch/env"; \
	"$$scratch/env/bin/pip" install --quiet dist/*.whl; \
	cp examples/birthwt.csv "$$scratch"; cd "$$scratch"; \
	env/bin/ogive fit birthwt.csv --target low --report report.html

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/tools: .venv/installed
	$(BIN)/pip install --quiet --editable ".[onnx,dask]" --group test --group lint
	touch $@
