"""Gives a port's module the weights of its original, and reads its own under Python's names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from parity.core.model.case import Case
from parity.core.model.errors import CaseError
from parity.core.model.mismatch import Mismatch, Remark
from parity.core.model.observation import Observation, Outcome
from parity.core.values.snapshot import Snapshot
from parity.engine.sides.giving import BATCH_BYTES
from parity.engine.sides.original import Original
from parity.engine.sides.pairing import (
    STATISTICS,
    Pairing,
    cpp_tensors,
    named_tensors,
    pair_weights,
)
from parity.engine.sides.side import HoldsWeights
from parity.judge.compare import compare_values
from parity.judge.rounding import exceeds_rounding

_NO_MODEL = (
    "the weights of `model` were not copied: C++ has no public `model` that is a "
    "torch::nn::Module, and its expression does not take parity::weights()"
)
_NOT_COPIED = "the weights of `model` were not copied, because the two sides disagree about {}"


def _summed(gradients: Sequence[Snapshot]) -> Snapshot | None:
    if len(gradients) < 2:
        return next(iter(gradients), None)
    total = gradients[0].tensor()
    for gradient in gradients[1:]:
        total += gradient.tensor() if gradient.shape == total.shape else gradient.tensor().t()
    return Snapshot.of(total, may_spool=True).placed_as(gradients[0])


def _mode_difference(module: nn.Module, cpp_training: Mapping[str, bool]) -> str:
    for name, part in module.named_modules():
        if cpp_training.get(name, part.training) != part.training:
            subject = f"its {name}" if name else "it"
            if part.training:
                return f"C++ starts {subject} in eval mode, Python in train: `python` lacks eval()"
            return (
                f"C++ starts {subject} in train mode, and Python in eval mode: a forgotten eval()"
            )
    return ""


class WeightLink:
    """Both sides have been constructed. Where either is no module, it links nothing."""

    def __init__(self, case: Case, python: Original, cpp: HoldsWeights, runtime: str) -> None:
        """`runtime` is that of an exported model. Most have their weights built in."""
        assert case.port
        self._case, self._port, self._python, self._cpp = case, case.port, python, cpp
        self.pairing, self._modes_differ = Pairing(), ""
        is_copied = (self._port.kind, self._port.weights) == ("module", "copy")
        is_member = python.module is not python.subject
        # A port that is handed its weights may keep them in any form.
        is_built_in = runtime not in ("", "TorchScript")
        module = None if is_built_in or (self._port.takes and not is_member) else python.module
        description = cpp.describe() if module is not None else None
        if description and description.get("is_member") and self._port.kind == "module":
            description = None  # a wrapper, whose `forward` need not be that of its member
        if module is not None and description:
            self.pairing = pair_weights(module, cpp_tensors(description), self._port)
            if (is_member or description.get("is_member")) and self.pairing.mismatches:
                notes = [_NOT_COPIED.format(self.pairing.mismatches[0].where)]
                self.pairing = Pairing(notes=[] if self._port.takes else notes)
            self._modes_differ = _mode_difference(module, description["training"])
            python.use(self.pairing.weights)
            if self._port.weights == "copy" and self.pairing.can_run:
                self._note_constants()
                self._copy_weights()
        elif module is not None and is_member and not self._port.takes:
            self.pairing.notes += [_NO_MODEL] * bool(named_tensors(module))
        elif module is not None and is_copied and named_tensors(module):
            raise CaseError(
                "`cpp` makes no torch::nn::Module, so no weight can be copied by name. Pass it "
                'parity::weights() or parity::weights_file(), or give weights="own" if it loads '
                "its own."
            )
        # Tied in Python, and so far not seen to be in C++.
        self._untied = [weight for weight in self.pairing.weights if weight.is_untied]

    def _note_constants(self) -> None:
        """Copying would hide a wrong constant, which a port without a loader ships."""
        built = self.read(buffers_only=True)
        for weight, tensor in self._python.paired():
            if weight.name in built and weight.is_saved and not weight.name.endswith(STATISTICS):
                pair = self._python.snapshot_as_cpp(weight, tensor), built[weight.name]
                found = compare_values("init", "", (), *pair, self._case.checks)
                if pair[1].tensor().any() and any(exceeds_rounding(*pair, m) for m in found):
                    self.pairing.notes.append(
                        f"the copy replaced other values that C++ gives its buffer {weight.name}"
                    )

    def _copy_weights(self) -> None:
        batch, size = {}, 0
        # A buffer that no checkpoint holds is the port's own to compute.
        for weight, tensor in self._python.paired():
            for link in weight.links if weight.is_saved else ():
                batch[link.cpp_name] = link.transform(tensor.detach())
                size += batch[link.cpp_name].nbytes
                if size > BATCH_BYTES:
                    self._cpp.load(batch)
                    batch, size = {}, 0
        self._cpp.load(batch)

    def read_training(self) -> dict[str, Mapping[str, Any]]:
        theirs, weights = self._cpp.read_training(), self.pairing.weights
        return {w.name: theirs[name] for w in weights if (name := w.links[0].cpp_name) in theirs}

    def read(self, *, buffers_only: bool = False) -> dict[str, Snapshot]:
        return self._by_python_names(self._cpp.read(buffers_only=buffers_only))

    def _by_python_names(self, tensors: Mapping[str, Snapshot]) -> dict[str, Snapshot]:
        names = ((weight.name, weight.links[0].cpp_name) for weight in self.pairing.weights)
        return {name: tensors[cpp_name] for name, cpp_name in names if cpp_name in tensors}

    def translate(self, cpp: Observation) -> None:
        changed = self._by_python_names({**cpp.parameters, **cpp.buffers})
        kinds = {weight.name: weight.kind for weight in self.pairing.weights}
        cpp.parameters = {n: value for n, value in changed.items() if kinds[n] == "parameter"}
        cpp.buffers = {n: value for n, value in changed.items() if kinds[n] == "buffer"}
        gradients = {}
        for weight in self.pairing.weights:
            reached = [grad for link in weight.links if (grad := cpp.param_grad.get(link.cpp_name))]
            gradients[weight.name] = _summed(reached)
            # `head->weight = embedding->weight` ties them, and leaves the old one registered.
            if len(reached) == 1 and weight in self._untied:
                self._untied.remove(weight)
        cpp.param_grad = gradients

    def untied(self) -> list[Mismatch]:
        """Once the steps have run. Only their gradients can show a tie that was assigned."""
        return [
            Mismatch("names", link.name, Remark(f"tied to {w.name} in Python, but separate in C++"))
            for w in (self._untied if self._port.kind == "module" else ())
            for link in w.links[1:]
        ]

    def name_the_mode(self, outcome: Outcome) -> None:
        """Once the outcome is settled, for a module that starts in another mode on each side."""
        step, cpp, text = outcome.step, outcome.cpp, self._modes_differ
        if not (text and self._port.kind == "module" and step and step.mode == "as_built" and cpp):
            return
        if outcome.mismatches or not outcome.is_conclusive or outcome.python.drew != cpp.drew:
            outcome.mismatches.insert(0, Mismatch("state", "training", Remark(text)))
        else:
            outcome.notes += (f"{text}, which changes nothing in these calls",)
