"""Pairs the parameters and buffers of a Python module with those of its port, by name."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

import torch
from torch import nn

from parity.core.model.case import Port, Renamed
from parity.core.model.errors import CaseError
from parity.core.model.mismatch import Mismatch
from parity.core.model.notes import Aside, Doubt, Hint, Note, Remark
from parity.core.values.snapshot import dtype_name, dtype_of_code
from parity.core.values.tensors import is_inexact

STATISTICS = ("running_mean", "running_var")


@dataclass(frozen=True)
class CppTensor:
    kind: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    identity: int
    memory: int  # two tensors that share it are tied
    requires_grad: bool


@dataclass(frozen=True)
class Link:
    """One name of a Python tensor, and the C++ tensor that stands for it."""

    name: str
    cpp_name: str
    transform: Callable[[torch.Tensor], torch.Tensor] = lambda tensor: tensor


@dataclass(frozen=True)
class Weight:
    links: tuple[Link, ...]  # several if it is tied; each to a distinct C++ tensor
    kind: str
    is_saved: bool  # a checkpoint would hold it
    is_untied: bool  # C++ registers copies that share no memory
    needs_noise: bool  # its values are all equal, which would hide a dropped term

    @property
    def name(self) -> str:
        return self.links[0].name


@dataclass
class Pairing:
    weights: list[Weight] = field(default_factory=list)
    mismatches: list[Mismatch] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    # They count only if both sides take a backward pass, which a port for inference does not.
    doubts_in_training: list[Note] = field(default_factory=list)
    # The parameters that only C++ has, and that `rename` says it does not use.
    unused: dict[str, CppTensor] = field(default_factory=dict)
    can_run: bool = True  # both sides can hold the same weights

    def differ(self, name: str, fact: Note, *, can_run: bool = False) -> None:
        self.mismatches.append(Mismatch("names", name, fact))
        self.can_run &= can_run


def named_tensors(module: nn.Module) -> dict[str, torch.Tensor]:
    """Under every name, those of tied tensors too."""
    parameters = module.named_parameters(remove_duplicate=False)
    return {**dict(parameters), **dict(module.named_buffers(remove_duplicate=False))}


def cpp_tensors(description: Mapping[str, Any]) -> dict[str, CppTensor]:
    return {
        name: CppTensor(kind, dtype_of_code(code), tuple(shape), *rest)
        for kind in ("parameter", "buffer")
        for name, (code, shape, *rest) in description[f"{kind}s"].items()
    }


def _by_longest_prefix(rename: Mapping[str, Renamed], name: str) -> Renamed:
    prefixes = [key for key in rename if f"{name}.".startswith(f"{key.rstrip('.')}.")]
    if not prefixes:
        return name
    key = max(prefixes, key=len)
    renamed, rest = rename[key], name.removeprefix(key.rstrip("."))
    if isinstance(renamed, tuple) and len(renamed) == 2 and isinstance(renamed[0], str):
        return (renamed[0].rstrip(".") + rest).lstrip("."), renamed[1]
    return (renamed.rstrip(".") + rest).lstrip(".") if isinstance(renamed, str) else renamed


def _links(port: Port, names: list[str], cpp_names: list[str]) -> Iterator[Link]:
    rename = port.rename or {}
    if isinstance(rename, Mapping):
        for key in rename:
            known = names + cpp_names if rename[key] is None else names
            if all(_by_longest_prefix({key: None}, name) for name in known):
                close = "".join(f" Is it {n}?" for n in difflib.get_close_matches(key, names, 1))
                raise CaseError(f"`rename` has {key!r}, which Python lacks.{close}")
    for name in names:
        match _by_longest_prefix(rename, name) if isinstance(rename, Mapping) else rename(name):
            case str(cpp_name):
                yield Link(name, cpp_name)
            case (str(cpp_name), transform) if callable(transform):
                yield Link(name, cpp_name, transform)
            case None:
                pass
            case other:
                raise CaseError(
                    f"`rename` gives {other!r} for {name}: give a name, a pair or None."
                )


def _likely(name: str, shape: tuple[int, ...], others: Mapping[str, tuple[int, ...]]) -> str:
    """The nearest name among tensors of the same shape, or failing that, of the same size."""
    same = [other for other in others if others[other] == shape]
    turned = [other for other in others if sorted(others[other]) == sorted(shape)]
    # Where a submodule has another name, all that follows that name is the same.
    if alike := [other for other in same if other.split(".")[1:] == name.split(".")[1:] != []]:
        return next(iter(difflib.get_close_matches(name, alike, 1, cutoff=0)))
    close = difflib.get_close_matches(name, same or turned, 1, cutoff=0.3)
    return next(iter(close or difflib.get_close_matches(name, list(others), 1, cutoff=0.6)), "")


def _check_form(
    pairing: Pairing, link: Link, tensor: torch.Tensor, kind: str, cpp: CppTensor
) -> None:
    ours = link.transform(tensor.detach())
    shape = tuple(ours.shape)
    if (shape, ours.dtype) != (cpp.shape, cpp.dtype):
        sides: tuple[Any, ...] = ours, cpp
        python, port = (f"{dtype_name(side.dtype)}{list(side.shape)}" for side in sides)
        if len(shape) == 2 and shape != cpp.shape == shape[::-1]:
            fact = Remark.LOOKS_TRANSPOSED(
                python=python, cpp=port, name=link.name, cpp_name=link.cpp_name
            )
        else:
            fact = Remark.OTHER_FORM(python=python, cpp=port)
        pairing.differ(link.name, fact)
    elif kind != cpp.kind:
        pairing.differ(link.name, Remark.OTHER_KIND(python=kind, cpp=cpp.kind), can_run=True)


def _rename_for(guessed: Mapping[str, str]) -> dict[str, str]:
    """The shortest keys that turn each of Python's names into its likely match."""
    rename = {}
    for theirs, ours in guessed.items():
        parts = zip(ours.split(".")[:0:-1], theirs.split(".")[:0:-1], strict=False)
        ending = len(list(takewhile(lambda pair: pair[0] == pair[1], parts)))
        key, value = (name.rsplit(".", ending)[0] for name in (ours, theirs))
        rename[key] = value
    return rename


def _list_unpaired(
    pairing: Pairing, missing: Mapping[Link, torch.Tensor], extra: Mapping[str, CppTensor]
) -> None:
    shapes = {name: tensor.shape for name, tensor in extra.items()}
    guessed = {}
    for link, tensor in missing.items():
        kind = "parameter" if isinstance(tensor, nn.Parameter) else "buffer"
        if match := _likely(link.cpp_name, tuple(tensor.shape), shapes):
            guessed[match] = link.name
            del shapes[match]
            fact = Remark.MISSING_BUT_LIKELY(kind=kind, name=link.cpp_name, match=match)
        else:
            fact = Remark.MISSING(kind=kind, name=link.cpp_name)
        pairing.differ(link.name, fact)
    if guessed:
        first = len(pairing.mismatches) - len(missing)
        hint = Hint.RENAME(rename=repr(_rename_for(guessed)))
        pairing.mismatches[first] = replace(pairing.mismatches[first], hints=(hint,))
    for name, cpp in extra.items():
        if name in guessed:
            fact = Remark.EXTRA_BUT_LIKELY(kind=cpp.kind, match=guessed[name])
        else:
            fact = Remark.EXTRA(kind=cpp.kind, name=name)
        pairing.differ(name, fact, can_run=True)


def _without_waived(
    pairing: Pairing, extra: Mapping[str, CppTensor], port: Port
) -> dict[str, CppTensor]:
    """A function is for Python's names alone, so only a mapping can leave out one of C++'s."""
    rename = port.rename if isinstance(port.rename, Mapping) else {}
    waived = [name for name in extra if _by_longest_prefix(rename, name) is None]
    if waived:
        pairing.notes.append(Aside.ONLY_IN_CPP(names=tuple(waived)))
    pairing.unused = {name: extra[name] for name in waived if extra[name].kind == "parameter"}
    return {name: tensor for name, tensor in extra.items() if name not in waived}


def needs_noise(name: str, tensor: torch.Tensor) -> bool:
    is_learned = isinstance(tensor, nn.Parameter) or name.endswith(STATISTICS)
    if not (is_learned and is_inexact(tensor.dtype) and tensor.numel()):
        return False
    plain = tensor.detach()
    parts = (plain.real, plain.imag) if plain.is_complex() else (plain,)
    return all(torch.eq(*torch.aminmax(part)) for part in parts)


def _note_frozen(
    pairing: Pairing, ours: Mapping[str, torch.Tensor], theirs: Mapping[str, CppTensor]
) -> None:
    """No gradient is compared for such a parameter, though training would show the difference."""
    trained = {
        weight.name: (
            ours[weight.name].requires_grad,
            theirs[weight.links[0].cpp_name].requires_grad,
        )
        for weight in pairing.weights
        if weight.kind == "parameter"
    }
    is_frozen_throughout = not all(map(any, zip(*trained.values(), strict=True)))
    for side, flags in (("Python", (False, True)), ("C++", (True, False))):
        if names := tuple(name for name in trained if trained[name] == flags):
            doubts = pairing.doubts_in_training if is_frozen_throughout else pairing.notes
            doubts.append(Doubt.FROZEN(side=side, names=names))


def pair_weights(module: nn.Module, theirs: Mapping[str, CppTensor], port: Port) -> Pairing:
    pairing, ours, saved = Pairing(), named_tensors(module), module.state_dict(keep_vars=True)
    links = list(_links(port, list(ours), list(theirs)))
    if left_out := ours.keys() - {link.name for link in links}:
        pairing.notes.append(Aside.RENAMED_AWAY(names=tuple(sorted(left_out))))
    tied = defaultdict(list)
    for link in links:
        tied[id(ours[link.name])].append(link)

    missing: dict[Link, torch.Tensor] = {}
    owners: dict[tuple[int, int], str] = {}
    for group in tied.values():
        tensor = ours[group[0].name]
        kind = "parameter" if isinstance(tensor, nn.Parameter) else "buffer"
        is_saved = kind == "parameter" or any(link.name in saved for link in group)
        present = [link for link in group if link.cpp_name in theirs]
        if not present and is_saved:
            missing[group[0]] = tensor
        elif not present:
            pairing.notes.append(Aside.UNSAVED_BUFFER(name=group[0].name))
        elif absent := [link.name for link in group if link not in present]:
            pairing.notes.append(Aside.TIED_ONCE(names=tuple(absent), held=present[0].name))
        distinct = {theirs[link.cpp_name].identity: link for link in reversed(present)}
        present = [link for link in present if link in distinct.values()]
        for link in present:
            cpp = theirs[link.cpp_name]
            _check_form(pairing, link, tensor, kind, cpp)
            owner = owners.setdefault((cpp.memory, torch.Size(cpp.shape).numel()), group[0].name)
            if owner != group[0].name and ours[owner].data_ptr() != tensor.data_ptr():
                pairing.differ(link.name, Remark.TIED_IN_CPP(name=owner))
        if present:
            is_untied = len({theirs[link.cpp_name].memory for link in present}) > 1
            is_constant = needs_noise(present[0].name, tensor)
            pairing.weights.append(Weight(tuple(present), kind, is_saved, is_untied, is_constant))

    wanted = {link.cpp_name for link in links}
    # A second name of a tensor that is paired already is no extra tensor.
    paired = {cpp.identity for name, cpp in theirs.items() if name in wanted}
    extra = {name: cpp for name, cpp in theirs.items() if cpp.identity not in paired}
    _list_unpaired(pairing, missing, _without_waived(pairing, extra, port))
    _note_frozen(pairing, ours, theirs)
    return pairing
