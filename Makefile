PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
PACKAGE := .venv/.installed
EXTRAS := .venv/.installed-extras

.PHONY: demo docs test lint

test: $(EXTRAS)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

demo: $(PACKAGE)
	$(BIN)/skda compare

docs: $(EXTRAS)
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet docs docs/_build/html

lint: $(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy skda

$(PACKAGE): setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

$(EXTRAS): $(PACKAGE)
	$(INSTALL) ".[torch,dev,docs]"
	touch $@
