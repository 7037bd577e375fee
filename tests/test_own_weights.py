"""`export`, weights that a port loads by itself, and parameters that only the port has."""

import pytest
import torch
import torch.nn.functional as F
from mimic import judged
from safetensors.torch import save_file
from torch import nn

from parity.core.model.errors import CaseError

x = torch.randn(5, 6, generator=torch.Generator().manual_seed(0))
KINDS = pytest.mark.parametrize(
    ("kind", "calls"), [("module", {"inputs": [(x,)]}), ("trace", {"calls": [("forward", x)]})]
)


def norm():
    return nn.LayerNorm(6)


def trained():
    made = norm()
    made.load_state_dict({"weight": x[0], "bias": x[1]})
    return made


def export(model, path):
    save_file({"both": torch.stack([model.weight, model.bias]).detach()}, path)


class Loaded(nn.Module):
    def __init__(self, weights, count=2):
        super().__init__()
        self.affine = list(weights["both"])[:count]

    def forward(self, x):
        return F.layer_norm(x, [6], *self.affine)


@KINDS
def test_an_export_shows_a_term_that_constant_weights_would_hide(kind, calls):
    assert judged(kind, norm, Loaded, export=export, **calls).status == "agree"
    no_shift = judged(kind, norm, lambda weights: Loaded(weights, 1), export=export, **calls)
    assert no_shift.status == "differ"


@KINDS
def test_constant_weights_of_its_own_prove_nothing(kind, calls):
    result = judged(kind, norm, norm, weights="own", **calls)
    assert result.status == "unproven"
    assert "equal in weight, bias" in result.message and "`export=`" in result.message
    assert judged(kind, trained, trained, weights="own", **calls).status == "agree"
    assert judged(kind, trained, norm, weights="own", **calls).status == "differ"


def test_one_random_number_is_no_constant_weight():
    def head():
        torch.manual_seed(0)
        return nn.Linear(6, 1)

    assert judged("module", head, head, weights="own", inputs=[(x,)]).status == "agree"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"export": "model.bin"}, "must be a function"),
        ({"export": export, "weights": "own"}, "leave out"),
        ({"export": lambda model, path: None}, "has to write a file"),
        ({"export": lambda model, path: model.typo}, "`export` raises AttributeError"),
    ],
)
def test_a_faulty_export_is_an_error_of_the_case(keywords, message):
    with pytest.raises(CaseError, match=message):
        judged("module", norm, Loaded, inputs=[(x,)], **keywords)


class WithSpare(nn.LayerNorm):
    def __init__(self, is_used=False):
        super().__init__(6)
        self.spare, self.is_used = nn.ParameterDict({"shift": torch.zeros(6)}), is_used

    def forward(self, x):
        return super().forward(x) + (self.spare["shift"] if self.is_used else 0)


def test_a_parameter_that_only_the_port_has_can_be_waived_if_it_is_unused():
    def run(port, **keywords):
        return judged("module", norm, port, inputs=[(x,)], **keywords)

    [extra] = run(WithSpare).differences
    assert "rename={'spare.shift': None}" in extra.detail
    waived = run(WithSpare, rename={"spare": None})
    assert waived.status == "agree" and "`rename` leaves out C++'s spare.shift" in waived.notes
    assert run(lambda: WithSpare(is_used=True), rename={"spare": None}).status == "differ"
    with pytest.raises(CaseError, match="'spear', which Python lacks"):
        run(WithSpare, rename={"spear": None})
