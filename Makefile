PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin

.PHONY: setup parity tracker unit test test-cpp verdicts lint format clean

setup: $(VENV)/.installed-$(EXTRAS)

$(VENV)/.installed-$(EXTRAS): pyproject.toml setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@

parity: setup
	$(BIN)/pytest parity/ $(ARGS)

tracker: setup
	$(BIN)/torch-parity tracker $(ARGS)

unit: setup
	CXX=no-compiler $(BIN)/pytest tests/ -m "not slow" $(ARGS)

test: setup test-cpp
	$(BIN)/pytest tests/ $(ARGS)

test-cpp: setup
	$(BIN)/cmake -S . -B build/cmake -DPython3_EXECUTABLE=$(abspath $(BIN))/python --log-level=WARNING
	$(BIN)/cmake --build build/cmake --parallel 2
	$(BIN)/ctest --test-dir build/cmake --output-on-failure

verdicts: setup
	$(BIN)/python -m benchmarks.verdicts

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: setup
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

clean:
	rm -rf build $(VENV) *.egg-info
