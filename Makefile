PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/plot.installed
	$(BIN)/python examples/regularized_digits.py

test: .venv/test.installed
	$(BIN)/python -m pytest -q -n 2

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.PRECIOUS: .venv/%.installed
.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
