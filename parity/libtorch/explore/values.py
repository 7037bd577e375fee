"""Values for an option, drawn from its C++ type."""

from __future__ import annotations

import math
import re
from typing import Any

import torch

from parity.core.model.calls import Choose, Sample
from parity.libtorch.apis.nn.variations import Option, enumerators_in

_SIZES = [1, 2, 3, 1, 2, 4, 0, 5, -1]
_INTEGERS = [1, 2, 3, 0, -1, 4, 5, -2, 8]
_REALS = [0.5, 0.0, 1.0, 2.0, 0.1, 0.3, 3.0, 1.5, 0.9, 1e-12, 30.0, -0.5, -1.0]
_REALS += [1e40, math.inf, -math.inf]
_RATIOS = [0.5, 0.3, 0.7, 0.9, 1.0, 0.0, 1.5, 2.0, -0.5]
_DTYPES = [torch.float64, torch.float32, torch.bfloat16, torch.int64]
_WORDS = {"approximate": ["tanh", "none", "other"], "padding_side": ["left", "right", "other"]}


def _tensor(choose: Choose, first: torch.Tensor | None) -> torch.Tensor:
    """Draws a number, or a tensor shaped like the first input or like one or two of its sizes."""
    sizes = list(first.shape) if first is not None and first.dim() else [1]
    shape = choose([[choose(sizes)], sizes, sizes[-1:], [choose(sizes), choose(sizes)], [1], []])
    dtype = first.dtype if first is not None and first.is_floating_point() else torch.float64
    values = torch.linspace(0.2, 1.7, math.prod(shape), dtype=dtype).view(shape)
    return values if choose([True, True, True, False]) else values > 1


def _sequence(choose: Choose, current: Any, pool: list[Any]) -> Any:
    if not isinstance(current, tuple | list) or not current:
        return choose([choose(pool), [choose(pool) for _ in range(choose([1, 2, 3]))]])
    items, place = list(current), choose(range(len(current)))
    changed = [*items[:place], choose(pool), *items[place + 1 :]]
    reshaped = [items[::-1], items[1:], items[2:], [choose(pool), *items], [1, 1, *items]]
    return choose([changed, changed, changed, *reshaped])


def _of_type(choose: Choose, option: Option, sample: Sample, first: torch.Tensor | None) -> Any:
    kind, words = option.plain_type, enumerators_in(option.cpp_type)
    if (array := re.search(r"ExpandingArray(\w*)<(\d)( ?\* ?2)?(, ?double)?", kind)) and not (
        words and choose([False, True])
    ):
        takes_none, rank, is_doubled, takes_ratios = array.groups()
        pool: list[Any] = [*_SIZES, None] if takes_none else _SIZES
        if takes_ratios:
            pool = _RATIOS
        each = tuple(choose(pool) for _ in range(2 * int(rank) if is_doubled else int(rank)))
        return choose([each, each, choose([value for value in pool if value is not None])])
    if words or option.name in _WORDS:
        return choose(words or _WORDS[option.name])
    if re.search(r"vector<(int64_t|double)>|IntArrayRef", kind):
        return _sequence(
            choose, option.value_in(sample), _RATIOS if "double" in kind else _INTEGERS
        )
    if re.fullmatch(r"(\w+::)?Tensor", kind):
        return _tensor(choose, first)
    if "Dtype" in kind:
        return choose(_DTYPES)
    pools: dict[str, list[Any]] = {"bool": [True, False], "int": _INTEGERS, "int64_t": _INTEGERS}
    pools |= dict.fromkeys(("double", "float", "Scalar"), _REALS)
    return choose(pools[kind]) if kind in pools else option.value_in(sample)


def draw_value(choose: Choose, option: Option, sample: Sample, first: torch.Tensor | None) -> Any:
    if choose([False] * 7 + [True]):
        others: list[Any] = [None] if option.may_be_none else []
        if option.name in option.binder.defaults:
            others.append(option.binder.defaults[option.name])
        if others:
            return choose(others)
    return _of_type(choose, option, sample, first)
