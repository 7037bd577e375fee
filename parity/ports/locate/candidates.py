"""The ways in which ports get one call of a torch function wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from parity.core.values.snapshot import dtype_name
from parity.ports.locate.changes import Rewrite, TorchCall
from parity.ports.locate.tape import Node, Operation

Key = int | str  # of an argument
Candidate = tuple[str, Rewrite]

ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu with the tanh approximation": partial(F.gelu, approximate="tanh"),
    "x * sigmoid(1.702 * x)": lambda x: x * torch.sigmoid(1.702 * x),
    **{name: getattr(F, name) for name in ("silu", "leaky_relu", "elu", "relu6", "mish")},
    **{name: getattr(F, name) for name in ("hardswish", "hardsigmoid", "softplus")},
    **{name: getattr(torch, name) for name in ("sigmoid", "tanh")},
}
# Functions that take the same arguments.
_RELATIVES = [
    ("sum", "mean", "amax"),
    ("amax", "amin"),
    ("max", "min"),
    ("maximum", "minimum"),
    ("argmax", "argmin"),
    ("var", "std"),
    ("sin", "cos"),
    ("sqrt", "rsqrt", "reciprocal"),
    ("abs", "square"),
    ("add", "sub"),
    ("mul", "div"),
    ("softmax", "log_softmax"),
    ("log", "log2", "log10", "log1p"),
    ("exp", "exp2", "expm1"),
    ("floor", "ceil", "round", "trunc"),
    ("tril", "triu"),
    ("lt", "le", "gt", "ge"),
    ("remainder", "fmod"),
]
_WORDS = [
    ("none", "tanh"),
    ("mean", "sum"),
    ("nearest", "nearest-exact", "bilinear", "bicubic", "linear"),
    ("constant", "reflect", "replicate", "circular"),
    ("floor", "trunc"),
]
_SDPA = "scaled_dot_product_attention"
# What a call may leave out, and C++ may set.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "var": {"correction": 1},
    "std": {"correction": 1},
    _SDPA: {"is_causal": False},
    **{f"{name}_window": {"periodic": True} for name in ("hann", "hamming", "blackman")},
}
_NAMES = {
    "linear": ("input", "weight", "bias"),
    "batch_norm": ("input", "running_mean", "running_var"),
    **{
        f"conv{n}d": ("input", "weight", "bias", "stride", "padding", "dilation") for n in (1, 2, 3)
    },
    _SDPA: ("query", "key", "value", "attn_mask", "dropout_p", "is_causal"),
}
_VERBS = {"add": "adds", "sub": "subtracts", "mul": "multiplies by", "div": "divides by"}
_LOGIC = ("and", "or", "logical_and", "logical_or")
_WITH_ONE_DIM = {"softmax", "log_softmax", "sum", "mean", "var", "std", "amax", "cumsum", "flip"}
MODE_REMEDY = "is a call of eval(), train() or register_module missing?"


@dataclass(frozen=True)
class Family:
    """Stands for the candidates that differ in one number, which has to be fitted."""

    start: float
    make: Callable[[float], Candidate]


def _with(key: Key, change: Callable[[Any], Any], default: Any = None) -> Rewrite:
    def rewrite(call: TorchCall, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if isinstance(key, int):
            return call([*args[:key], change(args[key]), *args[key + 1 :]], kwargs)
        return call(args, {**kwargs, key: change(kwargs.get(key, default))})

    return rewrite


def _set(key: Key, value: Any) -> Rewrite:
    return _with(key, lambda _: value)


def then(change: Callable[[Tensor], Tensor]) -> Rewrite:
    return lambda call, args, kwargs: change(call(args, kwargs))


def _arguments(operation: Operation) -> dict[Key, Any]:
    given: dict[Key, Any] = {**dict(enumerate(operation.args)), **operation.kwargs}  # type: ignore[dict-item]
    name, defaults = operation.site.name, dict(_DEFAULTS.get(operation.site.name, {}))
    if name == _SDPA and given.get("scale") is None:
        given["scale"] = given[0 if 0 in given else "query"].recorded.shape[-1] ** -0.5
    return {**({} if "unbiased" in given else defaults), **given}  # type: ignore[dict-item]


def _label(operation: Operation, key: Key) -> str:
    names = _NAMES.get(operation.site.name, ("input",))
    if isinstance(key, int) and key >= len(names):
        return f"argument {key + 1} of {operation.site.name}"
    return f"the {key if isinstance(key, str) else names[key]} of {operation.site.name}"


def _tensor_label(operation: Operation, key: Key, node: Node) -> str:
    return f"`{node.name.rpartition('.')[2]}`" if node.name else _label(operation, key)


def _passing(operation: Operation, key: Key, old: Any, new: Any) -> Candidate:
    name = operation.site.name
    was, now = (f"{value:.6g}" if type(value) is float else value for value in (old, new))
    if name in _VERBS and key == 1:
        text = f"C++ {_VERBS[name]} {now} where Python {_VERBS[name]} {was}."
    elif key == "training":
        modes = ("train", "eval") if new else ("eval", "train")
        text = "C++ runs it in {} mode, and Python in {} mode: ".format(*modes) + MODE_REMEDY
    else:
        text = f"C++ has {now} for {_label(operation, key)}, where Python has {was}."
    # One site may pass another value in another call.
    return text, _with(key, lambda given: new if given is None or given == old else given)


def _other_options(operation: Operation, key: Key, value: Any) -> Iterator[Any]:
    rank = next((n.recorded.dim() for n in operation.args if isinstance(n, Node)), 0)
    if isinstance(value, bool):
        if key != "inplace":
            yield not value
    elif isinstance(value, str):
        yield from (word for words in _WORDS if value in words for word in words if word != value)
    elif isinstance(value, int) and (key == "dim" or operation.site.name in _WITH_ONE_DIM):
        if key == "correction":
            yield 1 - value
        else:
            yield from (dim for dim in range(rank) if dim != value % rank)
    elif isinstance(value, int):
        yield from dict.fromkeys(other for other in (value - 1, value + 1, 0) if other != value)
    elif isinstance(value, tuple | list) and all(type(item) is int for item in value):
        backwards = tuple(reversed(value))
        if backwards != tuple(value):
            yield backwards


def _regrouped(dim: int, size: int, tensor: Tensor) -> Tensor:
    return torch.unflatten(tensor, dim, (size, -1)).transpose(dim, dim + 1).flatten(dim, dim + 1)


def _tiled_heads(call: TorchCall, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    query, *shared = args[:3]
    tiled = (torch.cat([each] * (query.shape[-3] // each.shape[-3]), -3) for each in shared)
    return call([query, *tiled, *args[3:]], kwargs)


def _gated(operation: Operation) -> int | None:
    """Finds the place of x in a product such as x * sigmoid(1.702 * x)."""
    factors = [value for value in operation.args if isinstance(value, Node)]
    if len(factors) != 2:
        return None
    for key, factor in enumerate(factors):
        earlier = factors[1 - key]
        for _ in range(3):
            earlier = earlier.inputs[0] if len(earlier.inputs) == 1 else earlier
            if earlier is factor:
                return key
    return None


def _applied(function: Callable[..., Any], key: int, _: TorchCall, args: Any, kwargs: Any) -> Any:
    return function(args[key])


def _of_all(function: Callable[..., Any], call: TorchCall, args: Any, kwargs: Any) -> Any:
    return function(args[0]).expand_as(call(args, kwargs))


def _softmax_of_queries(_: TorchCall, args: Any, kwargs: Any) -> Any:
    query, key, value = args
    scores = query @ key.mT * (kwargs.get("scale") or query.shape[-1] ** -0.5)
    return scores.softmax(-2) @ value


def _other_functions(node: Node, operation: Operation) -> Iterator[Candidate]:
    name = operation.site.name
    is_approximate = operation.kwargs.get("approximate") == "tanh"
    own = "gelu with the tanh approximation" if is_approximate else name

    def calling(other: str, function: Callable[..., Any]) -> Candidate:
        def rewrite(_: TorchCall, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
            return function(*args, **{k: v for k, v in kwargs.items() if k != "_stacklevel"})

        return f"C++ computes {other} where Python computes {own}.", rewrite

    def on_the_input(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda tensor, *_, **__: function(tensor)

    if name in ACTIVATIONS:
        for other, function in ACTIVATIONS.items():
            if other != own:
                words = "the exact gelu" if is_approximate and other == "gelu" else other
                yield calling(words, on_the_input(function))
    for other in (other for names in _RELATIVES if name in names for other in names):
        if other != name:
            yield calling(other, getattr(torch, other))
    if name == "mul" and (key := _gated(operation)) is not None:
        for other, function in ACTIVATIONS.items():
            text = f"C++ computes {other} in the place of this activation."
            yield text, partial(_applied, function, key)
    if name in ("sum", "mean", "amax", "amin") and len(operation.args) + len(operation.kwargs) > 1:
        yield f"C++ takes the {name} of all elements.", partial(_of_all, getattr(torch, name))
    if name == _SDPA:
        yield "C++ takes attention's softmax over the queries, not the keys.", _softmax_of_queries
    if name == "layer_norm":
        yield calling("rms_norm", _rms_norm_with_bias)
    elif name == "rms_norm":
        yield calling(
            "layer_norm", lambda x, shape, weight, eps: F.layer_norm(x, shape, weight, eps=eps)
        )
    elif name == "repeat_interleave":
        yield calling("repeat", lambda x, repeats, dim=0: torch.cat([x] * repeats, dim))
    elif name == "repeat":
        yield calling("repeat_interleave", _interleaved)
    elif name == _SDPA and operation.kwargs.get("enable_gqa"):
        yield (
            "C++ shares the heads of keys and values as repeat does, not repeat_interleave.",
            _tiled_heads,
        )
    elif name in ("transpose", "permute", "t", "T"):
        yield (
            f"C++ reshapes where Python has {name}.",
            lambda call, args, kwargs: args[0].reshape(call(args, kwargs).shape),
        )
    elif name in ("cat", "concat", "stack"):
        yield (
            f"C++ has the parts of {name} in the other order.",
            _with(0, lambda parts: parts[::-1]),
        )
    elif name in ("chunk", "split", "unbind"):
        yield f"C++ takes the parts of {name} in the other order.", then(lambda parts: parts[::-1])
    elif name in ("reshape", "flatten", "view"):
        # expand and reshape are how transformers writes repeat_interleave.
        for dim in _expanded_dims(node.inputs[0]):
            swap = _with(0, lambda tensor, dim=dim: tensor.transpose(dim - 1, dim).contiguous())  # type: ignore[misc]
            yield "C++ repeats as repeat does, and Python as repeat_interleave does.", swap


def _expanded_dims(node: Node) -> list[int]:
    if not node.operation or node.operation.site.name != "expand":
        return []
    return [dim for dim, step in enumerate(node.recorded.stride()) if dim and not step]


def _rms_norm_with_bias(x: Tensor, shape: Any, weight: Any, bias: Any, eps: float) -> Tensor:
    normed = F.rms_norm(x, shape, weight, eps)
    return normed if bias is None else normed + bias


def _interleaved(tensor: Tensor, *counts: Any) -> Tensor:
    for dim, count in enumerate(counts[0] if isinstance(counts[0], Sequence) else counts):
        tensor = tensor.repeat_interleave(count, dim)
    return tensor


def _keeping(key: int) -> Rewrite:
    def rewrite(call: TorchCall, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        kept = args[key].clone()  # before the call, which may write to it
        result = call(args, kwargs)
        return result.copy_(kept) if result is args[0] else kept.expand(result.shape)

    return rewrite


def _without(operation: Operation, kept: int) -> str:
    name, other = operation.site.name, operation.args[1 - kept]
    if isinstance(other, int | float) and name in _VERBS:
        return f"C++ leaves out the step in which Python {_VERBS[name]} {other:.6g}."
    if isinstance(other, Node) and other.name:
        return f"C++ leaves out {_tensor_label(operation, 1, other)}."
    return f"C++ leaves out the {('second', 'first')[kept]} operand of `{name}`."


def _dropped(node: Node, operation: Operation) -> Iterator[Candidate]:
    name = operation.site.name
    is_binary = name in (*_VERBS, *_LOGIC) and len(operation.args) > 1
    for key, value in _arguments(operation).items():
        if not isinstance(value, Node):
            continue
        if is_binary and isinstance(key, int):
            if key == 0 or name not in ("sub", "div"):
                yield _without(operation, key), _keeping(key)
        elif key == 0 and value.recorded.shape == node.recorded.shape:
            if name in ("to", "float", "type"):
                text = f"C++ stays in {dtype_name(value.recorded.dtype)}, where Python converts."
                yield text, _keeping(0)
            elif not node.moves or name in ("neg", "flip", "roll"):
                yield f"C++ leaves out {name}.", _keeping(0)
        elif key != 0:
            yield f"C++ leaves out {_label(operation, key)}.", _set(key, None)


def _rearranged(label: str, tensor: Tensor) -> Iterator[tuple[str, Callable[[Tensor], Tensor]]]:
    shape = tensor.shape
    if len(shape) >= 2 and shape[-1] == shape[-2] > 1:
        yield f"C++ uses {label} transposed.", lambda t: t.mT if t.shape[-1] == t.shape[-2] else t
    elif len(shape) == 2 and 1 not in shape:
        text = f"C++ reads {label} as if it were stored transposed."
        yield text, lambda t: t.reshape(t.shape[::-1]).t()
    for dim, size in enumerate(shape):
        if size == 3:
            text = (
                f"C++ has the channels swapped in {label} (RGB, BGR): dimension {dim} is reversed."
            )
            yield text, partial(torch.flip, dims=[dim])
    if tensor.is_floating_point():
        yield f"C++ has the other sign for {label}.", torch.neg
    if tensor.dtype != torch.bool:
        yield f"C++ has {label} plus 1.", partial(torch.add, other=1)
        yield f"C++ has {label} minus 1.", partial(torch.add, other=-1)


def _other_tensors(node: Node, operation: Operation) -> Iterator[Candidate]:
    name = operation.site.name
    for key, value in _arguments(operation).items():
        if isinstance(value, Node) and not (node.moves and value.operation):
            for text, change in _rearranged(_tensor_label(operation, key, value), value.recorded):
                yield text, _with(key, change)
    if not node.inputs and not node.eps:  # positions, as from arange
        for text, change in _rearranged(f"the result of {name}", node.recorded):
            yield text, then(change)


def other_settings(node: Node, operation: Operation) -> Iterator[Candidate]:
    if node.moves and operation.site.name not in ("roll", "flip", "pad", "dropout"):
        return  # its arguments only describe a layout
    for key, value in _arguments(operation).items():
        if key != "_stacklevel":
            for other in _other_options(operation, key, value):
                yield _passing(operation, key, value, other)


KINDS = (_dropped, _other_functions, other_settings, _other_tensors)  # the simpler ones first


def _other_bases(operation: Operation, key: Key, table: Node) -> Family:
    """Varies the base of a table of frequencies, such as RoPE's, which holds its powers."""
    values, label = table.recorded.double(), _tensor_label(operation, key, table)
    base = float(values[-1] ** (-len(values) / (len(values) - 1)))
    shown = float(f"{base:.2g}")  # the table may have been rounded

    def make(other: float) -> Candidate:
        text = f"C++ computes {label} with a base of {other:.6g}, and Python with {shown:g}."
        powers = torch.arange(len(values), dtype=torch.float64) / -len(values)
        return text, _with(key, lambda t: (other**powers).to(t))

    return Family(base, make)


def _is_geometric(node: Node) -> bool:
    values = node.recorded
    if node.operation or node.is_weight or values.dim() != 1 or len(values) < 3 or not node.eps:
        return False
    ratios = values[1:].double() / values[:-1].double()
    return bool(values[0] == 1 and 0 < ratios[0] < 1 and ratios.std() < 0.02 * ratios[0])


def constants(node: Node) -> Iterator[Family]:
    operation = node.operation
    assert operation
    for key, value in _arguments(operation).items():
        is_number = type(value) is float or (
            type(value) is int and operation.site.name in (*_VERBS, "pow", "rpow")
        )
        if is_number and value and abs(value) < float("inf"):
            yield Family(float(value), partial(_passing, operation, key, value))
        elif isinstance(value, Node) and _is_geometric(value):
            yield _other_bases(operation, key, value)


def factors(node: Node) -> Iterator[Family]:
    """Yields factors that C++ may apply besides. They fit many faults loosely, so come last."""
    operation = node.operation
    assert operation
    name = operation.site.name

    def scaled(label: str, key: Key | None, factor: float) -> Candidate:
        text = f"C++ multiplies {label} by a constant factor, {factor:.6g}."
        change = partial(torch.mul, other=factor)
        return text, then(change) if key is None else _with(key, change)

    if node.eps and not node.moves:
        yield Family(1, partial(scaled, f"the result of {name}", None))
        for key, value in _arguments(operation).items():
            if isinstance(value, Node) and value.eps and (name not in _VERBS or name == "add"):
                yield Family(1, partial(scaled, _tensor_label(operation, key, value), key))


def paired_candidates(node: Node) -> Iterator[Candidate]:
    """Yields the candidates that have to be made at two sites, as for queries and keys."""
    if not node.operation:
        return
    if node.moves:
        yield from _other_functions(node, node.operation)
    size = node.recorded.shape[-1] if node.recorded.dim() > 2 else 0
    if node.operation.site.name in ("transpose", "permute") and size > 2:
        last = node.recorded.dim() - 1
        neighbours, halves = "neighbouring elements", "each element with one in the other half"
        for groups, its, ours in ((size // 2, neighbours, halves), (2, halves, neighbours)):
            text = f"In RoPE, C++ pairs {its}, and Python {ours}."
            yield text, then(partial(_regrouped, last, groups))
