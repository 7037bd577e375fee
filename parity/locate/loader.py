"""Says what went wrong with each weight that a port's own loader did not get right."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache

from parity.judge.compare import Mismatch, compare_values
from parity.locate.relations import relation
from parity.model.case import Checks
from parity.values.snapshot import Snapshot

Tensors = Mapping[str, Snapshot]


def _diagnosis(name: str, python: Tensors, cpp: Snapshot, rebuilt: Callable[[], Tensors]) -> str:
    ours, theirs = python[name].tensor(), cpp.tensor()
    if rebuilt().get(name) != cpp:
        return "the loader dropped it: it is not loaded, and still holds its random initial values"
    if (theirs == theirs.flatten()[0]).all() and theirs.flatten()[0].item() in (0, 1):
        value = theirs.flatten()[0].item()
        return f"the loader dropped it: it is not loaded, and still holds its initial {value:g}"
    if other := next((other for other, tensor in python.items() if tensor == cpp), None):
        return f"the loader gave it the values of {other}"
    return (
        f"it is loaded wrongly: {how}"
        if (how := relation(ours, theirs))
        else "it is loaded with other values"
    )


def loading_faults(
    python: Tensors, cpp: Tensors, build_again: Callable[[], Tensors], checks: Checks
) -> Iterator[Mismatch]:
    """`build_again` constructs the port under another seed, which no loaded value depends on."""
    rebuilt = cache(build_again)
    for name, theirs in cpp.items():
        for mismatch in compare_values("init", name, (), python[name], theirs, checks):
            yield Mismatch(
                "init", name, f"{_diagnosis(name, python, theirs, rebuilt)}; {mismatch.detail}"
            )
