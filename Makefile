# Each target installs what it needs into .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: run test test-gpu fuzz bench docs lint clean

run: $(VENV)/.has-examples
	$(BIN)/python examples/digits.py

test: $(VENV)/.has-test $(VENV)/.has-examples
	@# Hundreds of tests start Python, which may be set not to keep bytecode.
	$(BIN)/python -m compileall -q irgrad runtime tools
	$(BIN)/pytest --numprocesses=auto --maxprocesses=8 --dist=loadfile
	$(BIN)/lit --verbose tests/lit examples/plugin/tests

test-gpu: $(VENV)/.has-test $(VENV)/.has-examples
	$(BIN)/pytest -m gpu -rs

SEEDS ?= 0 20000
fuzz: $(VENV)/.has-test
	cd tests && ../$(BIN)/python -m fuzz $(SEEDS) --reduce ../build/faults

BENCHMARKS ?= training eager convolutions inference breadth scaling
bench: $(VENV)/.has-peers
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit; done

docs: $(VENV)/.has-lint
	$(BIN)/python -m irgrad_tools.reference docs

lint: $(VENV)/.has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf $(VENV) build dist

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("irgrad needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
