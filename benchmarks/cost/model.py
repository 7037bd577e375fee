"""The Llama of examples/llama, in any size."""

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

VOCABULARY = 8192
IDS = torch.randint(VOCABULARY, (1, 128), generator=torch.Generator().manual_seed(0))


def llama(width: int, depth: int, dtype: torch.dtype, epsilon: float = 1e-6) -> torch.nn.Module:
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=depth,
        num_attention_heads=width // 16,
        num_key_value_heads=width // 32,
        rms_norm_eps=epsilon,
        use_cache=False,
    )
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config, dtype=dtype)
    model.get_input_embeddings().weight.data *= 0.1  # so that the epsilon matters
    return model.eval().requires_grad_(False)
