"""Says what went wrong with each weight that a port's own loader did not get right."""

from collections.abc import Mapping

from parity.core.model.mismatch import Blame
from parity.core.model.observation import Outcome
from parity.core.values.snapshot import Snapshot
from parity.ports.locate.relations import relation

Tensors = Mapping[str, Snapshot]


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
    for mismatch in built.mismatches:
        if built.cpp and mismatch.aspect == "init":
            name = mismatch.where
            reason = _diagnosis(name, built.python.parameters, built.cpp.parameters[name], rebuilt)
            built.findings.describe(mismatch, blame=Blame(name, reason))
