PYTHON ?= python3
BIN := .venv/bin
# Only what is imported gets compiled, which takes a fraction of the time of compiling all that is installed.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install quickstart docs test lint pytest soak gpu-check release-check

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

quickstart: install
	$(BIN)/undercroft quickstart

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: install
	$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal

docs: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[docs]'
	$(BIN)/mkdocs build --quiet
	@echo "Open site/index.html"

soak: install
	$(BIN)/python tests/faults/soak.py

gpu-check: install
	$(BIN)/python benchmarks/gpu_check.py

release-check:
	tests/release_check.sh $(PYTHON)
