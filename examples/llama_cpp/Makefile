# `make llama-cpp` runs this from the root of the repository.
HERE := examples/llama_cpp
OUT := build/llama-cpp
LLAMA_CPP ?= llama.cpp=9222=cpu*
GGUF ?= gguf==0.19.0
export PYTHONPATH := $(abspath $(OUT)/site)$(if $(PYTHONPATH),:$(PYTHONPATH))

MODELS := f32 f16 q8_0 wrong_epsilon wrong_rope_base unpermuted
$(OUT)/f16.gguf: OPTIONS := --type F16
$(OUT)/q8_0.gguf: OPTIONS := --type Q8_0
$(OUT)/wrong_epsilon.gguf: OPTIONS := --epsilon 1e-6
$(OUT)/wrong_rope_base.gguf: OPTIONS := --rope-base 10000
$(OUT)/unpermuted.gguf: OPTIONS := --unpermuted

.PHONY: test
test: $(OUT)/ready
	$(PYTHON) -m pytest $(HERE) $(ARGS)

# The test module skips itself without this file.
$(OUT)/ready: $(OUT)/env/lib/libllama.so $(MODELS:%=$(OUT)/%.gguf)
	touch $@

$(OUT)/env/lib/libllama.so:
	micromamba create --yes --quiet --prefix $(abspath $(OUT)/env) --override-channels -c conda-forge '$(LLAMA_CPP)'

# transformers brings all that gguf needs here.
$(OUT)/site/gguf:
	$(PYTHON) -c 'import transformers' 2>/dev/null || $(PYTHON) -m pip install --quiet --target $(OUT)/site 'transformers>=5'
	$(PYTHON) -m pip install --quiet --no-deps --target $(OUT)/site '$(GGUF)'

$(OUT)/%.gguf: $(HERE)/convert.py $(HERE)/smollm.py | $(OUT)/site/gguf
	$(PYTHON) $(HERE)/convert.py $@ $(OPTIONS)
