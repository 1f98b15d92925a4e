PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test

install: .venv/installed

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/real2sim demo

test: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy -p real2sim
	$(BIN)/mypy benchmarks train_cyclegan.py train_policy.py infer_real2sim.py
	$(BIN)/lint-imports
	$(BIN)/pytest
