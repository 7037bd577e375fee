# `make exported` runs this from the root of the repository.
HERE := examples/exported
OUT := build/exported
ONNX_RUNTIME ?= onnxruntime-cpp=1.24.2=*cpu

.PHONY: test
test: $(OUT)/ready
	$(PYTHON) -m pytest $(HERE) $(ARGS)

# The test module skips itself without this file.
$(OUT)/ready: $(HERE)/export.py $(OUT)/env/lib/libonnxruntime.so | $(OUT)/site/onnxscript
	PYTHONPATH=$(abspath $(OUT)/site) $(PYTHON) $(HERE)/export.py $(OUT)
	touch $@

$(OUT)/env/lib/libonnxruntime.so:
	micromamba create --yes --quiet --prefix $(abspath $(OUT)/env) --override-channels -c conda-forge '$(ONNX_RUNTIME)'

$(OUT)/site/onnxscript:
	$(PYTHON) -m pip install --quiet --target $(OUT)/site onnx onnxscript
