"""Other sizes. Dimensions of one size belong together, and so does an integer that equals it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from parity.core.model.calls import Call
from parity.core.values.tensors import is_inexact, map_leaves
from parity.ports.vary.variation import Variation, leaves_of, tensors_of, with_leaf, with_tensors

# Small ones, and those around the widths of vector registers and of blocks.
SIZES = (
    1,
    0,
    2,
    3,
    5,
    7,
    8,
    9,
    15,
    16,
    17,
    31,
    33,
    63,
    64,
    65,
    127,
    129,
    255,
    256,
    257,
    1023,
    1025,
)
MOST_ELEMENTS = 1 << 18
_PARALLEL = 70_001  # elements, with which torch's loops are split among threads
_SHORT, _LONGEST = 2, (1 << 16) + 1
_LARGEST_MULTIPLE = 4
Accepts = Callable[[Call], bool]  # whether Python does


def _is_sorted(tensor: Tensor, dim: int) -> bool:
    is_ordered = tensor.shape[dim] > 2 and not tensor.is_complex() and tensor.dtype != torch.bool
    return is_ordered and tensor.dim() == 1 and bool((tensor[1:] >= tensor[:-1]).all())


def stretched(tensor: Tensor, dim: int, size: int) -> Tensor:
    """Its slices repeat, each with a factor of its own, or every value would have ties."""
    old = tensor.shape[dim]
    result = tensor.index_select(dim, torch.arange(size) % old)
    if size > old and is_inexact(tensor.dtype):
        factors = 1 - 0.5 * torch.rand(size, generator=torch.Generator().manual_seed(dim))
        factors[:old] = 1
        scaled = (result.transpose(dim, -1) * factors.to(tensor.dtype)).transpose(dim, -1)
        # A whole number among floats is a count or an index.
        result = torch.where(result == result.real.round(), result, scaled).contiguous()
    return result.sort(dim).values if _is_sorted(tensor, dim) else result


def _within(tensor: Tensor, old: int, new: int) -> Tensor:
    """Indices into a dimension that shrinks stay valid, and so do offsets up to its end."""
    is_index = tensor.dtype in (torch.int32, torch.int64) and tensor.numel()
    if not is_index or (largest := int(tensor.max())) > old:
        return tensor
    if largest == old:
        return torch.where(tensor == old, new, tensor.clamp_max(new))
    return tensor.clamp_max(max(new - 1, 0)) if largest >= new else tensor


def _products(shape: tuple[int, ...]) -> list[int]:
    """What an integer may say about a tensor: the length of its first or its last dimensions."""
    cuts = range(len(shape))
    return [math.prod(shape[cut:]) for cut in cuts] + [math.prod(shape[: cut + 1]) for cut in cuts]


@dataclass(frozen=True)
class Group:
    """Some dimensions of one size."""

    size: int
    has_integers: bool
    has_multiples: bool  # as a tensor of gates and values has
    axis: int | None = None  # only this one of each tensor

    def shape(self, shape: tuple[int, ...], new: int) -> tuple[int, ...]:
        def changed(dim: int, size: int) -> int:
            times, rest = divmod(size, self.size)
            # Elsewhere, a size of 1 is there to be broadcast.
            is_own = self.size > 1 or (not dim and len(shape) > 1)
            is_own &= self.axis is None or dim == self.axis % len(shape)
            is_tied = times == 1 or (self.has_multiples and 0 < times <= _LARGEST_MULTIPLE)
            return times * new if is_own and is_tied and not rest else size

        return tuple(changed(dim, size) for dim, size in enumerate(shape))

    def elements(self, call: Call, new: int) -> int:
        return max(math.prod(self.shape(tensor.shape, new)) for tensor in tensors_of(call))

    def integers(self, call: Call, new: int) -> dict[int, int]:
        """What each integer argument that tells a size becomes."""
        shapes = [(tuple(t.shape), self.shape(t.shape, new)) for t in tensors_of(call)]
        meanings = {self.size: new} if self.size > 1 else {}
        for before, after in shapes:
            pairs = zip((*before, *_products(before)), (*after, *_products(after)), strict=True)
            for old, now in pairs:
                meanings.setdefault(old, now)
        given = leaves_of(call)
        return {
            n: meanings[n] for n in given if type(n) is int and n > 1 and meanings.get(n, n) != n
        }

    def resized(self, call: Call, new: int) -> Call:
        integers = self.integers(call, new) if self.has_integers else {}

        def change(_: int, tensor: Tensor) -> Tensor:
            shape, tensor = self.shape(tensor.shape, new), _within(tensor, self.size, new)
            for dim, size in enumerate(shape):
                tensor = tensor if size == tensor.shape[dim] else stretched(tensor, dim, size)
            return tensor

        varied = with_tensors(call, change)
        values = varied.args, dict(varied.kwargs)
        return Call(*map_leaves(values, lambda v: integers.get(v, v) if type(v) is int else v))


def groups_of(call: Call, accepts: Accepts, has_pointers: bool) -> Iterator[Group]:
    """With `has_pointers`, C++ learns a size from the integers alone."""
    shapes = [tuple(tensor.shape) for tensor in tensors_of(call)]

    def works(group: Group) -> bool:
        # Not with 1, which Python would broadcast against a dimension that was left out.
        sizes = group.size + 1, 2 * group.size
        is_told = bool(group.integers(call, sizes[0])) if group.has_integers else not has_pointers
        is_felt = any(group.shape(shape, sizes[0]) != shape for shape in shapes)
        return is_told and is_felt and any(accepts(group.resized(call, new)) for new in sizes)

    for size in sorted({size for shape in shapes for size in shape} - {0}, reverse=True):
        ways = (Group(size, *flags) for flags in product((True, False), (False, True)))
        if whole := next(filter(works, ways), None):
            yield whole
        # A square hides a row that is taken for a column.
        if size > 1 and not has_pointers and any(shape.count(size) > 1 for shape in shapes):
            yield from filter(works, (Group(size, False, False, axis) for axis in (-1, 0)))


def _untied_integers(call: Call) -> Iterator[Variation]:
    """Equal ones, such as two paddings, hide it if one is taken for the other."""
    leaves = leaves_of(call)
    lengths = {n for tensor in tensors_of(call) for n in (*tensor.shape, *_products(tensor.shape))}
    integers = [n for n in leaves if type(n) is int and n >= 0 and n not in lengths - {1}]
    for place, old in enumerate(leaves):
        if type(old) is int and integers.count(old) > 1:
            start = with_leaf(call, place, old + 1)
            yield Variation(f"one integer changed from {old} to {old + 1}", start=start)


def _longest(call: Call, groups: list[Group]) -> Iterator[Variation]:
    """One dimension that a GPU's grid or a 16-bit counter cannot span, with the others short."""
    whole = sorted((group for group in groups if group.axis is None), key=lambda g: g.size)
    for group in (group for group in whole if group.size > _SHORT):
        start = call
        for other in (other for other in whole if other is not group and other.size > _SHORT):
            start = other.resized(start, _SHORT)
        if group.elements(start, _LONGEST) <= MOST_ELEMENTS:
            text = f"the size {group.size} changed to {_LONGEST}"
            yield Variation(text, start=group.resized(start, _LONGEST))


def sizes(call: Call, accepts: Accepts, has_pointers: bool, are_few: bool) -> Iterator[Variation]:
    groups = []
    for group in groups_of(call, accepts, has_pointers):
        groups.append(group)
        old, present = group.size, group.elements(call, group.size)
        large = _PARALLEL * old // max(present, 1) + 1
        wanted = (
            (old + 1, 3) if group.axis is not None else (old + 1, 1) if are_few else (*SIZES, large)
        )
        for new in dict.fromkeys(wanted):
            if new != old and group.elements(call, new) <= max(MOST_ELEMENTS, 2 * present):
                which = {None: "", 0: "first ", -1: "last "}[group.axis]
                resized = group.resized(call, new)
                text = f"the {which}size {old} changed to {new}"
                yield Variation(text, start=resized)
    if are_few:
        return
    yield from _longest(call, groups)
    if not has_pointers:  # behind which a larger integer may mean a longer buffer
        yield from _untied_integers(call)
