"""Makes a failing input small, and writes it as Python that can be pasted."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from parity.core.model.calls import Call
from parity.core.values.placement import stays_on_cpu
from parity.core.values.tensors import field_names, is_inexact, is_numeric_array
from parity.ports.vary.sizes import Accepts, groups_of
from parity.ports.vary.variation import changing

_MOST_TRIES, _MOST_LISTED = 60, 100


def _rounded(digits: int, tensor: Tensor) -> Tensor:
    return (
        tensor.double().round(decimals=digits).to(tensor) if tensor.is_floating_point() else tensor
    )


def _smaller(call: Call, accepts: Accepts, has_pointers: bool) -> Iterator[Call]:
    for group in groups_of(call, accepts, has_pointers):
        for new in dict.fromkeys((1, 2, 3, group.size // 2, group.size - 1)):
            if 0 < new < group.size and group.axis is None:
                yield group.resized(call, new)


def shrunk(call: Call, fails: Callable[[Call], bool], accepts: Accepts, has_pointers: bool) -> Call:
    tries = iter(range(_MOST_TRIES))

    def first_that_fails(calls: Iterator[Call]) -> Call | None:
        return next((each for _, each in zip(tries, calls, strict=False) if fails(each)), None)

    while found := first_that_fails(_smaller(call, accepts, has_pointers)):
        call = found
    plainer = (changing(None, partial(_rounded, digits))(call) for digits in (1, 3))
    return next(filter(fails, plainer), call)


def _literal(numbers: Any, dtype: torch.dtype) -> str:
    if isinstance(numbers, list):
        return f"[{', '.join(_literal(item, dtype) for item in numbers)}]"
    if isinstance(numbers, float) and not math.isfinite(numbers):
        return str(numbers).replace("nan", "torch.nan").replace("inf", "torch.inf")
    # The shortest digits that give the same number.
    for digits in range(1, 18) if isinstance(numbers, float) else ():
        if torch.tensor(short := float(f"{numbers:.{digits}g}"), dtype=dtype).item() == numbers:
            return repr(short)
    return repr(numbers)


def _tensor(tensor: Tensor) -> str:
    plain, offset = tensor.detach(), tensor.storage_offset()
    is_simple = plain.is_contiguous() and not offset
    reach = 1 + sum((n - 1) * step for n, step in zip(plain.shape, plain.stride(), strict=True))
    stored = plain if is_simple else plain.as_strided((offset + reach,), (1,), 0)
    options = f", dtype={plain.dtype}" * (plain.dtype not in (torch.float32, torch.int64))
    if not plain.numel():
        return f"torch.empty({list(plain.shape)}, dtype={plain.dtype})"
    if stored.numel() <= _MOST_LISTED:
        text = f"torch.tensor({_literal(stored.tolist(), plain.dtype)}{options})"
    elif is_inexact(plain.dtype):
        text = f"torch.randn({list(stored.shape)}{options})"
    else:
        bounds = f"{int(stored.min())}, {int(stored.max()) + 1}"
        text = f"torch.randint({bounds}, {list(stored.shape)}{options})"
    if not is_simple:
        text += f".as_strided({list(plain.shape)}, {list(plain.stride())}, {offset})"
    text += ".requires_grad_()" * tensor.requires_grad
    return f"parity.on_cpu({text})" if stays_on_cpu(tensor) else text


def _value(value: Any) -> str:
    if isinstance(value, Tensor):
        return _tensor(value)
    if is_numeric_array(value):
        return f"{_tensor(torch.from_numpy(value.copy('K')))}.numpy()"
    if names := field_names(value):
        fields = ", ".join(f"{name}={_value(getattr(value, name))}" for name in names)
        return f"{type(value).__name__}({fields})"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {_value(item)}' for key, item in value.items())}}}"
    if isinstance(value, tuple | list):
        items = ", ".join(map(_value, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    return repr(value)


def pasted(call: Call) -> str:
    """An item for `inputs`. A large tensor keeps its form, and gets other values."""
    if call.kwargs:
        keywords = (f"{name}={_value(value)}" for name, value in call.kwargs.items())
        text = f"parity.call({', '.join([*map(_value, call.args), *keywords])})"
    else:
        text = _value(call.args)
    return text + "  # with other values than those that failed" * ("torch.rand" in text)
