PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
DEVICE ?= cuda
RESULTS ?= build/gpu-check
CUDA_TORCH ?= torch==2.11.0
VISION ?= torch==2.14.1 torchvision==0.29.1
BIN := $(VENV)/bin

.PHONY: setup parity tracker unit test test-long test-cpp test-cuda wheels gpu-check locating locating-cost kernel-cost verdicts opinfo operator-bugs mutants search-cost catalogue audits picture llama-cpp exported torchvision lint format clean

setup: $(VENV)/.installed-$(EXTRAS)

$(VENV)/.installed-$(EXTRAS): pyproject.toml setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@

# A plain run also regenerates the tracker, and keeps the columns of devices that are not here.
parity: setup
ifdef ARGS
	$(BIN)/pytest parity/ $(ARGS)
else
	$(BIN)/pytest parity/ --parity-json=build/results.json
	$(BIN)/torch-parity tracker --merge build/results.json
endif

tracker: setup
	$(BIN)/torch-parity tracker $(ARGS)

unit: setup
	CXX=no-compiler $(BIN)/pytest tests/ -m "not slow" $(ARGS)

test: setup test-cpp
	$(BIN)/pytest tests/ -m "not long" $(ARGS)

test-long: setup
	$(BIN)/pytest tests/ -m long $(ARGS)

test-cpp: setup
	$(BIN)/cmake -S . -B build/cmake -DPython3_EXECUTABLE=$(abspath $(BIN))/python --log-level=WARNING
	$(BIN)/cmake --build build/cmake --parallel 2
	$(BIN)/ctest --test-dir build/cmake --output-on-failure

# PyPI's torch is a CUDA build of several GB. Building against it needs nvcc, but no GPU.
build/cuda-venv:
	$(PYTHON) -m venv $@.new
	$@.new/bin/python -m pip install --quiet '$(CUDA_TORCH)' --editable .
	mv $@.new $@

test-cuda: build/cuda-venv
	$</bin/python -m pytest examples/cuda_kernel
	$</bin/python -m pytest tests/test_kernels.py

wheels: setup
	$(BIN)/python scripts/download_wheels.py $(ARGS)

# It needs no network and no `setup`: only the torch that PYTHON has, and `make wheels`.
gpu-check:
	PYTHON='$(PYTHON)' scripts/gpu_check.sh $(DEVICE) '$(RESULTS)' $(STEPS)

locating: setup
	$(BIN)/python -m benchmarks.locating $(ARGS)

locating-cost: setup
	$(BIN)/python -m benchmarks.locating_cost

kernel-cost: setup
	$(BIN)/python -m benchmarks.kernel_cost

verdicts: setup
	$(BIN)/python -m benchmarks.verdicts

opinfo: setup
	$(BIN)/python -m benchmarks.opinfo $(ARGS)

operator-bugs: setup
	$(BIN)/python -m benchmarks.operator_bugs

mutants: setup
	$(BIN)/python -m benchmarks.mutants $(ARGS)

search-cost: setup
	$(BIN)/python -m benchmarks.search_cost

catalogue: setup
	$(BIN)/pytest benchmarks/catalogue/test_unavoided.py
	$(BIN)/python -m benchmarks.catalogue.beside
	$(BIN)/python -m benchmarks.catalogue.audits samples

audits: build/vision-venv
	$</bin/python -m benchmarks.catalogue.audits models

picture: setup
	mkdir -p build
	$(BIN)/pytest parity/ -q --parity-device cpu --parity-json build/results.json
	$(BIN)/python scripts/report_picture.py build/results.json docs/report.png

# PyPI's torchvision needs PyPI's torch, which is a CUDA build of several GB.
build/vision-venv:
	$(PYTHON) -m venv $@.new
	$@.new/bin/python -m pip install --quiet $(VISION) --editable '.[transformers]'
	mv $@.new $@

torchvision: build/vision-venv
	$</bin/python -m pytest examples/torchvision $(ARGS)

# Needs micromamba, for ONNX Runtime.
exported: setup
	$(MAKE) -f examples/exported/Makefile PYTHON=$(BIN)/python

# Needs micromamba, and 7 GB under build/.
llama-cpp: setup
	$(MAKE) -f examples/llama_cpp/Makefile PYTHON=$(BIN)/python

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
