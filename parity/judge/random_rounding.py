"""Runs Python as another right program might: with other rounding errors in every operator.

This is Monte Carlo arithmetic. The errors go into the real tensors, in their own dtypes, so views,
in-place operators, gradients, `item()` and `numpy()` all carry them on.
"""

from __future__ import annotations

import cmath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache, reduce
from random import Random
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from parity.core.model.observation import CONSTRUCTION
from parity.core.model.precision import Precision, coarser, of_dtype
from parity.core.values import placement
from parity.core.values.seeding import generator_states, rewound
from parity.core.values.tensors import map_leaves, tensors_in
from parity.judge import widths
from parity.judge.operators import Operator, Watcher, operator
from parity.judge.outside_torch import Errors, rounding_itself, rounding_with

_WIDER = {torch.float16: torch.float32, torch.bfloat16: torch.float32}
_WIDEST = {**_WIDER, torch.float32: torch.float64, torch.complex64: torch.complex128}
_ROUNDED = {*_WIDEST, *_WIDEST.values()}
_NOISE, _LARGEST_INSPECTED = 1 << 20, 1 << 16  # elements
# A copy of a tensor this large costs more than all else, so it gets none that can be spared.
_LARGE, _HUGE = 1 << 19, 1 << 24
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


def _are_narrow(tensors: Sequence[Tensor]) -> bool:
    return all(_is_rounded(each) and each.dtype in _WIDER for each in tensors)


def _storages(values: Any) -> Iterator[torch.UntypedStorage]:
    return (tensor.untyped_storage() for tensor in tensors_in(values) if _is_rounded(tensor))


def _is_plain(tensor: Tensor, precision: Precision) -> Tensor:
    plain: Tensor = tensor == 1 if tensor.is_complex() else widths.is_plain(tensor, precision)
    return plain


def _is_all_plain(tensor: Tensor, precision: Precision) -> bool:
    if not 0 < tensor.numel() <= _LARGEST_INSPECTED:
        return False
    first = tensor[(0,) * tensor.dim()].item()  # which settles most
    return (abs(first) * 2) % 1 == 0 and bool(_is_plain(tensor, precision).all())


def _is_narrowed_gradient(op: Operator, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """A cast is exact, but a port may round the gradient that passes it at other places."""
    if op.name != "to_copy" or torch._C._current_graph_task_id() < 0:
        return False
    return kwargs.get("dtype") in _ROUNDED and kwargs["dtype"].itemsize < args[0].itemsize


def _is_finite(tensor: Tensor) -> bool:
    return cmath.isfinite(tensor.sum().item())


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


@dataclass(frozen=True)
class Arithmetic:
    """What is known of how a port computes, beyond the dtypes of its original."""

    declared: Precision | None = None
    # The dtype in which it computes with plain numbers. None leaves numbers and arrays alone.
    numbers: torch.dtype | None = None
    rounds_whole_numbers: bool = False  # in a sum, as it does if it scales the terms first


class RandomRounding(Watcher):
    def __init__(self, seed: int, gain: float = 1, arithmetic: Arithmetic | None = None) -> None:
        super().__init__()
        self._gain, self._arithmetic = gain, arithmetic or Arithmetic()
        self._declared = self._arithmetic.declared
        self._is_quantized = bool(self._declared and self._declared.kind == "int8")
        self._random = Random(seed)
        self._errors = Errors(seed, gain, self._declared, self._arithmetic.numbers or torch.float64)
        self._entered, self._original = ExitStack(), None
        self._count = 0  # of operators in this call
        self._weights: WeakIdKeyDictionary | None = None  # their storages, during a construction
        self._computed = WeakIdKeyDictionary()  # the storages of this call's results, under int8
        self._last_sum = 0, 1  # the address of the latest sum, and its number of terms
        self.dtypes: set[torch.dtype] = set()  # that it has rounded in

    @property
    def has_rounded(self) -> bool:
        return bool(self.dtypes) or self._errors.has_moved

    def around(self, index: int) -> RandomRounding:
        """Weights that a constructor draws are the same on both sides, whatever it does to them."""
        self._count = 0
        self._weights = WeakIdKeyDictionary() if index == CONSTRUCTION else None
        return self

    def arguments_for(self, original: Any, given: Any) -> Any:
        self._original = original
        return map_leaves(given, rounding_itself) if self._arithmetic.numbers else given

    def __enter__(self) -> RandomRounding:
        """Unfused attention widens 16 bits to 32, which a port that writes it out does not."""
        allow_narrow = torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp  # on every device
        was_allowed = torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
        self._entered.callback(allow_narrow, was_allowed)
        allow_narrow(True)
        if self._arithmetic.numbers:
            self._entered.enter_context(rounding_with(self._errors, self._original))
        super().__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._entered.close()
        super().__exit__(*error)

    def _precision(self, dtype: torch.dtype) -> Precision:
        """Returns that in which results of this dtype are rounded. int8 rounds only inputs."""
        if self._is_quantized:
            return of_dtype(dtype.to_real())
        return coarser(dtype.to_real(), self._declared)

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

    def _shifted(self, tensor: Tensor, size: Tensor, width: float) -> Tensor:
        moved = torch.addcmul(tensor, size, self._noise(tensor), value=self._gain * width)
        return moved if _is_finite(moved) else moved.where(moved.isfinite(), tensor)

    def _moved_input(self, run: _Run, given: Tensor, copy: Tensor, terms: int) -> Tensor:
        """A stable algorithm gives the exact result for inputs that are a little off."""
        op, declared, dtype = run.op, self._declared, given.dtype.to_real()
        precision, sums = self._precision(dtype), terms > 1
        if declared and self._is_quantized:
            if op.is_product or given.untyped_storage() not in self._computed:
                if _is_all_plain(given, declared):
                    return copy
                return self._shifted(copy, widths.scales_of(copy, declared.block), declared.eps)
        elif precision.kind == "operation" and not sums:
            precision = of_dtype(dtype)
        is_blurred = sums and self._arithmetic.rounds_whole_numbers and self._gain > 1
        if op.is_basic or (
            not (is_blurred or op.has_free_signs) and _is_all_plain(given, precision)
        ):
            return copy
        size = op.size_of(copy, run.args)
        return self._shifted(copy, size, widths.of_operator(precision, dtype, terms))

    def _move_result(
        self, real: Tensor, exact: Tensor, kept: Tensor | None, width: float, least: Tensor | None
    ) -> None:
        is_simple = kept is None and least is None and real.dtype == exact.dtype == torch.float32
        if is_simple and real.numel() > _LARGE and _is_finite(exact):
            torch.addcmul(exact, exact, self._noise(exact), value=width, out=real)
            return
        size, tiny = exact, self._precision(real.dtype).tiny
        if tiny > torch.finfo(torch.float32).tiny:  # small numbers have fewer digits in float16
            size = exact.abs().clamp_min(tiny) * exact.sgn().abs()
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
        is_exact = op.is_exact and not _is_narrowed_gradient(op, args, kwargs)
        self._count += not is_exact
        # A loop that runs until it converges needs a stretch without errors, so those come in turn.
        is_quiet = (self._count // _FIRST_STRETCH).bit_length() % 2
        if is_exact or is_quiet or kwargs.get("generator"):
            return func(*args, **kwargs)
        given = [args[n] if n < len(args) else kwargs.get(name) for n, name in op.written]
        written, inputs = list(tensors_in(given)), list(tensors_in((args, kwargs)))
        if not all(map(_is_rounded, written)):
            return func(*args, **kwargs)
        if op.is_matrix_product and not written and _are_narrow(inputs) and not kwargs:
            return self._narrow_product(_Run(op, func, args, kwargs, inputs, [], [], {}))
        before = {id(tensor): tensor.clone() for tensor in written}
        device = placement.device().type  # an operator that only draws has no input to tell
        states = generator_states(device) if op.is_random else []
        result = func(*args, **kwargs)
        # A kernel may refuse a moved input. Its real result then stands.
        with suppress(RuntimeError, IndexError), rewound(device, states):
            results = [*tensors_in(result), *written]
            self._move(_Run(op, func, args, kwargs, inputs, results, written, before))
        return result

    def _narrow_product(self, run: _Run) -> Tensor:
        """Spares the product in 16 bits, which takes many times as long on most processors."""
        terms = run.op.terms(run.args, run.inputs, 1)
        [exact], is_moved = self._again(run, _WIDER, terms)
        real = exact.to(run.inputs[-1].dtype)
        self.dtypes.add(real.dtype)
        self._move_one(replace(run, results=[real]), real, exact, terms, is_moved)
        return real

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
                near = copy if id(value) in spared else self._moved_input(run, value, copy, terms)
                if spared and value is factors[0] and self._declared and self._is_quantized:
                    near = self._shifted(near, near, widths.of_int8(factors[1], self._declared))
                if near is not copy:
                    moved.append(value)
                    copy = near
                    if op.takes_probabilities and any(value is first for first in run.args[:2]):
                        copy.clamp_(0, 1)
                copies[id(value)] = copy
            return copies.get(id(value), value)

        args, kwargs = map_leaves((tuple(run.args), dict(run.kwargs)), copied)
        if op.takes_dtype and not run.inputs:
            kwargs["dtype"] = wider.get(run.results[0].dtype, run.results[0].dtype)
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
        # In a wider dtype, the distance from the real result holds the kernel's own error too.
        needs_exact = not (op.is_product or op.has_free_signs) and size < _HUGE
        wider = {} if is_bound else _WIDEST if needs_exact else _WIDER
        exacts, is_moved = results, False
        if op.is_repeatable and (rounded[0].dtype in wider or self._declared or not op.is_basic):
            # A norm's sum moves its result, but not each input on its own.
            sums_inputs = op.is_product or (inputs and size < inputs[0].numel())
            try:
                exacts, is_moved = self._again(run, wider, terms if sums_inputs else 1)
            except RuntimeError:  # a GPU's fused attention takes 16 bits only
                exacts, is_moved = self._again(run, {}, terms if sums_inputs else 1)

        seen = {id(tensor) for tensor in inputs} - run.before.keys()
        for real, exact in zip(results, exacts, strict=False):
            if id(real) in seen or not (_is_rounded(real) and real.shape == exact.shape):
                continue
            seen.add(id(real))
            self._move_one(run, real, exact.to(wider.get(real.dtype, real.dtype)), terms, is_moved)
            if op.is_within_one and not real.is_complex():
                real.clamp_(-1, 1)

    def _kept(self, run: _Run, real: Tensor, exact: Tensor, is_moved: bool) -> Tensor | None:
        """Marks the elements of a result that any right program gets exactly."""
        op, precision, kept = run.op, self._precision(real.dtype), None
        if op.is_basic and exact.dtype != real.dtype and precision is not self._declared:
            kept = exact == real
        elif not is_moved and real.numel() <= _LARGEST_INSPECTED:
            kept = (exact == real) & (real != 0) & _is_plain(exact, precision)
        if id(real) in run.before and not op.is_basic:
            untouched = real == run.before[id(real)]
            kept = untouched if kept is None else kept | untouched
        return kept

    def _move_one(self, run: _Run, real: Tensor, exact: Tensor, terms: int, is_moved: bool) -> None:
        op, sizes = run.op, []
        width = widths.of_operator(self._precision(real.dtype), real.dtype.to_real(), terms)
        if run.inputs and real is run.results[0] and real.numel() < _HUGE:
            first = run.before.get(id(run.inputs[0]), run.inputs[0])
            sizes.append(op.size_on_the_way(first, exact, run.args))
            if op.name in ("sum", "mean") and first.dtype == torch.float32 and terms > 1:
                dims = run.args[1] if run.args[1:] else None
                if (looped := widths.of_a_loop(first.numpy(force=True), dims or None)) is not None:
                    sizes.append(exact.abs() * exact.new_tensor(looped / width).view(exact.shape))
        if op.has_free_signs and exact.numel():  # rotations spread each error over all elements
            sizes.append(exact.abs().amax(-1, keepdim=True) if exact.dim() else None)
        if not op.is_basic and exact.itemsize > real.itemsize > 2:
            # Another port may be as far from the exact result as this kernel, on the other side.
            sizes.append((exact - real).abs().nan_to_num(0, 0) * (2 / width))
        least = reduce(torch.maximum, known) if (known := list(tensors_in(sizes))) else None
        kept = self._kept(run, real, exact, is_moved)
        self._move_result(real, exact, kept, self._gain * width, least)
        if self._is_quantized:
            self._computed[real.untyped_storage()] = None
