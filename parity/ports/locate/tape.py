"""Records a run of Python as a graph of torch functions, any part of which can run again."""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from parity.core.model.errors import ParityError
from parity.core.model.precision import Precision, coarser
from parity.core.values.seeding import generator_states, rewound
from parity.core.values.tensors import is_inexact, leaves_in, map_leaves, tensors_in
from parity.engine.sides.giving import modules_in
from parity.engine.sides.pairing import named_tensors
from parity.ports.locate.sites import LayerCall, Layers, Site, site_of

# They only copy, pick or convert values.
_MOVES = re.compile(
    r"""clone|contiguous|reshape.*|(un)?flatten|to|float|double|half|bfloat16|type(_as)?|cpu|copy
    |cat|concat.*|[hv]?stack|[gs]etitem|repeat.*|tile|flip|roll|index_select|gather|pad|neg""",
    re.VERBOSE,
)
# After these, values come back as constants, which hides how rounding moves them.
_ESCAPES = {"item", "tolist", "numpy", "array", "float", "backward", "grad"}
_DIFFERENTIATES = {"backward", "grad"}
_MAY_DRAW = re.compile(r".*(rand|dropout|normal|uniform|bernoulli|multinomial|attention|gumbel).*")
_LARGEST_COPIED = 1 << 16  # elements of a tensor that the run did not make
_MOST_NODES = 40_000
# Each write in place costs a copy of its tensor. Beyond these bytes, and these times those of all
# the run's tensors, that grows faster than the run does.
_FREE_COPIES, _MOST_COPIES = 1 << 25, 16
_SMALLER = "Try a smaller input."
_Geometry = tuple[Sequence[int], Sequence[int], int]


class TooLong(ParityError):
    """A run is beyond the limits of a tape."""


@dataclass(eq=False)
class Operation:
    func: Callable[..., Any]
    args: Sequence[Any]  # with a Node in the place of each tensor
    kwargs: Mapping[str, Any]
    site: Site
    layer: LayerCall | None
    writes: bool = False  # to its first argument, which is then its result
    generators: list[Tensor] = field(default_factory=list)  # before it, if it may draw
    drew: bool = False

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Calls the function again, and leaves the arguments as they are."""
        if self.writes:
            args = [map_leaves(args[0], _cloned), *args[1:]]
        elif self.site.name in ("batch_norm", "instance_norm"):  # which update their statistics
            args = [args[0], *map(_cloned, args[1:])]
        device = next((tensor.device.type for tensor in tensors_in(args)), "cpu")
        with rewound(device, self.generators[:1] if device == "cpu" else self.generators[:2]):
            result = self.func(*args, **kwargs)
        return args[0] if self.writes else result


@dataclass(eq=False)
class Node:
    """A tensor at one moment. Without an operation, it was there before: a leaf."""

    number: int
    step: int
    recorded: Tensor
    operation: Operation | None = None
    place: int = 0  # among the tensors that the operation returns
    inputs: Sequence[Node] = ()
    moves: bool = False
    name: str = ""  # of a parameter or buffer
    is_weight: bool = False  # a parameter, or a rearranged one
    gradient: Tensor | None = None
    eps: float = 0  # of the coarsest dtype that it was computed through
    precision: Precision | None = None  # that the port declares, if that is coarser
    is_in_cpp: bool = False  # as its line's other values are, so a near one stands for it
    escapes: int = 0  # the values that had left the tape before it, and may be among its constants


def _cloned(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value


def _keep_gradient(node: Node, gradient: Tensor | None) -> None:
    if gradient is not None and _is_dense(gradient):
        node.gradient = gradient.detach().clone()


def _is_dense(tensor: Tensor) -> bool:
    is_plain = type(tensor) in (Tensor, nn.Parameter) and not (tensor.is_nested or tensor.is_meta)
    return is_plain and tensor.layout == torch.strided and not tensor._is_zerotensor()


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata if _is_dense(tensor) else id(tensor)


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def _geometry(tensor: Tensor) -> _Geometry:
    return tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())


def _overwritten(size: int, geometries: Sequence[_Geometry], *values: Tensor) -> Tensor:
    """Returns the first value, after the others were written to views of the same memory."""
    memory = values[0].new_zeros(size)
    for geometry, value in zip(geometries, values, strict=True):
        places = torch.arange(size, device=memory.device).as_strided(*geometry)
        memory[places] = value
    return memory.as_strided(*geometries[0])


def _writes(func: Any, kwargs: Mapping[str, Any]) -> bool:
    name = getattr(func, "__name__", "")
    is_operator = bool(re.fullmatch(r"__(setitem|i(add|sub|mul|div|truediv|pow|and|or))__", name))
    is_method = name.endswith("_") and not name.endswith(("__", "grad_"))
    return is_operator or is_method or kwargs.get("inplace") is True


class _TapedLayers(Layers):
    def __init__(self, subject: Any, tape: Tape) -> None:
        super().__init__(subject)
        self._tape = tape

    def outputs_in(self, result: Any) -> list[Any]:
        return list(filter(None, map(self._tape.known, tensors_in(result))))


class Tape(TorchFunctionMode):
    def __init__(
        self, device: str, keeps_gradients: bool, is_limited: bool, declared: Precision | None
    ) -> None:
        super().__init__()
        self.declared = declared
        self._keeps_gradients, self._hooks = keeps_gradients, ExitStack()
        self.first_backward = math.inf  # the number of the first node after a backward pass
        # By step, the same number for the original's first own call of autograd, of either kind.
        self.differentiated: dict[int, int] = {}
        self.nodes: list[Node] = []
        self.layers: dict[int, list[LayerCall]] = {}  # by step
        self.escaped: list[Node] = []  # as plain numbers or arrays
        self.is_whole = True  # each value is on it with all that it was computed from
        self._is_limited = is_limited
        self.limit_met: TooLong | None = None  # which the original may have caught
        self._bytes = self._copied_bytes = 0
        self._device, self._step = device, 0
        self._layers = Layers(None)
        self._names: dict[int, str] = {}
        # By id: the tensor, so that the id is not used again; its node; its version.
        self._known: dict[int, tuple[Tensor, Node, int]] = {}
        self._sharing: dict[int, list[Node]] = defaultdict(list)  # by storage
        self._writes: dict[int, list[tuple[Node, _Geometry]]] = defaultdict(list)

    @contextmanager
    def watching(self, step: int, subject: Any) -> Iterator[None]:
        if step in self.layers:  # again, for the backward pass
            yield
            return
        self._step, self._layers = step, _TapedLayers(subject, self)
        self.layers[step] = self._layers.calls
        for prefix, module in modules_in(subject).items():
            for name, tensor in named_tensors(module).items():
                self._names.setdefault(id(tensor), f"{prefix}.{name}".lstrip("."))
        with self._layers.watching(), self:
            yield

    def close(self) -> None:
        self._hooks.close()
        for table in (self._known, self._sharing, self._writes):
            table.clear()

    def known(self, tensor: Tensor) -> Node | None:
        return self._known[id(tensor)][1] if id(tensor) in self._known else None

    def _add(self, tensor: Tensor, operation: Operation | None = None, place: int = 0) -> Node:
        node = Node(len(self.nodes), self._step, tensor.detach(), operation, place)
        if _storage(tensor) not in self._sharing and _storage(tensor) not in self._writes:
            self._bytes += tensor.nbytes
        self._sharing[_storage(tensor)].append(node)
        self._known[id(tensor)] = tensor, node, _version(tensor)
        self.nodes.append(node)
        if self._keeps_gradients and tensor.requires_grad:
            self._hooks.enter_context(tensor.register_hook(partial(_keep_gradient, node)))
        if operation:
            node.inputs = list(dict.fromkeys(leaves_in((operation.args, operation.kwargs), Node)))
            node.eps = max((given.eps for given in node.inputs if not given.is_weight), default=0)
        if is_inexact(tensor.dtype):
            precision = coarser(tensor.dtype.to_real(), self.declared)
            node.eps, node.escapes = max(node.eps, precision.eps), len(self.escaped)
            node.precision = precision if precision is self.declared else None
        else:
            node.eps = 0
        return node

    def _node(self, tensor: Tensor, reader: Site) -> Node:
        _, node, version = self._known.get(id(tensor), (None, None, 0))
        writes = self._writes.get(_storage(tensor), ())
        since = bisect_right(writes, node.number, key=lambda write: write[0].number) if node else 0
        if node and (later := writes[since:]):
            if all(written.recorded.dtype == tensor.dtype for written, _ in later):
                size = tensor.untyped_storage().nbytes() // tensor.element_size()
                geometries = [_geometry(tensor), *(geometry for _, geometry in later)]
                args = size, geometries, node, *(written for written, _ in later)
                site = Site("setitem", reader.places)
                node = self._add(
                    tensor, Operation(_overwritten, args, {}, site, self._layers.current)
                )
                node.moves = True
                return node
        elif node and version == _version(tensor):
            return node
        leaf = self._add(tensor)
        leaf.name = self._names.get(id(tensor), "")
        leaf.is_weight = isinstance(tensor, nn.Parameter)
        if _is_dense(tensor) and tensor.numel() <= _LARGEST_COPIED:  # a kernel may update it
            leaf.recorded = leaf.recorded.clone()
        return leaf

    def _keep_to_limits(self) -> None:
        if len(self.nodes) > _MOST_NODES:
            self.limit_met = TooLong(f"Python makes over {_MOST_NODES:,} tensors. {_SMALLER}")
        elif self._copied_bytes > _FREE_COPIES + _MOST_COPIES * self._bytes:
            self.limit_met = TooLong(f"Python writes to one tensor too often. {_SMALLER}")
        if self.limit_met:
            raise self.limit_met

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if self._is_limited:
            self._keep_to_limits()
        kwargs, site = kwargs or {}, site_of(func)
        given = list(tensors_in((args, kwargs)))
        if not all(map(_is_dense, given)) or kwargs.get("out") is not None:
            self.is_whole = False
            return func(*args, **kwargs)
        nodes = map_leaves(
            (tuple(args), dict(kwargs)),
            lambda value: self._node(value, site) if isinstance(value, Tensor) else value,
        )
        operation = Operation(
            func, nodes[0], nodes[1], site, self._layers.current, _writes(func, kwargs)
        )
        written = list(tensors_in(args[:1])) if operation.writes else []
        for tensor in written:
            for node in self._sharing.pop(_storage(tensor), ()):
                node.recorded = node.recorded.clone()
                self._copied_bytes += node.recorded.nbytes
        if _MAY_DRAW.fullmatch(site.name):
            operation.generators = generator_states(self._device)
        result = func(*args, **kwargs)
        if before := operation.generators:
            operation.drew = not all(map(torch.equal, before, generator_states(self._device)))
        results = written or list(tensors_in(result))
        if site.name == "backward" or func is torch.autograd.grad:
            self.differentiated.setdefault(self._step, len(self.nodes))
        if site.name in _ESCAPES and not results:
            escaped = [node for node in leaves_in(nodes, Node) if node.eps and node.operation]
            self.escaped += escaped
            if site.name == "backward":
                self.first_backward = min(self.first_backward, len(self.nodes))
            self.is_whole &= not (escaped and site.name in _DIFFERENTIATES)
        if site.name == "grad":
            return result
        storages = set(map(_storage, given))
        for place, tensor in enumerate(results):
            if _is_dense(tensor):
                node = self._add(tensor, operation, place)
                is_view = not written and _storage(tensor) in storages
                node.moves = is_view or bool(_MOVES.fullmatch(site.name))
                node.is_weight = node.moves and all(each.is_weight for each in node.inputs)
                if written:
                    self._writes[_storage(tensor)].append((node, _geometry(tensor)))
        return result


def computed_from(start: Node, nodes: Iterable[Node]) -> set[Node]:
    """Returns a node with those of the others that depend on it."""
    later = {start}
    for node in nodes:
        if not later.isdisjoint(node.inputs):
            later.add(node)
    return later


# Stands in for an operation's own call, and is given its arguments as tensors.
Caller = Callable[[Operation, Sequence[Any], Mapping[str, Any]], Any]


def compute(node: Node, value_of: Callable[[Node], Tensor], caller: Caller) -> Tensor:
    """Runs a node's operation on other values.

    Those may decide its shape, and it raises if it refuses them.
    """
    assert node.operation
    args, kwargs = map_leaves(
        (node.operation.args, node.operation.kwargs),
        lambda value: value_of(value) if isinstance(value, Node) else value,
    )
    with torch.no_grad():
        return list(tensors_in(caller(node.operation, args, kwargs)))[node.place]
