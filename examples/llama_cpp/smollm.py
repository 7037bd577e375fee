"""The original: SmolLM2 in transformers, which keeps its cache from call to call."""

from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

MODEL = "HuggingFaceTB/SmolLM2-135M"
HUB_CACHE = Path(__file__).resolve().parents[2] / "build/llama-cpp/hub"


def load():
    # The checkpoint is in bfloat16, but llama.cpp's activations are always in float32.
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32, cache_dir=HUB_CACHE)


class SmolLM:
    def __init__(self):
        self.model = load()
        self.cache = None

    @torch.no_grad()
    def forward(self, ids):
        result = self.model(ids, past_key_values=self.cache)
        self.cache = result.past_key_values
        return result.logits
