PYTHON ?= python3
PORT = 4200
WORKERS = 2
PINS := deploy/requirements.txt
BIN := .venv/bin
INSTALLED := .venv/.installed
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
LOWEST := .venv/lowest
EXTRAS := --extra statistics --extra spectralis --extra mri
PARALLEL := --numprocesses 2 --dist loadfile
PYTEST := $(BIN)/pytest $(PARALLEL)
TOO_OLD := octdx needs Python 3.15 or later. Name one, like: make demo PYTHON=python3.15

.PHONY: demo stack test test-slow test-long test-lowest lint pins install

demo: install
	rm -rf demo
	$(BIN)/python -m octdx_flows.demo demo

stack: install
	@exec $(BIN)/python -m deploy.stack stack --port $(PORT) --workers $(WORKERS)

test: install
	$(PYTEST)

test-slow: install
	$(PYTEST) -m "slow and not long"

test-long: install
	$(PYTEST) -m long

# The unit tests, with the oldest version of each library that pyproject.toml allows.
test-lowest: install
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile pyproject.toml $(EXTRAS) --resolution lowest-direct --only-binary :all: \
		--quiet --output-file $(LOWEST)/pins.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST)/bin/python --requirement $(LOWEST)/pins.txt --editable ".[dev]"
	$(LOWEST)/bin/pytest $(PARALLEL) tests/unit

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Not after `install`, which the old pins may no longer allow.
pins: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --extra dev $(EXTRAS) --universal --python-version 3.15 --no-header --no-annotate \
		--quiet --output-file $(PINS)

install: $(INSTALLED)

$(INSTALLED): $(PINS) pyproject.toml | $(BIN)/uv
	$(INSTALL) --requirement $(PINS)
	$(INSTALL) --no-deps --editable .
	@touch $@

# uv installs in seconds what takes pip minutes.
$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' || { echo '$(TOO_OLD)' >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint $(PINS) uv
