"""Says what went wrong with each weight that a port's own loader did not get right."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from parity.core.model.case import Checks
from parity.core.model.mismatch import Blame, Mismatch
from parity.core.model.observation import Outcome
from parity.core.values.snapshot import Snapshot
from parity.judge.compare import compare_values
from parity.ports.locate.relations import relation

Tensors = Mapping[str, Snapshot]


def loaded_weights(built: Outcome, checks: Checks) -> Iterator[Mismatch]:
    """Both observations hold all their tensors as `parameters`, under Python's names."""
    assert built.cpp
    misshapen = {mismatch.where for mismatch in built.mismatches}
    for name, theirs in built.cpp.parameters.items():
        if name not in misshapen:
            ours = built.python.parameters[name]
            yield from compare_values("init", name, ("parameters", name), ours, theirs, checks)


def _diagnosis(name: str, python: Tensors, cpp: Snapshot, rebuilt: Tensors) -> str:
    ours, theirs = python[name].tensor(), cpp.tensor()
    if rebuilt.get(name) != cpp:
        return "the loader dropped it: it is not loaded, and still holds its random initial values"
    if (theirs == theirs.flatten()[0]).all() and theirs.flatten()[0].item() in (0, 1):
        value = theirs.flatten()[0].item()
        return f"the loader dropped it: it is not loaded, and still holds its initial {value:g}"
    if other := next((other for other, tensor in python.items() if tensor == cpp), None):
        return f"the loader gave it the values of {other}"
    how = relation(ours, theirs)
    return f"it is loaded wrongly: {how}" if how else "it is loaded with other values"


def explain_loading(built: Outcome, rebuilt: Tensors) -> None:
    """`rebuilt` holds the port's tensors after a construction under another seed."""
    for position, mismatch in enumerate(built.mismatches):
        if built.cpp and mismatch.aspect == "init":
            name = mismatch.where
            reason = _diagnosis(name, built.python.parameters, built.cpp.parameters[name], rebuilt)
            built.mismatches[position] = replace(mismatch, blame=Blame(name, reason))
