"""Small models of real architectures, with random weights, and an input for each."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from torch import nn
from torchvision.models import get_model

_TEXT = {
    "vocab_size": 64,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "pad_token_id": 0,
}
_SOUND = {**_TEXT, "conv_dim": (8,) * 7, "num_conv_pos_embeddings": 16, "mask_time_prob": 0.0}
_TORCHVISION = {
    "resnet18": 64,
    "mobilenet_v3_small": 64,
    "efficientnet_b0": 64,
    "convnext_tiny": 64,
    "swin_t": 64,
    "vit_b_32": 224,
    "lraspp_mobilenet_v3_large": 64,
}


def architectures() -> Iterator[tuple[str, nn.Module, dict[str, Any]]]:
    ids, sound = torch.randint(1, 64, (2, 6)), {"input_values": torch.randn(2, 4000)}
    text = {"input_ids": ids, "attention_mask": torch.arange(6) < torch.tensor([[6], [4]])}
    image = {"pixel_values": torch.randn(2, 3, 32, 32)}
    for name, options, inputs in (
        ("bert", _TEXT, text),
        ("gpt2", _TEXT, text),
        ("llama", _TEXT, text),
        ("modernbert", _TEXT, text),
        ("t5", {"d_model": 32, "d_ff": 48, "num_layers": 2}, {**text, "decoder_input_ids": ids}),
        ("siglip_vision_model", {**_TEXT, "image_size": 32}, image),
        ("wav2vec2", _SOUND, sound),
        ("wavlm", _SOUND, sound),
        ("encodec", {"num_filters": 4, "hidden_size": 8}, {"input_values": torch.randn(2, 1, 900)}),
    ):
        config = transformers.AutoConfig.for_model(name, **options)
        yield name, transformers.AutoModel.from_config(config), inputs
    for name, size in _TORCHVISION.items():
        no_download = {"weights_backbone": None} if name.startswith("lraspp") else {}
        model = get_model(name, **no_download)
        [argument] = inspect.signature(model.forward).parameters
        yield name, model, {argument: torch.randn(2, 3, size, size)}
