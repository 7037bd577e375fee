"""Random rounding for arithmetic in numpy and in plain Python.

A call's arrays and numbers are passed as subclasses that move the results of their own arithmetic.
They are not moved themselves, so a comparison with an input stays exact.
"""

from __future__ import annotations

import inspect
import math
import operator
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
_MAKE_ARRAYS = ("array", "asarray", "zeros", "ones", "empty", "full", "arange", "linspace")
_LIBRARIES = ("parity", "torch", "numpy", "scipy")  # which use those and `math` for themselves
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


class _Float(float):
    pass


class _Int(int):
    pass


class _NumpySingle(np.float32):
    pass


class _NumpyDouble(np.float64):
    pass


_ROUNDING: dict[type, Any] = {
    float: _Float,
    int: _Int,
    np.float32: _NumpySingle,
    np.float64: _NumpyDouble,
}
_BARE = {kind: base for base, kind in _ROUNDING.items()}


def _bare(value: Any) -> Any:
    if isinstance(value, _Array):
        return value.view(np.ndarray)
    return _BARE[type(value)](value) if type(value) in _BARE else value


def rounding_itself(value: Any) -> Any:
    """Returns the same number or array, as one whose arithmetic is rounded at random."""
    if type(value) is np.ndarray and value.dtype.kind in "iufc":
        return value.view(_Array)
    return _ROUNDING[type(value)](value) if type(value) in _ROUNDING else value


def _arithmetic(name: str, is_reflected: bool) -> Callable[..., Any]:
    function = getattr(operator, name)

    def rounded(self: Any, other: Any) -> Any:
        # An array has to go on rounding itself.
        pair = _bare(self), other if isinstance(other, _Array) else _bare(other)
        first, second = pair[::-1] if is_reflected else pair
        result, errors = function(first, second), _ERRORS.get()
        if errors and isinstance(result, float | np.floating) and np.isscalar(other):
            cancels = name in ("add", "sub") and result and (first % 0.5 or second % 0.5)
            size = abs(first) / 2 if cancels else 0
            if isinstance(result, float):  # as numpy's double is too
                result = type(result)(errors.number(result, float(size)))
            else:
                result = errors.array(result, size=size)
        return rounding_itself(result)

    return rounded


def _unary(name: str) -> Callable[..., Any]:
    return lambda self: rounding_itself(getattr(operator, name)(_bare(self)))


for _kind in _BARE:
    for _name in _ARITHMETIC:
        setattr(_kind, f"__{_name}__", _arithmetic(_name, is_reflected=False))
        setattr(_kind, f"__r{_name}__", _arithmetic(_name, is_reflected=True))
    for _name in ("neg", "abs"):
        setattr(_kind, f"__{_name}__", _unary(_name))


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

    def __getitem__(self, index: Any) -> Any:
        return rounding_itself(super().__getitem__(index))

    def __iter__(self) -> Any:
        return map(rounding_itself, super().__iter__())

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if sums_in_numpy(function.__name__):
            return _computed(function.__name__, function, args, kwargs, True)
        result = super().__array_function__(function, types, args, kwargs)
        return map_leaves(result, rounding_itself)


def _of_math(errors: Errors, function: Callable[..., Any], *args: Any) -> Any:
    try:
        near = function(*(errors.number(x) if isinstance(x, float) else x for x in args))
    except (ValueError, OverflowError):  # the error has led out of its domain
        near = function(*args)
    return type(near)(errors.number(near)) if isinstance(near, float) else near


def _in_the_place_of(function: Callable[..., Any], is_of_math: bool) -> Callable[..., Any]:
    @wraps(function)
    def rounded(*args: Any, **kwargs: Any) -> Any:
        errors, caller = _ERRORS.get(), sys._getframe(1).f_globals.get("__name__", "")
        if not errors or caller.partition(".")[0] in _LIBRARIES:
            return function(*args, **kwargs)
        if is_of_math and not kwargs and all(isinstance(x, int | float) for x in args):
            return rounding_itself(_of_math(errors, function, *map(_bare, args)))
        return rounding_itself(function(*args, **kwargs))

    return rounded


@contextmanager
def rounding_with(errors: Errors, original: Any) -> Iterator[None]:
    """Inside it, `math`, new arrays and the values from `rounding_itself` get those errors."""
    names = [(math, name) for name in OF_MATH]
    names += [(np, name) for name in (*OF_MATH, *_MAKE_ARRAYS) if name in vars(np)]
    places = [(vars(library), name, getattr(library, name)) for library, name in names]
    is_of_math = {id(function): name in OF_MATH for _, name, function in places}
    # The original's module may have imported them by name.
    module = inspect.getmodule(getattr(original, "func", original))
    own = getattr(original, "__globals__", vars(module) if module else {})
    places += [(own, name, value) for name, value in own.items() if id(value) in is_of_math]
    token = _ERRORS.set(errors)
    for space, name, function in places:
        space[name] = _in_the_place_of(function, is_of_math[id(function)])
    try:
        yield
    finally:
        for space, name, function in places:
            space[name] = function
        _ERRORS.reset(token)
