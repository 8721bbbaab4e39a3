PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-browser test-slow lint wheel-check

demo: .venv/installed
	$(BIN)/scalecat demo

test: .venv/installed
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m 'not slow and not browser'

test-slow: .venv/installed
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m 'slow and not browser'

test-browser: .venv/installed
	$(BIN)/python -m pytest -m browser

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel-check: .venv/installed
	.ci/check-wheel

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
