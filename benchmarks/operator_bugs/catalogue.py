"""The bugs. After `load()`, each is `torch.ops.buggy.NAME`, and its fix `torch.ops.fixed.NAME`.

The operators are new code that repeats the mistake of the cited thread, often on a simpler
operator. The selection and the labels are a model's, made without sight of what torch-parity
checks. Operators that write into an argument return None, as their references do.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils import cpp_extension

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Bug:
    name: str
    url: str
    summary: str
    reference: Callable[..., Any]
    # The one input that the operator's author might have tested.
    inputs: Callable[[], tuple[Any, ...]]


@functools.cache
def load() -> None:
    """Build the operators if need be, and register them."""
    build = HERE.parents[1] / "build" / "operator_bugs"
    build.mkdir(parents=True, exist_ok=True)
    cpp_extension.load(
        "operator_bugs",
        sorted(str(source) for source in HERE.glob("*.cpp")),
        # at::parallel_for is inline, and serial without OpenMP.
        extra_cflags=["-O1", "-std=c++20", "-fopenmp"],
        extra_ldflags=["-fopenmp"],
        build_directory=str(build),
        is_python_module=False,
    )


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], weight, eps)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], weight, bias, eps)


def group_norm(x: Tensor, groups: int, eps: float) -> Tensor:
    grouped = x.reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
    centred = grouped - grouped.mean(2, keepdim=True)
    return (centred / (centred.square().mean(2, keepdim=True) + eps).sqrt()).reshape(x.shape)


def batch_norm(x: Tensor, mean: Tensor, variance: Tensor, eps: float) -> Tensor:
    return ((x.movedim(1, -1) - mean) / (variance + eps).sqrt()).movedim(-1, 1).contiguous()


def log_softmax(x: Tensor) -> Tensor:
    return x.log_softmax(-1)


def alibi_softmax(scores: Tensor, bias: Tensor, max_bias: float) -> Tensor:
    heads = scores.shape[1]
    slopes = torch.exp2(-max_bias * torch.arange(1, heads + 1, dtype=torch.float64) / heads)
    return (scores + slopes.to(scores.dtype)[:, None, None] * bias).softmax(-1)


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    return (q @ k.mT / math.sqrt(q.shape[-1]) + mask).softmax(-1) @ v


def max_pool1d(x: Tensor, kernel: int, stride: int) -> Tensor:
    return x.unfold(2, kernel, stride).amax(-1)


def embedding_bag(weight: Tensor, indices: Tensor, offsets: Tensor) -> Tensor:
    return F.embedding_bag(indices, weight, offsets, mode="mean")


def roi_align(image: Tensor, boxes: Tensor, size: int, aligned: bool) -> Tensor:
    def locate(start: Tensor, end: Tensor, limit: int) -> tuple[Tensor, Tensor, Tensor]:
        extent = end - start if aligned else (end - start).clamp(min=1)
        centres = (torch.arange(size, dtype=boxes.dtype) + 0.5) / size
        at = ((start - 0.5 * aligned)[:, None] + extent[:, None] * centres).clamp(0, limit - 1)
        low = at.long()
        return low, (low + 1).clamp(max=limit - 1), at - low

    top, bottom, fy = (t[:, :, None] for t in locate(boxes[:, 1], boxes[:, 3], image.shape[1]))
    left, right, fx = (t[:, None, :] for t in locate(boxes[:, 0], boxes[:, 2], image.shape[2]))
    first = image[:, top, left] * (1 - fy) + image[:, bottom, left] * fy
    last = image[:, top, right] * (1 - fy) + image[:, bottom, right] * fy
    return (first * (1 - fx) + last * fx).transpose(0, 1).contiguous()


def baddbmm(bias: Tensor, a: Tensor, b: Tensor, beta: float) -> Tensor:
    return torch.baddbmm(bias, a, b, beta=beta)


def gemv_out(out: Tensor, weight: Tensor, x: Tensor) -> None:
    out.copy_(weight @ x)


def rotary_embedding(positions: Tensor, query: Tensor, cache: Tensor) -> None:
    wide = torch.promote_types(query.dtype, torch.float32)
    size = cache.shape[1]
    heads = query.reshape(len(positions), math.prod(query.shape[1:]) // size, size)
    first, second = heads.to(wide).chunk(2, -1)
    cos, sin = cache[positions, None].to(wide).chunk(2, -1)
    rotated = torch.cat([first * cos - second * sin, second * cos + first * sin], -1)
    query.copy_(rotated.reshape(query.shape))


def adam_step(
    param: Tensor,
    grad: Tensor,
    mean: Tensor,
    square: Tensor,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    step: int,
) -> None:
    mean.copy_(beta1 * mean + (1 - beta1) * grad)
    square.copy_(beta2 * square + (1 - beta2) * grad * grad)
    param.sub_(lr / (1 - beta1**step) * mean / ((square / (1 - beta2**step)).sqrt() + eps))


def scaled_softmax(x: Tensor, scale: float) -> Tensor:
    return (x * scale).softmax(-1)


def nll_loss(x: Tensor, target: Tensor) -> Tensor:
    return F.nll_loss(x, target)


def scatter_mul(source: Tensor, index: Tensor, size: int) -> Tensor:
    ones = source.new_ones(size, source.shape[1])
    return ones.scatter_reduce(0, index[:, None].expand_as(source), source, "prod")


def prod(x: Tensor) -> Tensor:
    return x.prod(-1)


def unfold(x: Tensor, kernel: int, pad_h: int, pad_w: int) -> Tensor:
    return F.unfold(x, kernel, padding=(pad_h, pad_w))


def resize_nearest(x: Tensor, size: int) -> Tensor:
    # F.interpolate rounds the ratio to float32, which moves some picks by one.
    return x[:, :, torch.arange(size) * x.shape[2] // size]


def conv1d(x: Tensor, weight: Tensor) -> Tensor:
    return F.conv1d(x, weight)


def lfilter(x: Tensor, feedback: Tensor) -> Tensor:
    history = x.new_zeros(len(x), len(feedback))
    outputs = [x[:, :0]]
    for sample in x.unbind(1):
        outputs.append((sample - (history * feedback).sum(1))[:, None])
        history = torch.cat([outputs[-1], history], 1)[:, :-1]
    return torch.cat(outputs, 1)


def three_interpolate(features: Tensor, weight: Tensor, index: Tensor) -> Tensor:
    picks = index.flatten(1)[:, None].expand(-1, features.shape[1], -1)
    return (features.gather(2, picks).unflatten(2, index.shape[1:]) * weight[:, None]).sum(-1)


def pdist(x: Tensor) -> Tensor:
    # Not F.pdist, which is the subject of the cited thread.
    first, second = torch.triu_indices(len(x), len(x), 1)
    return torch.linalg.vector_norm(x[first] - x[second], dim=1)


def _leaf(*shape: int) -> Tensor:
    return torch.randn(shape, requires_grad=True)


def _causal_mask(n: int) -> Tensor:
    return torch.full((n, n), -math.inf).triu(1)


def _rotary_cache(positions: int, size: int) -> Tensor:
    angles = torch.arange(positions)[:, None] * 10000 ** (-torch.arange(0, size, 2) / size)
    return torch.cat([angles.cos(), angles.sin()], 1)


def _bug(
    reference: Callable[..., Any], thread: str, summary: str, make: Callable[[], tuple[Any, ...]]
) -> Bug:
    def inputs() -> tuple[Any, ...]:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return make()

    return Bug(reference.__name__, f"https://github.com/{thread}", summary, reference, inputs)


BUGS: list[Bug] = [
    _bug(
        rms_norm,
        "vllm-project/vllm/pull/17735",
        "The input is read as if it were contiguous, without a check.",
        lambda: (torch.randn(4, 64), torch.randn(64), 1e-6),
    ),
    _bug(
        layer_norm,
        "NVIDIA/apex/issues/411",
        "Only the first 65,535 rows are normalised.",
        lambda: (torch.randn(4, 64), torch.randn(64), torch.randn(64), 1e-5),
    ),
    _bug(
        group_norm,
        "pytorch/pytorch/issues/54293",
        "The variance comes from running sums of values and squares, which drift and cancel.",
        lambda: (torch.randn(2, 8, 4, 4), 4, 1e-5),
    ),
    _bug(
        batch_norm,
        "pytorch/pytorch/issues/192668",
        "The fake kernel keeps the input's strides, but the real result is contiguous.",
        lambda: (torch.randn(2, 8, 4, 4), torch.randn(8), torch.rand(8) + 0.5, 1e-5),
    ),
    _bug(
        log_softmax,
        "OpenNMT/CTranslate2/issues/351",
        "The unused lanes of a row's last vector take part in the reductions.",
        lambda: (torch.randn(4, 64),),
    ),
    _bug(
        alibi_softmax,
        "ggml-org/llama.cpp/issues/10683",
        "The head number that sets the slope keeps counting across the batch.",
        lambda: (torch.randn(2, 4, 8, 8), torch.randn(8, 8), 8.0),
    ),
    _bug(
        attention,
        "pytorch/pytorch/issues/127055",
        "A query whose first block of keys is wholly masked gets NaN.",
        lambda: (*(torch.randn(2, 8, 16) for _ in "qkv"), _causal_mask(8)),
    ),
    _bug(
        max_pool1d,
        "pytorch/pytorch/issues/7645",
        "A NaN in a window is passed over.",
        lambda: (torch.randn(2, 4, 16), 2, 2),
    ),
    _bug(
        embedding_bag,
        "pytorch/pytorch/issues/4169",
        "The mean of an empty bag divides by zero.",
        lambda: (torch.randn(10, 8), torch.randint(10, (8,)), torch.tensor([0, 3, 5])),
    ),
    _bug(
        roi_align,
        "pytorch/vision/pull/2438",
        "Boxes are widened to one pixel in the aligned mode too.",
        lambda: (torch.randn(4, 16, 16), torch.tensor([[1.0, 1, 9, 9], [4, 2, 14, 12]]), 4, True),
    ),
    _bug(
        baddbmm,
        "pytorch/pytorch/issues/80588",
        "A zero beta multiplies the uninitialised result, so that NaNs left in memory survive.",
        lambda: (torch.randn(2, 4, 8), torch.randn(2, 4, 16), torch.randn(2, 16, 8), 0.5),
    ),
    _bug(
        gemv_out,
        "intel/llm-scaler/pull/537",
        "The schema does not declare that the output argument is written.",
        lambda: (torch.zeros(8), torch.randn(8, 16), torch.randn(16)),
    ),
    _bug(
        rotary_embedding,
        "vllm-project/vllm/pull/14667",
        "With a dimension of their own, heads are counted as tokens and the loop overruns.",
        lambda: (torch.arange(8), torch.randn(8, 64), _rotary_cache(32, 16)),
    ),
    _bug(
        adam_step,
        "hpcaitech/ColossalAI/pull/633",
        "The length of the first dimension stands in for the number of elements.",
        lambda: (*(torch.randn(64) for _ in range(3)), torch.rand(64), 1e-3, 0.9, 0.999, 1e-8, 10),
    ),
    _bug(
        scaled_softmax,
        "NVIDIA/apex/issues/1587",
        "The backward overwrites the gradient that it is given.",
        lambda: (_leaf(2, 4, 16), 0.125),
    ),
    _bug(
        nll_loss,
        "pytorch/pytorch/pull/64203",
        "The loss is summed in float32 even for float64 inputs.",
        lambda: (torch.randn(8, 10).log_softmax(1).requires_grad_(), torch.randint(10, (8,))),
    ),
    _bug(
        scatter_mul,
        "rusty1s/pytorch_scatter/issues/189",
        "The backward divides the product by each factor, which gives NaN at a zero.",
        lambda: (_leaf(8, 4), torch.randint(4, (8,)), 4),
    ),
    _bug(
        prod,
        "pytorch/pytorch/issues/106789",
        "The second derivative is taken for zero where two factors are zero.",
        lambda: (_leaf(4, 8),),
    ),
    _bug(
        unfold,
        "facebookresearch/detectron2/pull/400",
        "The backward is given the vertical padding in place of the horizontal one.",
        lambda: (_leaf(2, 2, 6, 6), 3, 1, 1),
    ),
    _bug(
        resize_nearest,
        "pytorch/pytorch/issues/38985",
        "The backward rounds its windows the wrong way unless the scale is a whole number.",
        lambda: (_leaf(2, 4, 8), 16),
    ),
    _bug(
        conv1d,
        "pytorch/pytorch/pull/34358",
        "Threads that share out the batch race to add to the weight's gradient.",
        lambda: (_leaf(2, 4, 16), _leaf(8, 4, 3)),
    ),
    _bug(
        lfilter,
        "pytorch/audio/pull/3080",
        "The backward raises an error when the incoming gradient is transposed.",
        lambda: (_leaf(2, 32), torch.tensor([-0.6, 0.2], requires_grad=True)),
    ),
    _bug(
        three_interpolate,
        "facebookresearch/votenet/issues/36",
        "The backward runs the forward kernel on the gradient.",
        lambda: (
            _leaf(2, 4, 8),
            torch.randn(2, 16, 3).softmax(-1).requires_grad_(),
            torch.randint(8, (2, 16, 3)),
        ),
    ),
    _bug(
        pdist,
        "pytorch/pytorch/issues/197099",
        "Without any rows, the backward divides by zero for its grain size and kills the process.",
        lambda: (_leaf(8, 4),),
    ),
]
