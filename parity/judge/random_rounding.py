"""Runs Python as another right program might: with other rounding errors in every operator.

This is Monte Carlo arithmetic. The errors go into the real tensors, in their own dtypes, so views,
in-place operators, gradients, `item()` and `numpy()` all carry them on.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from parity.core.model.observation import CONSTRUCTION
from parity.core.values import placement
from parity.core.values.seeding import generator_states, rewound
from parity.core.values.tensors import map_leaves, tensors_in
from parity.judge.operators import Operator, Watcher, operator

_WIDER = {torch.float16: torch.float32, torch.bfloat16: torch.float32}
_WIDEST = {**_WIDER, torch.float32: torch.float64}
_ROUNDED = {*_WIDEST, torch.float64, torch.complex64, torch.complex128}
# The width of one operator's error, in units of eps. With 32 bits or more, faults are so much
# larger than rounding that there is room for a port that takes many operations for one.
_WIDTH_IN_16_BITS, _WIDTH = 1.0, 4.0
# A plain loop over n terms is off by about this many eps, times the root of n.
_WIDTH_OF_A_SUM = 0.75
_NOISE, _LARGEST_INSPECTED = 1 << 20, 1 << 16  # elements
# A copy of a tensor this large costs more than all else, so it gets none that can be spared.
_LARGE, _HUGE = 1 << 19, 1 << 24
_LARGEST_SCORE = 256  # of a softmax; one beyond it is a mask
_FIRST_STRETCH = 4096  # operators
_STRIDES = (1, 131, 1031, 257, 521, 67, 17, 5)


@cache
def _uniform(size: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    drawn = torch.rand(size, generator=torch.Generator().manual_seed(0), dtype=torch.float32)
    return (drawn - 0.5).to(device, dtype)


def _is_rounded(value: Any) -> bool:
    return (
        isinstance(value, Tensor)
        and value.dtype in _ROUNDED
        and value.layout == torch.strided
        and not (value.is_meta or value.is_nested or value._is_zerotensor())
    )


def _storages(values: Any) -> Iterator[torch.UntypedStorage]:
    return (tensor.untyped_storage() for tensor in tensors_in(values) if _is_rounded(tensor))


def _is_plain(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Small whole numbers and halves, such as counts and ties, which no program rounds."""
    if tensor.is_complex():
        return tensor == 1
    return ((tensor * 2).frac() == 0) & (tensor.abs() <= 1 / (32 * torch.finfo(dtype).eps))


def _is_all_plain(tensor: Tensor) -> bool:
    if not 0 < tensor.numel() <= _LARGEST_INSPECTED:
        return False
    first = tensor[(0,) * tensor.dim()].item()  # which settles most
    return (abs(first) * 2) % 1 == 0 and bool(_is_plain(tensor, tensor.dtype).all())


def _is_finite(tensor: Tensor) -> bool:
    return cmath.isfinite(tensor.sum().item())


@cache
def _width(dtype: torch.dtype, terms: int) -> float:
    """Sums of 16-bit numbers are taken in float32."""
    own = torch.finfo(dtype).eps * (_WIDTH_IN_16_BITS if dtype.itemsize == 2 else _WIDTH)
    return max(own, torch.finfo(_WIDER.get(dtype, dtype)).eps * _WIDTH_OF_A_SUM * math.sqrt(terms))


@dataclass(frozen=True)
class _Run:
    """One call of an operator, which has just given its real results."""

    op: Operator
    func: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    inputs: list[Tensor]
    results: list[Tensor]  # those that it returned, then those that it wrote
    written: list[Tensor]
    before: Mapping[int, Tensor]  # what those held, by their ids


class RandomRounding(Watcher):
    def __init__(self, seed: int, gain: float = 1) -> None:
        super().__init__()
        self._gain = gain
        self._random = Random(seed)
        self._count = 0  # of operators in this call
        self._weights: WeakIdKeyDictionary | None = None  # their storages, during a construction
        self._last_sum = 0, 1  # the address of the latest sum, and its number of terms
        self.dtypes: set[torch.dtype] = set()  # that it has rounded in

    def around(self, index: int) -> RandomRounding:
        """Weights that a constructor draws are the same on both sides, whatever it does to them."""
        self._count = 0
        self._weights = WeakIdKeyDictionary() if index == CONSTRUCTION else None
        return self

    def __enter__(self) -> RandomRounding:
        """Unfused attention widens 16 bits to 32, which a port that writes it out does not."""
        self._was_narrow = torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)  # on every device
        super().__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(self._was_narrow)
        super().__exit__(*error)

    def _noise(self, like: Tensor) -> Tensor:
        """Uniform within a half of zero. Overlapping strides make a large one for nothing."""
        shape, strides = like.shape, None
        reach = like.numel()
        if reach > _NOISE // 2 and like.dim() <= len(_STRIDES):
            order = sorted(range(like.dim()), key=lambda dim: -shape[dim])
            strides = [_STRIDES[order.index(dim)] for dim in range(like.dim())]
            reach = 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        size = max(_NOISE, 1 << (reach + _LARGEST_INSPECTED).bit_length())
        pool, start = (
            _uniform(size, like.device, like.dtype.to_real()),
            self._random.randrange(size - reach),
        )
        if strides:
            return pool.as_strided(shape, strides, start)
        return (
            pool.as_strided(shape, like.stride(), start)
            if like.is_contiguous()
            else pool[start : start + reach].view(shape)
        )

    def _moved_input(self, copy: Tensor, size: Tensor, dtype: torch.dtype, terms: int) -> Tensor:
        """A stable algorithm gives the exact result for inputs that are a little off."""
        moved = torch.addcmul(
            copy, size, self._noise(copy), value=self._gain * _width(dtype, terms)
        )
        return moved if _is_finite(moved) else moved.where(moved.isfinite(), copy)

    def _move_result(
        self, real: Tensor, exact: Tensor, kept: Tensor | None, terms: int, least: Tensor | None
    ) -> None:
        width, info = self._gain * _width(real.dtype, terms), torch.finfo(real.dtype)
        is_simple = kept is None and least is None and real.dtype == exact.dtype == torch.float32
        if is_simple and real.numel() > _LARGE and _is_finite(exact):
            torch.addcmul(exact, exact, self._noise(exact), value=width, out=real)
            return
        size = exact
        if real.dtype == torch.float16:  # whose small numbers have fewer digits
            size = exact.abs().clamp_min(info.tiny) * exact.sign()
        if least is not None:
            size = torch.maximum(size.abs(), least)
        moved = torch.addcmul(exact, size, self._noise(exact), value=width)
        # A rounded constant moves all elements the same way, which no later sum evens out.
        moved = moved.mul_(1 + width * (self._random.random() - 0.5) / 2).to(real.dtype)
        if kept is None and _is_finite(moved):
            real.copy_(moved)
        else:
            is_lost = ~moved.isfinite()
            real.copy_(torch.where(is_lost if kept is None else kept | is_lost, real, moved))

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        op, kwargs = operator(func), kwargs or {}
        drawn = self._weights
        if drawn is not None and (op.is_random or any(s in drawn for s in _storages(args))):
            result = func(*args, **kwargs)
            drawn.update(dict.fromkeys(_storages(result)))
            return result
        self._count += not op.is_exact
        # A loop that runs until it converges needs a stretch without errors, so those come in turn.
        is_quiet = (self._count // _FIRST_STRETCH).bit_length() % 2
        if op.is_exact or is_quiet or kwargs.get("generator"):
            return func(*args, **kwargs)
        given = [args[n] if n < len(args) else kwargs.get(name) for n, name in op.written]
        written, inputs = list(tensors_in(given)), list(tensors_in((args, kwargs)))
        if not all(map(_is_rounded, written)):
            return func(*args, **kwargs)
        before = {id(tensor): tensor.clone() for tensor in written}
        device = placement.device().type  # an operator that only draws has no input to tell
        states = generator_states(device) if op.is_random else []
        result = func(*args, **kwargs)
        # A kernel may refuse a moved input. Its real result then stands.
        with suppress(RuntimeError, IndexError), rewound(device, states):
            results = [*tensors_in(result), *written]
            self._move(_Run(op, func, args, kwargs, inputs, results, written, before))
        return result

    def _again(self, run: _Run, wider: Mapping[Any, Any], terms: int) -> tuple[list[Tensor], bool]:
        """The results from wider copies of the inputs, and whether any of those was moved."""
        op, copies, moved = run.op, dict[int, Tensor](), list[Tensor]()
        # In a product, the errors of the smaller factor do as well as those of both.
        factors = sorted(run.inputs[-2:], key=Tensor.numel) if op.is_matrix_product else []
        spared = {
            id(factor) for factor in factors[1:] if factors[0].numel() < factor.numel() > _LARGE
        }

        def copied(value: Any) -> Any:
            if isinstance(value, torch.dtype):
                return wider.get(value, value)
            if _is_rounded(value) and id(value) not in copies:
                given = run.before.get(id(value), value)
                copy = given.to(wider.get(value.dtype, value.dtype), copy=given is not value)
                if not (op.is_basic or id(value) in spared or _is_all_plain(given)):
                    moved.append(value)
                    copy = self._moved_input(copy, op.size_of(copy, run.args), value.dtype, terms)
                    if op.takes_probabilities and any(value is first for first in run.args[:2]):
                        copy.clamp_(0, 1)
                copies[id(value)] = copy
            return copies.get(id(value), value)

        args, kwargs = map_leaves((tuple(run.args), dict(run.kwargs)), copied)
        return [*tensors_in(run.func(*args, **kwargs)), *map(copied, run.written)], bool(moved)

    def _terms(self, run: _Run, smallest: int) -> int:
        if run.op.is_basic:  # a port may add each term of a sum to what this adds the sum to
            is_added = run.op.name == "add" and self._last_sum[0] in map(id, run.inputs)
            return self._last_sum[1] if is_added else 1
        if (terms := run.op.terms(run.args, run.inputs, smallest)) > 1:
            self._last_sum = id(run.results[0]), terms
        return terms

    def _move(self, run: _Run) -> None:
        op, inputs, results = run.op, run.inputs, run.results
        if not (rounded := list(filter(_is_rounded, results))):
            return
        self.dtypes.update(tensor.dtype for tensor in rounded)
        terms, size = self._terms(run, min(t.numel() or 1 for t in rounded)), rounded[0].numel()
        # The dtype decides what is drawn, and the size of a kernel's workspace, which is in bytes.
        is_bound = op.is_random or any(tensor.dtype == torch.uint8 for tensor in inputs)
        needs_exact = (op.is_basic or op.adds_one_by_one) and size < _HUGE
        wider = {} if is_bound else _WIDEST if needs_exact else _WIDER
        exacts, has_moved_inputs = results, False
        if op.is_repeatable and (rounded[0].dtype in wider or not op.is_basic):
            # A norm's sum moves its result, but not each input on its own.
            sums_inputs = op.is_product or (inputs and size < inputs[0].numel())
            try:
                exacts, has_moved_inputs = self._again(run, wider, terms if sums_inputs else 1)
            except RuntimeError:  # a GPU's fused attention takes 16 bits only
                exacts, has_moved_inputs = self._again(run, {}, terms if sums_inputs else 1)

        seen = {id(tensor) for tensor in inputs} - run.before.keys()
        for real, exact in zip(results, exacts, strict=False):
            if id(real) in seen or not (_is_rounded(real) and real.shape == exact.shape):
                continue
            seen.add(id(real))
            exact, kept, least = exact.to(wider.get(real.dtype, real.dtype)), None, None
            if op.is_basic and exact.dtype != real.dtype:
                kept = exact == real
            elif not has_moved_inputs and real.numel() <= _LARGEST_INSPECTED:
                kept = (exact == real) & (real != 0) & _is_plain(exact, real.dtype)
            if id(real) in run.before and not op.is_basic:
                untouched = real == run.before[id(real)]
                kept = untouched if kept is None else kept | untouched
            if op.is_cancelling and real is results[0] and size < _HUGE:
                least = run.before.get(id(inputs[0]), inputs[0]).to(exact.dtype).abs() / 2
            elif op.name in ("softmax", "safe_softmax") and real.dtype == torch.float32:
                # A fused kernel may compute it again, as exp(score - logsumexp).
                largest = inputs[0].amax(run.args[1], keepdim=True).abs()
                least = exact * largest.clamp_max(_LARGEST_SCORE)
            self._move_result(real, exact, kept, terms, least)
            if op.is_within_one and not real.is_complex():
                real.clamp_(-1, 1)
