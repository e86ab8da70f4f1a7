PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Without bytecode, each test process spends seconds compiling the tests again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-rig rig-tools check bench pictures docs lock engine

demo: $(INSTALLED)
	@$(BIN)/gpu-tui setup
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh scripts/demo.sh

# Three at a time keep two cores busy, since tests wait for other processes.
test: engine
	$(BIN)/pytest -n 3 --dist worksteal -m "not slow"

test-all: engine
	$(BIN)/pytest -n 3 --dist worksteal

# Most of a case is the provider's own waiting, so many run side by side.
test-rig:
	scripts/rig pytest -n 6 --dist worksteal tests/rig

rig-tools: $(INSTALLED)
	$(BIN)/gpu-tui setup >/dev/null
	$(BIN)/python -m tests.rig.tools

check: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry gpu_tui

bench: engine
	$(BIN)/python -m benchmarks

pictures: engine
	$(BIN)/python -m scripts.pictures
	$(BIN)/python -m scripts.recording

docs: $(INSTALLED)
	$(BIN)/python -m scripts.reference

lock: $(INSTALLED)
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock

# Without an engine the tests that need one are skipped, loudly.
engine: $(INSTALLED)
	-$(BIN)/gpu-tui setup

# Byte-compiled, because Google's SDK takes three times as long to load from source.
$(INSTALLED): pyproject.toml requirements.lock
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "gpu-tui needs Python 3.11 or later: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e .
	$(BIN)/python -m compileall -q gpu_tui
	touch $@
