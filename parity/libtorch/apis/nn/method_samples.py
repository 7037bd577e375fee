"""Scripts that call a module's methods ahead of its `forward`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from parity.core.model.calls import Call, Sample, call
from parity.core.values.tensors import map_leaves, tensors_in
from parity.libtorch.apis.nn.variations import options_in
from parity.libtorch.surface.pairing import ApiPairing

MethodCall = tuple[str, Call]
_SHAPING = {"bias", "bidirectional"}  # they decide which weights a module has


def cast(given: Call | None, dtype: torch.dtype) -> Call | None:
    def convert(value: Any) -> Any:
        is_floating = isinstance(value, torch.Tensor) and value.is_floating_point()
        return value.to(dtype) if is_floating else value

    converted: dict[int, Any] = {}  # so that a tensor that is passed twice stays one

    def once(value: Any) -> Any:
        return converted.setdefault(id(value), convert(value))

    return given and Call(map_leaves(given.args, once), map_leaves(dict(given.kwargs), once))


def _other_value(name: str, default: Any, cpp_type: str) -> Any:
    if isinstance(default, bool):
        return not default
    if name == "mode":
        return "sum"
    return 1 if "int" in cpp_type else 0.5


def own_methods(pairing: ApiPairing, base: Sample) -> Iterator[MethodCall]:
    """Yields calls of the methods that both sides add to this class."""
    for name in pairing.python.methods:
        if binder := pairing.binder_of(name):
            needed = [key for key in binder.python.parameters if key not in binder.defaults]
            inputs = base.call.args[:1] if base.call else ()
            is_tensor = [binder.cpp_types[binder.cpp_names[key]] == "Tensor" for key in needed]
            yield name, call(*(inputs[0] if wanted else 3 for wanted in is_tensor))
    if binder := pairing.binder_of("from_pretrained"):
        weight = torch.linspace(-2, 2, 15).view(5, 3)
        yield "from_pretrained", call(weight)
        for name, cpp_name in binder.cpp_names.items():
            if name in binder.defaults:
                other = _other_value(name, binder.defaults[name], binder.cpp_types[cpp_name])
                yield "from_pretrained", call(weight, **{"freeze": False, name: other})


def _with_given_tensors(pairing: ApiPairing, bases: Sequence[Sample]) -> Iterator[Sample]:
    """Yields scripts that show whether a module leaves the tensor that it was made from alone."""
    holding = [base.construction for base in bases if _holds_tensor(base.construction)]
    starts = [Sample(None, cast(given, torch.float32)) for given in holding[:1]]
    plain = cast(bases[0].construction, torch.float32)
    pretrained = [m for m in own_methods(pairing, bases[0]) if m[0] == "from_pretrained"]
    starts += [Sample(None, plain, (method,)) for method in pretrained[:2]]
    for start in starts:
        for change in ((), (("freeze", Call()), ("to", call(torch.float64)))):
            yield replace(start, script=(*start.script, *change, ("given_tensors", Call())))


def _with_changed_options(pairing: ApiPairing, base: Sample) -> Iterator[Sample]:
    """Changes each option that Python keeps as a plain attribute, before a call in each mode."""
    assert base.construction
    attributes = vars(pairing.python.target(*base.construction.args, **base.construction.kwargs))
    for option in options_in(pairing):
        now = attributes.get(option.name, ...)
        is_plain = isinstance(now, bool | int | float | str | None)
        if is_plain and option.name in pairing.switches.keys() - _SHAPING:
            for value in [value for value in option.values(base)[0] if value != now][:1]:
                change = "set_options", call(**{option.name: value})
                yield replace(base, script=(change,))
                yield replace(base, script=(change, ("train", call(False))))


def _holds_tensor(given: Call | None) -> bool:
    return bool(given and list(tensors_in((given.args, dict(given.kwargs)))))


def scripts(pairing: ApiPairing, bases: Sequence[Sample]) -> Iterator[Sample]:
    """Yields the scripts of an API: in float32, and most of them on its first sample."""
    base = bases[0]
    if not (pairing.constructor and base.call):
        return
    base = Sample(cast(base.call, torch.float32), cast(base.construction, torch.float32))
    assert base.call
    forward, clone = ("forward", base.call), ("clone", Call())
    yield replace(base, script=(forward, ("train", call(False)), clone))
    doubled = ("to", call(torch.float64)), ("zero_grad", call(False)), ("reload", Call())
    yield replace(base, script=doubled, call=cast(base.call, torch.float64))
    for method in own_methods(pairing, base):
        yield replace(base, script=(forward, method))
    yield from _with_given_tensors(pairing, bases)
    if pairing.switches:
        yield from _with_changed_options(pairing, base)
