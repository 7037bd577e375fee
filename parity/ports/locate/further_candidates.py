"""The ways in which a port goes wrong by more than one argument or function of a call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from parity.core.values.tensors import leaves_in, map_leaves
from parity.ports.locate.candidates import ACTIVATIONS, Candidate, then
from parity.ports.locate.changes import TorchCall
from parity.ports.locate.tape import Node, Operation

_STEPS: dict[str, Callable[[Tensor], Tensor]] = {
    **{name: ACTIVATIONS[name] for name in ("relu", "sigmoid", "tanh", "gelu", "silu")},
    **{name: getattr(torch, name) for name in ("abs", "sqrt", "square", "exp", "log")},
    "softmax": partial(torch.softmax, dim=-1),
    "log_softmax": partial(torch.log_softmax, dim=-1),
    "normalize": partial(F.normalize, dim=-1),
}
_CONVOLUTIONS = ("conv1d", "conv2d", "conv3d")
_MOST_CHUNK_SIZES = 4
_Args = Sequence[Any]
_Kwargs = Mapping[str, Any]


def _twice(call: TorchCall, args: _Args, kwargs: _Kwargs) -> Any:
    return call([call(args, kwargs), *args[1:]], kwargs)


def _operand_twice(call: TorchCall, args: _Args, kwargs: _Kwargs) -> Any:
    return call([args[0], call(args, kwargs)], kwargs)


def steps_too_many(node: Node, operation: Operation) -> Iterator[Candidate]:
    if node.moves or not node.eps:
        return
    name = operation.site.name
    yield f"C++ applies `{name}` twice.", _twice
    if name in ("add", "mul") and not operation.writes:
        yield f"C++ applies the first operand of `{name}` twice.", _operand_twice
    for step, function in _STEPS.items():
        yield f"C++ adds {step} after {name}, which Python does not.", then(function)


def _mean_over_one_less(call: TorchCall, args: _Args, kwargs: _Kwargs) -> Any:
    mean = call(args, kwargs)
    count = args[0].numel() // mean.numel()
    return mean * count / (count - 1)


def _norm_over_one_less(is_centred: bool, _: TorchCall, args: _Args, kwargs: _Kwargs) -> Any:
    names = ("input", "normalized_shape", "weight", *(["bias"] if is_centred else []), "eps")
    given = {**dict(zip(names, args, strict=False)), **kwargs}
    x, dims = given["input"], tuple(range(-len(given["normalized_shape"]), 0))
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    if is_centred:
        wide = wide - wide.mean(dims, keepdim=True)
    squares = wide.square().sum(dims, keepdim=True)
    eps = torch.finfo(x.dtype).eps if given.get("eps") is None else given["eps"]
    normed = wide * (squares / (x.numel() // squares.numel() - 1) + eps).rsqrt()
    if given.get("weight") is not None:
        normed = normed * given["weight"]
    return (normed if given.get("bias") is None else normed + given["bias"]).to(x.dtype)


def one_less(_: Node, operation: Operation) -> Iterator[Candidate]:
    name = operation.site.name
    text = f"C++ divides by n - 1 in {name}, where Python divides by n."
    if name == "mean":
        yield text, _mean_over_one_less
    elif name in ("layer_norm", "rms_norm"):
        yield text, partial(_norm_over_one_less, name == "layer_norm")


def _moved_padding(
    dims: Sequence[int], by: int, call: TorchCall, args: _Args, kwargs: _Kwargs
) -> Any:
    key = 1 if len(args) > 1 else "pad"
    sizes = list(args[1] if key == 1 else kwargs["pad"])
    for dim in dims:
        sizes[2 * dim] += by
        sizes[2 * dim + 1] -= by
    if key == 1:
        return call([args[0], sizes, *args[2:]], kwargs)
    return call(args, {**kwargs, "pad": sizes})


def _moved_convolution(
    dims: Sequence[int], by: int, call: TorchCall, args: _Args, kwargs: _Kwargs
) -> Any:
    names = "input", "weight", "bias", "stride", "padding", "dilation", "groups"
    given = {**dict(zip(names, args, strict=False)), **kwargs}
    padding, rank = given.get("padding", 0), given["weight"].dim() - 2
    sizes = [size for size in torch.tensor(padding).expand(rank).tolist()[::-1] for _ in "lr"]
    padded = _moved_padding(dims, by, lambda a, k: F.pad(*a), [given["input"], sizes], {})
    return call([], given | {"input": padded, "padding": 0})


def other_paddings(node: Node, operation: Operation) -> Iterator[Candidate]:
    name = operation.site.name
    if name == "pad":
        sizes = operation.args[1] if len(operation.args) > 1 else operation.kwargs["pad"]
        rewrite, rank = _moved_padding, len(sizes) // 2
    elif name in _CONVOLUTIONS:
        rewrite, rank = _moved_convolution, _CONVOLUTIONS.index(name) + 1
    else:
        return
    for dims in dict.fromkeys([tuple(range(rank)), *((dim,) for dim in range(rank))]):
        where = f" of dimension {node.recorded.dim() - 1 - dims[0]}" if len(dims) < rank else ""
        for by, start, end in ((1, "more", "less"), (-1, "less", "more")):
            text = f"In {name}, C++ pads one {start} at the start{where}, and one {end} at the end."
            yield text, partial(rewrite, dims, by)


def _zeroed(place: int, call: TorchCall, args: _Args, kwargs: _Kwargs) -> Any:
    state = list(leaves_in((args, kwargs), Tensor))[place]
    return call(*map_leaves((args, kwargs), lambda v: torch.zeros_like(v) if v is state else v))


def _is_state(given: Node, reader: Node) -> bool:
    """Whether an earlier call of a trace has computed it."""
    if given.step < reader.step:
        return bool(given.operation and not given.is_weight)
    return given.moves and len(given.inputs) == 1 and _is_state(given.inputs[0], reader)


def _in_chunks(size: int, dim: int, call: TorchCall, args: _Args, kwargs: _Kwargs) -> Any:
    return torch.cat([call([part, *args[1:]], kwargs) for part in args[0].split(size, dim)], dim)


def _without_the_past(size: int, call: TorchCall, args: _Args, kwargs: _Kwargs) -> Any:
    """A causal filter, whose input starts with as many earlier samples as its window needs."""
    past = args[0].shape[-1] - call(args, kwargs).shape[-1]
    first, rest = args[0].tensor_split([past + size], -1)
    parts = [first, *(F.pad(part, (past, 0)) for part in rest.split(size, -1) if part.numel())]
    return torch.cat([call([part, *args[1:]], kwargs) for part in parts], -1)


def _chunk_sizes(wrong: Tensor, dim: int) -> list[int]:
    """A chunk ends where the values first go wrong, or within a window after that."""
    places = wrong.movedim(dim, 0).reshape(wrong.shape[dim], -1).any(1).nonzero().flatten().tolist()
    starts = [n for before, n in pairwise(places) if n > before + 1]
    gaps = [later - start for start, later in pairwise(starts)]
    return [size for size in dict.fromkeys([*places[:1], *gaps]) if size][:_MOST_CHUNK_SIZES]


def lost_state(node: Node, operation: Operation, wrong: Tensor) -> Iterator[Candidate]:
    """`wrong` marks the elements that differ, at the end of the faulty stretch."""
    name = operation.site.name
    for place, given in enumerate(leaves_in((operation.args, operation.kwargs), Node)):
        if given.eps and _is_state(given, node):
            text = f"C++ does not carry the state that {name} reads from one call to the next."
            yield text, partial(_zeroed, place)
    if name not in ("cumsum", "cumprod", "conv1d") or wrong.numel() != node.recorded.numel():
        return
    dim = -1 if name == "conv1d" else operation.kwargs.get("dim", operation.args[-1])
    for size in _chunk_sizes(wrong.reshape(node.recorded.shape), dim):
        text = f"C++ starts {name} anew every {size} elements: it carries no state between chunks."
        yield text, partial(_in_chunks, size, dim)
        if name == "conv1d":
            yield text, partial(_without_the_past, size)
