"""Unmodified llama.cpp against transformers, on SmolLM2-135M. Run it with `make llama-cpp`."""

from pathlib import Path

import pytest
import torch

import parity

BUILD = Path(__file__).resolve().parents[2] / "build/llama-cpp"
if not (BUILD / "ready").exists():
    pytest.skip("needs `make llama-cpp`", allow_module_level=True)
pytest.importorskip("transformers")
from smollm import SmolLM  # noqa: E402

# "The quick brown fox jumps over the lazy dog, and then"
ids = torch.tensor([[504, 2365, 6354, 16438, 27003, 690, 260, 23790, 2767, 28, 284, 965]])

suite = parity.Suite(
    cpp="runner.h",
    include_dirs=[BUILD / "env/include"],
    libraries=[BUILD / "env/lib/libllama.so", BUILD / "env/lib/libggml-base.so"],
)


def check(name, method="forward", **options):
    suite.trace(
        name,
        python=SmolLM,
        cpp=f'port::Runner("../../build/llama-cpp/{name}.gguf")',
        calls=[(method, part) for part in ids.split([11, 1], 1)],
        **options,
    )


check("f32")
# llama.cpp rounds a product's input to the type of its weights. Doing so in torch moves a product
# by up to 3e-4 of its size, and a logit of this prompt by 0.06.
check("f16", rtol=1e-3, atol=0.1)
# For Q8_0, that is 3% and about 2. But the first token's logits move by 10, in torch too, and an
# `atol` that large would pass anything. So this compares only those that generation uses.
check("q8_0", "last", rtol=0.04, atol=2)
check("wrong_epsilon", xfail="the file has an epsilon of 1e-6, and the model 1e-5")
check("wrong_rope_base", xfail="the file has a RoPE base of 10000, and the model 100000")
check("unpermuted", xfail="the rows of Q and K are in the order of transformers")
