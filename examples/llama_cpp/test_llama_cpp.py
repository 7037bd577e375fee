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
    devices="cpu",  # for which this llama.cpp is built
)


def check(name, **options):
    suite.trace(
        name,
        python=SmolLM,
        cpp=f'port::Runner("../../build/llama-cpp/{name}.gguf")',
        calls=[("forward", part) for part in ids.split([11, 1], 1)],
        **options,
    )


FAULTS = {
    "wrong_epsilon": "the file has an epsilon of 1e-6, and the model 1e-5",
    "wrong_rope_base": "the file has a RoPE base of 10000, and the model 100000",
    "unpermuted": "the rows of Q and K are in the order of transformers",
}
# llama.cpp rounds the input of a product to the type of its weights.
for kind, precision in {"f32": None, "f16": torch.float16, "q8_0": torch.int8}.items():
    check(kind, precision=precision)
    for fault, reason in FAULTS.items():
        check(f"{kind}.{fault}", precision=precision, xfail=reason)
