"""The architectures, and the faults that their C++ ports can be made to have.

Each fault was written anew after the public report in its `source`, which describes that kind of
fault, often in another model. A port's constructor takes the state dict and a fault's name, or ""
for the right port.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

from benchmarks.faulty_ports import models


@dataclass(frozen=True)
class Fault:
    name: str
    architecture: str
    layer: str  # The innermost submodule with the first wrong operation; "" is the top module.
    cause: str
    source: str
    is_held_out: bool
    only_in_16_bits: bool = False


@dataclass(frozen=True)
class Architecture:
    python: Callable[[torch.dtype], nn.Module]
    cpp: str
    inputs: Callable[[torch.dtype], list[tuple[torch.Tensor, ...]]]


def _seeded(model_class, seed):
    def build(dtype):
        # The layers' own initializers would advance the caller's generator.
        with torch.random.fork_rng(devices=[]):
            return models.randomize(model_class(), seed).to(dtype)

    return build


def _generator(seed):
    return torch.Generator().manual_seed(seed)


def _tokens(batch, length, seed):
    return torch.randint(models.VOCABULARY, (batch, length), generator=_generator(seed))


def _llama_inputs(dtype):
    # With these seeds no token is near a tie between experts, which rounding could tip.
    return [
        (_tokens(2, 14, 39), _tokens(2, 6, 40), torch.tensor(100)),
        (_tokens(1, 9, 267), _tokens(1, 4, 268), torch.tensor(70)),
    ]


def _gemma_inputs(dtype):
    return [(_tokens(2, 20, 5),), (_tokens(1, 13, 6),)]


def _gpt2_inputs(dtype):
    def padded_on_the_left(length, *pads):
        return (torch.arange(length) >= torch.tensor(pads)[:, None]).long()

    return [
        (_tokens(2, 18, 7), padded_on_the_left(18, 0, 5)),
        (_tokens(3, 13, 8), padded_on_the_left(13, 2, 0, 4)),
    ]


def _clip_inputs(dtype):
    return [
        (torch.randint(256, shape, dtype=torch.uint8, generator=_generator(9)),)
        for shape in [(2, 16, 20, 3), (1, 16, 16, 3)]
    ]


def _whisper_inputs(dtype):
    def clips(length, seed):
        """A loud and a quiet chirp in noise, both fading until they reach the floor."""
        time = torch.linspace(0, 1, length)
        chirp = torch.sin(2 * math.pi * length * (0.03 * time + 0.15 * time**2))
        noise = 0.3 * torch.randn(2, length, generator=_generator(seed))
        return (torch.tensor([[0.5], [0.02]]) * (chirp + noise) * torch.exp(-9 * time)).to(dtype)

    return [(clips(704, 10),), (clips(448, 11),)]


def _resnet_inputs(dtype):
    return [
        (torch.randn(shape, generator=_generator(12)).to(dtype),)
        for shape in [(2, 3, 16, 20), (3, 3, 12, 12)]
    ]


ARCHITECTURES = {
    "llama": Architecture(_seeded(models.Llama, 100), "faulty_ports::Llama", _llama_inputs),
    "gemma": Architecture(_seeded(models.Gemma, 101), "faulty_ports::Gemma", _gemma_inputs),
    "gpt2": Architecture(_seeded(models.GPT2, 102), "faulty_ports::GPT2", _gpt2_inputs),
    "clip": Architecture(_seeded(models.CLIP, 103), "faulty_ports::CLIP", _clip_inputs),
    "whisper": Architecture(_seeded(models.Whisper, 104), "faulty_ports::Whisper", _whisper_inputs),
    "resnet": Architecture(_seeded(models.ResNet, 105), "faulty_ports::ResNet", _resnet_inputs),
}

# Every third fault of each architecture is held out.
FAULTS = [
    Fault(
        "rms_eps",
        "llama",
        "layers.0.input_layernorm",
        "RMSNorm adds an epsilon of 1e-6 instead of 1e-5.",
        "https://github.com/ggml-org/llama.cpp/issues/2373",
        is_held_out=False,
    ),
    Fault(
        "rope_pairing",
        "llama",
        "layers.0.self_attn",
        "RoPE pairs adjacent channels instead of channels half a head apart.",
        "https://github.com/ggml-org/llama.cpp/pull/13260",
        is_held_out=False,
    ),
    Fault(
        "causal_top_left",
        "llama",
        "layers.0.self_attn",
        "The causal mask starts at the first key, ignoring the tokens in the cache.",
        "https://github.com/pytorch/executorch/pull/21749",
        is_held_out=True,
    ),
    Fault(
        "kv_heads_tiled",
        "llama",
        "layers.0.self_attn",
        "Key and value heads are tiled with repeat instead of repeat_interleave.",
        "https://github.com/ekzhang/jax-js/pull/180",
        is_held_out=False,
    ),
    Fault(
        "positions_restart",
        "llama",
        "",
        "The continuation's positions leave out the number of tokens in the cache.",
        "https://github.com/pytorch/executorch/pull/2010",
        is_held_out=False,
    ),
    Fault(
        "gate_up_swapped",
        "llama",
        "layers.1.mlp",
        "In one layer, SiLU is applied to the up projection instead of the gate.",
        "https://github.com/nntrainer/nntrainer/pull/4194",
        is_held_out=True,
    ),
    Fault(
        "rope_angles_16_bits",
        "llama",
        "rotary_emb",
        "RoPE's angles are computed in the model's dtype instead of float32.",
        "https://github.com/huggingface/transformers/pull/29285",
        is_held_out=False,
        only_in_16_bits=True,
    ),
    Fault(
        "router_not_normalized",
        "llama",
        "layers.2.mlp",
        "The weights of the chosen experts are not divided by their sum.",
        "https://github.com/pytorch/torchtitan/issues/1448",
        is_held_out=False,
    ),
    Fault(
        "rope_sign",
        "llama",
        "layers.0.self_attn",
        "RoPE's sine terms have the opposite sign, so it rotates backwards.",
        "https://github.com/karpathy/nanochat/pull/489",
        is_held_out=True,
    ),
    Fault(
        "exact_gelu",
        "gemma",
        "layers.0.mlp",
        "The MLP uses the exact GELU instead of the tanh approximation.",
        "https://github.com/google/gemma_pytorch/pull/37",
        is_held_out=False,
    ),
    Fault(
        "window_off_by_one",
        "gemma",
        "layers.0.self_attn",
        "The sliding window covers 7 tokens instead of 6.",
        "https://github.com/ml-explore/mlx-lm/pull/390",
        is_held_out=False,
    ),
    Fault(
        "query_scale",
        "gemma",
        "layers.0.self_attn",
        "Queries are divided by sqrt(width / heads) instead of sqrt(head_dim).",
        "https://github.com/ggml-org/llama.cpp/pull/8444",
        is_held_out=True,
    ),
    Fault(
        "softcap_dropped",
        "gemma",
        "layers.0.self_attn",
        "Attention scores are not capped with tanh.",
        "https://github.com/ggml-org/llama.cpp/pull/8197",
        is_held_out=False,
    ),
    Fault(
        "local_rope_base",
        "gemma",
        "layers.0.self_attn.rotary_emb",
        "Sliding layers use the global layer's RoPE base, 1e6, instead of 1e4.",
        "https://github.com/ggml-org/llama.cpp/issues/14367",
        is_held_out=False,
    ),
    Fault(
        "norm_16_bits",
        "gemma",
        "layers.0.input_layernorm",
        "RMSNorm is computed in the model's dtype instead of float32.",
        "https://github.com/huggingface/transformers/pull/29402",
        is_held_out=True,
        only_in_16_bits=True,
    ),
    Fault(
        "norm_offset_dropped",
        "gemma",
        "layers.3.self_attn.k_norm",
        "One RMSNorm multiplies by its weight instead of one plus its weight.",
        "https://github.com/pytorch/executorch/pull/19901",
        is_held_out=False,
    ),
    Fault(
        "embedding_scale_rounded",
        "gemma",
        "",
        "The embedding's scale is rounded to bfloat16, whatever the model's dtype.",
        "https://github.com/huggingface/transformers/issues/38702",
        is_held_out=False,
    ),
    Fault(
        "rope_scaling_dropped",
        "gemma",
        "layers.2.self_attn.rotary_emb",
        "The global layer does not divide RoPE's angles by the scaling factor, 8.",
        "https://github.com/Blaizzy/mlx-vlm/pull/1709",
        is_held_out=True,
    ),
    Fault(
        "projection_transposed",
        "gpt2",
        "h.2.attn.c_proj",
        "In one layer, attention's square output weight is used transposed.",
        "https://github.com/AutoGPTQ/AutoGPTQ/pull/139",
        is_held_out=False,
    ),
    Fault(
        "padding_unmasked",
        "gpt2",
        "h.0.attn",
        "Attention gets the causal mask alone, so tokens attend to padding.",
        "https://github.com/AI4Bharat/IndicBERT/issues/20",
        is_held_out=False,
    ),
    Fault(
        "unbiased_variance",
        "gpt2",
        "h.0.ln_1",
        "LayerNorm divides the variance by n - 1 instead of n.",
        "https://github.com/LBANN/lbann/pull/2024",
        is_held_out=True,
    ),
    Fault(
        "dropout_in_eval",
        "gpt2",
        "h.0.attn.attn_dropout",
        "Attention applies dropout although the model is in eval mode.",
        "https://github.com/huggingface/pytorch-image-models/pull/1978",
        is_held_out=False,
    ),
    Fault(
        "layer_scale_dropped",
        "gpt2",
        "h.1.attn",
        "Attention scores are not divided by the layer's number.",
        "https://github.com/huggingface/transformers/pull/44397",
        is_held_out=False,
    ),
    Fault(
        "bias_doubled",
        "gpt2",
        "h.3.mlp.c_proj",
        "In one layer, the MLP's output bias is added twice.",
        "https://github.com/facebookresearch/xformers/pull/317",
        is_held_out=True,
    ),
    Fault(
        "channels_bgr",
        "clip",
        "preprocess",
        "The image's channels stay in BGR order instead of being reversed to RGB.",
        "https://github.com/pytorch/pytorch/issues/14273",
        is_held_out=False,
    ),
    Fault(
        "gelu_for_quick_gelu",
        "clip",
        "layers.0.mlp",
        "The MLP uses GELU instead of x * sigmoid(1.702 * x).",
        "https://github.com/mindspore-lab/mindone/pull/225",
        is_held_out=False,
    ),
    Fault(
        "align_corners",
        "clip",
        "embeddings",
        "Position embeddings are resized with align_corners false instead of true.",
        "https://github.com/ggml-org/llama.cpp/pull/25781",
        is_held_out=True,
    ),
    Fault(
        "residual_after_norm",
        "clip",
        "layers.1",
        "In one layer, the MLP is added to the normalized input instead of the input.",
        "https://github.com/tracel-ai/burn/issues/1056",
        is_held_out=False,
    ),
    Fault(
        "final_norm_dropped",
        "clip",
        "ln_post",
        "The last LayerNorm is not applied before the projection.",
        "https://github.com/mlc-ai/mlc-llm/pull/3456",
        is_held_out=False,
    ),
    Fault(
        "image_statistics",
        "clip",
        "preprocess",
        "Pixels are normalized with a mean and deviation of 0.5 instead of CLIP's.",
        "https://github.com/apple/coreai-models/issues/82",
        is_held_out=True,
    ),
    Fault(
        "symmetric_window",
        "whisper",
        "log_mel",
        "The Hann window is symmetric instead of periodic.",
        "https://github.com/Blaizzy/mlx-audio/pull/920",
        is_held_out=False,
    ),
    Fault(
        "natural_log",
        "whisper",
        "log_mel",
        "The mel spectrogram takes the natural logarithm instead of log10.",
        "https://github.com/elbruno/ElBruno.Whisper/pull/6",
        is_held_out=False,
    ),
    Fault(
        "zero_padding",
        "whisper",
        "log_mel",
        "The samples are padded with zeros instead of being reflected before the STFT.",
        "https://github.com/NVIDIA/TensorRT-Model-Connect/pull/1282",
        is_held_out=True,
    ),
    Fault(
        "softmax_dim",
        "whisper",
        "blocks.2.attn",
        "In one layer, softmax runs over the queries instead of the keys.",
        "https://github.com/nerdai/llms-from-scratch-rs/pull/30",
        is_held_out=False,
    ),
    Fault(
        "peak_over_batch",
        "whisper",
        "log_mel",
        "The spectrogram's floor follows the peak of the batch instead of each clip.",
        "https://github.com/openai/whisper/pull/2862",
        is_held_out=False,
    ),
    Fault(
        "sinusoids_interleaved",
        "whisper",
        "",
        "The position table interleaves sines and cosines instead of joining them.",
        "https://github.com/wenet-e2e/wenet/pull/2141",
        is_held_out=True,
    ),
    Fault(
        "batch_statistics",
        "resnet",
        "neck",
        "A BatchNorm uses the batch's statistics instead of the running ones.",
        "https://github.com/nlpodyssey/spago/pull/48",
        is_held_out=False,
    ),
    Fault(
        "same_padding",
        "resnet",
        "blocks.1.conv1",
        "The strided convolution pads the right and bottom only instead of all sides.",
        "https://github.com/keras-team/keras/pull/16363",
        is_held_out=False,
    ),
    Fault(
        "relu_before_add",
        "resnet",
        "blocks.0",
        "An extra ReLU is applied to the branch before the shortcut is added.",
        "https://github.com/kuangliu/pytorch-cifar/issues/4",
        is_held_out=True,
    ),
    Fault(
        "batch_norm_eps",
        "resnet",
        "blocks.2.bn1",
        "One BatchNorm is folded with an epsilon of 1e-3 instead of 1e-5.",
        "https://github.com/nntrainer/nntrainer/pull/2219",
        is_held_out=False,
    ),
    Fault(
        "folded_bias_unscaled",
        "resnet",
        "bn1",
        "Folding BatchNorm does not multiply the convolution's bias by the gain.",
        "https://github.com/ultralytics/yolov3/issues/807",
        is_held_out=False,
    ),
    Fault(
        "pool_counts_padding",
        "resnet",
        "blocks.1.downsample.0",
        "Average pooling counts the padding in its divisor.",
        "https://github.com/microsoft/MMdnn/issues/628",
        is_held_out=True,
    ),
]
