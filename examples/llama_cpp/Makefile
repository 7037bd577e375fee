# `make llama-cpp` runs this from the root of the repository.
HERE := examples/llama_cpp
OUT := build/llama-cpp
LLAMA_CPP ?= llama.cpp=9222=cpu*
GGUF ?= gguf==0.19.0
export PYTHONPATH := $(abspath $(OUT)/site)$(if $(PYTHONPATH),:$(PYTHONPATH))

FAULTS := wrong_epsilon wrong_rope_base unpermuted
MODELS := $(foreach kind,f32 f16 q8_0,$(kind) $(FAULTS:%=$(kind).%))
# A file's name lists its options, between dots.
OPTIONS_f16 := --type F16
OPTIONS_q8_0 := --type Q8_0
OPTIONS_wrong_epsilon := --epsilon 1e-6
OPTIONS_wrong_rope_base := --rope-base 10000
OPTIONS_unpermuted := --unpermuted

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
	$(PYTHON) $(HERE)/convert.py $@ $(foreach part,$(subst ., ,$*),$(OPTIONS_$(part)))
