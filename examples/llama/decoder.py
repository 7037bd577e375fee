"""The original: a small Llama of transformers, which keeps its cache from call to call."""

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

SIZES = {"vocab_size": 256, "hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 4}
CONFIG = LlamaConfig(**SIZES, num_attention_heads=4, num_key_value_heads=2, initializer_range=0.1)


class Decoder:
    def __init__(self, dtype, device):
        self.model = AutoModelForCausalLM.from_config(CONFIG, dtype=dtype).eval().to(device)
        self.model.get_input_embeddings().weight.data *= 0.1  # as small as trained ones are
        self.cache = None

    @torch.no_grad()
    def forward(self, ids):
        result = self.model(ids, past_key_values=self.cache)
        self.cache = result.past_key_values
        return result.logits
