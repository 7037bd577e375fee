"""Reads the options of a module of torch.nn that has been built."""

from collections.abc import Callable
from typing import Any

import torch.nn.functional as F
from torch import nn

from parity.libtorch.surface.python_api import PythonApi, signature_of
from parity.libtorch.surface.spelling import NOT_OPTIONS


def _layer_options(layer: Any) -> dict[str, Any]:
    named = {F.relu: "relu", F.gelu: "gelu"}
    # In a copy of a decoder layer, a function hides the module that it was given.
    activation = dict(layer.named_children()).get("activation", layer.activation)
    return {
        "d_model": layer.linear1.in_features,
        "nhead": layer.self_attn.num_heads,
        "dim_feedforward": layer.linear1.out_features,
        "dropout": layer.dropout.p,
        "activation": named.get(activation, activation),
        "layer_norm_eps": layer.norm1.eps,
        "batch_first": layer.self_attn.batch_first,
        "norm_first": layer.norm_first,
        "bias": layer.linear1.bias is not None,
    }


def _transformer_options(model: Any) -> dict[str, Any]:
    encoders, decoders = model.encoder.layers, model.decoder.layers
    counts = {"num_encoder_layers": len(encoders), "num_decoder_layers": len(decoders)}
    return _layer_options([*encoders, *decoders][0]) | counts


# These do not keep each option in an attribute of its name.
_READERS: dict[Any, Callable[[Any], dict[str, Any]]] = {
    nn.TransformerEncoderLayer: _layer_options,
    nn.TransformerDecoderLayer: _layer_options,
    nn.TransformerEncoder: lambda stack: {
        "encoder_layer": stack.layers[0],
        "num_layers": stack.num_layers,
        "norm": stack.norm,
    },
    nn.TransformerDecoder: lambda stack: {
        "decoder_layer": stack.layers[0],
        "num_layers": stack.num_layers,
        "norm": stack.norm,
    },
    nn.PairwiseDistance: lambda distance: {
        "p": distance.norm,
        "eps": distance.eps,
        "keepdim": distance.keepdim,
    },
    nn.AdaptiveLogSoftmaxWithLoss: lambda loss: {"cutoffs": loss.cutoffs[:-1]},
    nn.Transformer: _transformer_options,
    nn.MultiheadAttention: lambda attention: {
        "bias": attention.in_proj_bias is not None,
        "add_bias_kv": attention.bias_k is not None,
    },
}


def options_of_instance(module: nn.Module, api: PythonApi) -> dict[str, Any]:
    """Returns the arguments that would make such a module, except those that leave no trace."""
    names = [name for name in signature_of(api).parameters if name not in NOT_OPTIONS]
    options = {name: getattr(module, name) for name in names if hasattr(module, name)}
    if "bias" in options and not isinstance(options["bias"], bool):
        options["bias"] = options["bias"] is not None or getattr(module, "weight", 0) is None
    options |= _READERS.get(api.target, lambda _: {})(module)
    return {name: options[name] for name in names if name in options}
