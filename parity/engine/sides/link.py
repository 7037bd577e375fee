"""Gives a port's module the weights of its original, and reads its own under Python's names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn

from parity.core.model.case import Case, Port
from parity.core.model.errors import CaseError
from parity.core.model.mismatch import Mismatch
from parity.core.model.notes import Aside, Doubt, Note, Remark
from parity.core.model.observation import Observation, Outcome
from parity.core.values.snapshot import Snapshot
from parity.engine.sides.giving import BATCH_BYTES, giving_weights, modules_in
from parity.engine.sides.original import Original
from parity.engine.sides.pairing import (
    STATISTICS,
    Pairing,
    cpp_tensors,
    named_tensors,
    needs_noise,
    pair_weights,
)
from parity.engine.sides.side import HoldsWeights, MayTakeFile
from parity.judge.compare import compare_values
from parity.judge.rounding import exceeds_rounding


def _summed(gradients: Sequence[Snapshot]) -> Snapshot | None:
    if len(gradients) < 2:
        return next(iter(gradients), None)
    total = gradients[0].tensor()
    for gradient in gradients[1:]:
        total += gradient.tensor() if gradient.shape == total.shape else gradient.tensor().t()
    return Snapshot.of(total, may_spool=True).placed_as(gradients[0])


def _mode_difference(module: nn.Module, cpp_training: Mapping[str, bool]) -> Note | None:
    for name, part in module.named_modules():
        if cpp_training.get(name, part.training) != part.training:
            topic = Remark.STARTS_IN_EVAL if part.training else Remark.STARTS_IN_TRAIN
            return topic(part=name)
    return None


def _is_unwritten(buffer: Snapshot) -> bool:
    """The poison in new memory sets every bit."""
    return bool(buffer.nbytes) and not bytes(buffer.contents()).strip(b"\xff")


def _is_placeholder(cpp: Snapshot, python: Snapshot) -> bool:
    """Whether C++'s buffer only holds the place of values that a checkpoint brings."""
    ours, theirs = python.tensor().flatten(), cpp.tensor()
    is_data = bool((ours != ours[:1]).any())
    return bool((theirs == 0).all() or (is_data and (_is_unwritten(cpp) or (theirs == 1).all())))


def _is_handed_weights(port: Port, cpp: HoldsWeights) -> bool:
    if isinstance(cpp, MayTakeFile):
        return cpp.has_taken_the_file or port.export is not None
    return bool(port.takes)


class WeightLink:
    """Both sides have been constructed. Where either is no module, it links nothing."""

    def __init__(self, case: Case, python: Original, cpp: HoldsWeights, runtime: str) -> None:
        """`runtime` is that of an exported model. Most have their weights built in."""
        assert case.port
        self._case, self._port, self._python, self._cpp = case, case.port, python, cpp
        self.pairing = Pairing()
        self._modes_differ: Note | None = None
        self._replaced: list[Mismatch] = []
        # With `weights="own"`: the port's tensors after a second construction, if some are wrong.
        self.rebuilt: dict[str, Snapshot] = {}
        is_copied = (self._port.kind, self._port.weights) == ("module", "copy")
        is_member = python.module is not python.subject
        # A port that is handed its weights may keep them in any form.
        is_built_in = runtime not in ("", "TorchScript")
        is_handed = _is_handed_weights(self._port, cpp)
        module = None if is_built_in or (is_handed and not is_member) else python.module
        description = cpp.describe() if module is not None else None
        if description and description.get("is_member") and self._port.kind == "module":
            description = None  # a wrapper, whose `forward` need not be that of its member
        if module is not None and description:
            self.pairing = pair_weights(module, cpp_tensors(description), self._port)
            if (is_member or description.get("is_member")) and self.pairing.mismatches:
                notes = [Aside.MODEL_NOT_COPIED(name=self.pairing.mismatches[0].where)]
                self.pairing = Pairing(notes=[] if is_handed else notes)
            self._modes_differ = _mode_difference(module, description["training"])
            python.use(self.pairing.weights)
            if self._port.weights == "copy" and self.pairing.can_run:
                self._replaced = self._other_constants()
                self._copy_weights()
        elif module is not None and is_member and not is_handed:
            if named_tensors(module) and self._port.weights == "copy":
                self.pairing.notes.append(Aside.NO_MODEL())
        elif module is not None and is_copied and named_tensors(module) and not self._port.built:
            raise CaseError(
                "`cpp` makes no torch::nn::Module, so no weight can be copied by name. Pass it "
                'parity::weights() or parity::weights_file(), or give weights="own" if it loads '
                "its own."
            )
        if self._port.built and self._port.weights == "copy" and not is_handed:
            self._require_pairs()
        # Tied in Python, and so far not seen to be in C++.
        self._untied = [weight for weight in self.pairing.weights if weight.is_untied]

    def _require_pairs(self) -> None:
        """Of a port in Python that has not asked for the weights file."""
        has_weights = any(each.state_dict() for each in modules_in(self._python.subject).values())
        if has_weights and not (self.pairing.weights or self.pairing.mismatches):
            raise CaseError(
                "`cpp` makes no torch.nn.Module whose weights can be copied by name. Let it load "
                'parity.weights_file(), or give weights="own" if it loads its own.'
            )

    def _constant_weights(self) -> list[str]:
        """Those of the original on which a port could drop a term, or mix up two elements."""
        paired = {weight.name for weight in self.pairing.weights}
        return [
            f"{holder}.{name}".lstrip(".")
            for holder, module in modules_in(self._python.subject).items()
            for name, tensor in named_tensors(module).items()
            if needs_noise(name, tensor) and (tensor.numel() > 1 or tensor.item() in (0, 1))
            if name in paired or not (paired and module is self._python.module)
        ]

    def _other_constants(self) -> list[Mismatch]:
        """Copying would hide a wrong constant, which a port without a loader ships."""
        built, names = self.read(buffers_only=True), []
        for weight, tensor in self._python.paired():
            if not (weight.name in built and weight.is_saved):
                continue
            ours, theirs = self._python.snapshot_as_cpp(weight, tensor), built[weight.name]
            if weight.name.endswith(STATISTICS):  # Python's have been given random offsets
                is_other = weight.needs_noise and _is_unwritten(theirs)
            else:
                found = compare_values("init", "", (), ours, theirs, self._case.checks)
                declared = self._case.checks.precision
                is_other = any(exceeds_rounding(ours, theirs, each, declared) for each in found)
                is_other = is_other and not _is_placeholder(theirs, ours)
            if is_other:
                names.append(weight.name)
        if not names:
            return []
        # Initial values that are drawn are no constants.
        again = self._constructed_again()
        self._constructed_again()  # under its first seed, as the steps expect it
        return [Mismatch("init", n, Remark.OTHER_CONSTANT()) for n in names if again[n] == built[n]]

    def _constructed_again(self) -> dict[str, Snapshot]:
        """The port's tensors under another seed, on which no loaded or constant value depends."""
        with giving_weights(self._case, self._python.subject, self._cpp):
            self._cpp.construct()
        return self.read()

    def _copy_weights(self) -> None:
        batch, size = {}, 0
        for weight, tensor in self._python.paired():
            if not weight.is_saved:  # no checkpoint holds it, so it is the port's own to compute
                continue
            for link in weight.links:
                batch[link.cpp_name] = link.transform(tensor.detach())
                size += batch[link.cpp_name].nbytes
                if size > BATCH_BYTES:
                    self._cpp.load(batch)
                    batch, size = {}, 0
        self._cpp.load(batch | self._decoys())

    def _decoys(self) -> dict[str, torch.Tensor]:
        """Values for the parameters that only C++ has, which spoil a result that uses them."""
        generator = torch.Generator().manual_seed(0)
        return {
            name: (0.5 + torch.rand(each.shape, generator=generator)).to(each.dtype)
            for name, each in self.pairing.unused.items()
        }

    def report(self, built: Outcome) -> None:
        """Adds what the pairing has found to the outcome of the construction."""
        built.notes += tuple(self.pairing.notes)
        built.replaced = tuple(self._replaced)
        built.findings.add(*self.pairing.mismatches)
        if self._port.weights == "own" and (names := self._constant_weights()):
            built.notes += (Doubt.CONSTANT_WEIGHTS(names=tuple(names)),)
        if self._port.weights == "own" and self.pairing.weights:
            self._compare_loaded(built)

    def _compare_loaded(self, built: Outcome) -> None:
        """Both observations then hold all their tensors as `parameters`, under Python's names."""
        built.python, built.cpp = self._python.state(), Observation(parameters=self.read())
        misshapen = {mismatch.where for mismatch in built.mismatches}
        for name, theirs in built.cpp.parameters.items():
            if name not in misshapen:
                ours, path = built.python.parameters[name], ("parameters", name)
                built.findings.add(
                    *compare_values("init", name, path, ours, theirs, self._case.checks)
                )
        if any(mismatch.aspect == "init" for mismatch in built.mismatches):
            self.rebuilt = self._constructed_again()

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
        """The ties that C++ lacks. Only the steps' gradients can show one that was assigned."""
        if self._port.kind != "module":
            return []
        return [
            Mismatch("names", link.name, Remark.TIED_IN_PYTHON(name=weight.name))
            for weight in self._untied
            for link in weight.links[1:]
        ]

    def finish(self, outcome: Outcome) -> None:
        """Adds to a settled step what the pairing means for it."""
        if outcome.cpp and outcome.cpp.is_differentiable and outcome.python.is_differentiable:
            outcome.notes += tuple(self.pairing.doubts_in_training)
        self._name_the_mode(outcome)

    def _name_the_mode(self, outcome: Outcome) -> None:
        """Says of a settled outcome that its module starts in another mode on each side."""
        step, cpp, mode = outcome.step, outcome.cpp, self._modes_differ
        if not (mode and self._port.kind == "module" and step and step.mode == "as_built" and cpp):
            return
        if outcome.mismatches or not outcome.is_conclusive or outcome.python.drew != cpp.drew:
            outcome.findings.add_first(Mismatch("state", "training", mode))
        else:
            outcome.notes += (Aside.HARMLESS_MODE(mode=mode),)
