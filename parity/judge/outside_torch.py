"""Random rounding for arithmetic in numpy and in plain Python.

A call's arrays and numbers are passed as subclasses that move the results of their own arithmetic.
They are not moved themselves, so a comparison with an input stays exact.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

import numpy as np
import torch

from parity.core.model.precision import Precision, coarser
from parity.core.values.tensors import leaves_in, map_leaves
from parity.judge import widths
from parity.judge.operators import OF_MATH, is_basic, is_exact_in_numpy, sums_in_numpy

_DTYPES: dict[Any, torch.dtype] = {
    np.float16: torch.float16,
    np.float32: torch.float32,
    np.float64: torch.float64,
    np.complex64: torch.float32,
    np.complex128: torch.float64,
}
_LIBRARIES = ("parity", "torch", "numpy")  # which use `math` for sizes and bounds
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")


class Errors:
    """Draws the errors of one run. Plain numbers are rounded as `numbers`."""

    def __init__(
        self, seed: int, gain: float, declared: Precision | None, numbers: torch.dtype
    ) -> None:
        self._random, self._gain = np.random.default_rng(seed), gain
        self._declared, self._numbers = declared, numbers
        self.has_moved = False

    def number(self, value: float, size: float = 0) -> float:
        """Moves a number as if it had been computed from others of that size."""
        precision = coarser(self._numbers, self._declared)
        # A whole number may be a size, which no precision rounds.
        if not math.isfinite(value) or (value % 0.5 == 0 and not size):
            return value
        self.has_moved = True
        width = self._gain * widths.of_operator(precision, self._numbers, 1)
        return value + max(abs(value), size) * width * (self._random.random() - 0.5)

    def _precision_of(self, array: Any) -> tuple[Precision, torch.dtype] | None:
        is_numpy = isinstance(array, np.ndarray | np.generic)
        if not (is_numpy and array.dtype.type in _DTYPES and array.size):
            return None
        return coarser(dtype := _DTYPES[array.dtype.type], self._declared), dtype

    @np.errstate(all="ignore")
    def array(self, value: Any, terms: int = 1, size: Any = 0, least_width: Any = 0) -> Any:
        """Moves an array whose elements are sums of so many terms, or parts of that size."""
        if not (found := self._precision_of(value)):
            return value
        precision, dtype = found
        self.has_moved = True
        width = self._gain * np.maximum(widths.of_operator(precision, dtype, terms), least_width)
        sizes = np.maximum(abs(value), size)
        if precision.kind == "int8":
            sizes = np.full_like(sizes, sizes.max(initial=0, where=np.isfinite(sizes)))
        moved = value + sizes * width * (self._random.random(value.shape) - 0.5)
        is_kept = widths.is_plain(abs(value), precision) & ((value != 0) | (sizes == 0))
        return np.where(is_kept | ~np.isfinite(moved), value, moved).astype(value.dtype)[()]


_ERRORS: ContextVar[Errors | None] = ContextVar("errors", default=None)


def _bare(value: Any) -> Any:
    if isinstance(value, _Array):
        return value.view(np.ndarray)
    if isinstance(value, _Float):
        return float(value)
    return int(value) if isinstance(value, _Int) else value


def rounding_itself(value: Any) -> Any:
    """Returns the same number or array, as one whose arithmetic is rounded at random."""
    if type(value) is np.ndarray and value.dtype.kind in "iufc":
        return value.view(_Array)
    if type(value) is float:
        return _Float(value)
    return _Int(value) if type(value) is int else value


class _Float(float):
    pass


class _Int(int):
    pass


def _arithmetic(base: type, name: str) -> Callable[..., Any]:
    method, cancels = getattr(base, name), name.endswith(("add__", "sub__"))

    def rounded(self: Any, other: Any, *modulus: Any) -> Any:
        if base is int and isinstance(other, float):
            result = getattr(float, name)(float(self), float(other))
        else:
            result = method(self, other, *modulus)
        errors = _ERRORS.get()
        if errors and type(result) is float:
            is_whole = _bare(self) % 0.5 == 0 and _bare(other) % 0.5 == 0
            size = abs(float(self)) / 2 if cancels and result and not is_whole else 0
            result = errors.number(result, size)
        return rounding_itself(result)

    return rounded


def _unary(base: type, name: str) -> Callable[..., Any]:
    return lambda self: rounding_itself(getattr(base, name)(self))


for _kind, _base in ((_Float, float), (_Int, int)):
    for _name in (f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r")):
        setattr(_kind, _name, _arithmetic(_base, _name))
    for _name in ("__neg__", "__abs__"):
        setattr(_kind, _name, _unary(_base, _name))


def _computed(name: str, function: Callable[..., Any], args: Any, kwargs: Any, sums: bool) -> Any:
    """Calls a function of numpy on bare arrays, and moves what it returns or writes."""
    args, kwargs = map_leaves((args, kwargs), _bare)
    errors = _ERRORS.get()
    if not errors or is_exact_in_numpy(name):
        return map_leaves(function(*args, **kwargs), rounding_itself)
    largest = max((array.size for array in leaves_in(args, np.ndarray)), default=1)
    size = np.abs(args[0]) / 2 if name in ("add", "subtract") and not sums else 0
    looped = widths.of_a_loop(args[0], kwargs.get("axis", 0)) if name == "sum" else None
    if sums or not is_basic(name):
        args = map_leaves(args, errors.array)

    def moved(value: Any) -> Any:
        terms = max(1, largest // max(value.size, 1)) if sums else 1
        return errors.array(
            value, terms, size, 0 if looped is None else looped.reshape(value.shape)
        )

    result = function(*args, **kwargs)
    for each in leaves_in(result, np.ndarray):
        each[...] = moved(each)
    return map_leaves(moved(result) if isinstance(result, np.generic) else result, rounding_itself)


class _Array(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        name = "copy" if method == "at" else ufunc.__name__  # which writes to its first argument
        if (name, method) == ("add", "reduce"):
            name = "sum"
        sums = method != "__call__" or sums_in_numpy(name)
        return _computed(name, getattr(ufunc, method), args, kwargs, sums)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if sums_in_numpy(function.__name__):
            return _computed(function.__name__, function, args, kwargs, True)
        result = super().__array_function__(function, types, args, kwargs)
        return map_leaves(result, rounding_itself)


def _of_math(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def rounded(*args: Any) -> Any:
        errors = _ERRORS.get()
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if not errors or caller.partition(".")[0] in _LIBRARIES:
            return function(*args)
        return _Float(errors.number(function(*args)))

    return rounded


@contextmanager
def rounding_with(errors: Errors) -> Iterator[None]:
    """Inside it, the values from `rounding_itself` and the results of `math` get those errors."""
    token, functions = _ERRORS.set(errors), {name: getattr(math, name) for name in OF_MATH}
    vars(math).update({name: _of_math(function) for name, function in functions.items()})
    try:
        yield
    finally:
        vars(math).update(functions)
        _ERRORS.reset(token)
