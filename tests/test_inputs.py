"""The shrinker keeps a failure, and printed inputs build the same values again."""

from collections import namedtuple

import numpy as np
import pytest
import torch

import parity
from parity.core.model.calls import call
from parity.core.shrinking import ShrinkPass, shrink
from parity.core.values.placement import stays_on_cpu
from parity.report.inputs import pasted, ramp

Pair = namedtuple("Pair", "first second")
odd = torch.tensor([[torch.nan, -torch.inf, 0.1], [1e-30, 3, -0.0]])
waves = torch.complex(odd, odd.flip(0))
TENSORS = {
    "odd values": odd,
    "negative zeros": -torch.zeros(2),
    "ramp": ramp(odd.double()),
    "no dimension": torch.tensor(2.5, dtype=torch.bfloat16),
    "float8": torch.tensor([0.5, 3]).to(torch.float8_e4m3fn),
    "bool": odd > 1,
    "int32": torch.tensor([1, -2], dtype=torch.int32),
    "transposed": odd.half().t(),
    "transposed row": odd[:1].t(),
    "expanded": odd[:1].expand(2, 3),
    "offset": odd[1],
    "gaps": odd[:, 1::2],
    "empty": odd[:0],
    "empty view": odd.t()[2:2],
    "requires_grad": odd.t().requires_grad_(),
    "on_cpu": parity.on_cpu(odd[1].requires_grad_()),
    "conjugate": waves.t().conj().requires_grad_(),
    "negation": waves.conj().imag,
    "both": torch._neg_view(waves.conj()),
}


def rebuilt(given):
    return eval(pasted(given), {"torch": torch, "parity": parity, "Pair": Pair})


def form_of(tensor):
    flags = tensor.requires_grad, stays_on_cpu(tensor), tensor.is_conj(), tensor.is_neg()
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset(), flags


@pytest.mark.parametrize("tensor", TENSORS.values(), ids=TENSORS)
def test_a_printed_tensor_is_the_same_again(tensor):
    [again] = rebuilt(call(tensor))
    assert form_of(again) == form_of(tensor)
    assert repr(again.tolist()) == repr(tensor.tolist())


def test_containers_arrays_and_keywords_are_the_same_again():
    given = call([1, (2.5,)], {"a": Pair(-float("inf"), None)}, mode="sum", scale=1j)
    assert rebuilt(given) == given
    [array] = rebuilt(call(np.arange(6, dtype=np.int16).reshape(2, 3).T))
    assert (array.tolist(), array.dtype, array.strides) == ([[0, 3], [1, 4], [2, 5]], "i2", (2, 6))


@pytest.mark.parametrize(
    "large", [torch.randn(20, 30).t(), torch.arange(200), torch.randn(200) > 0]
)
def test_a_large_tensor_keeps_its_form_and_says_that_its_values_are_others(large):
    assert form_of(rebuilt(call(large))[0]) == form_of(large)
    assert pasted(call(large)).endswith("# with other values than those that failed")


def without_each(items):
    return (lambda n=n: items[:n] + items[n + 1 :] for n in range(len(items)))


@pytest.mark.parametrize(
    ("limits", "smallest"),
    [({}, "abd"), ({"restarts_until": 100}, "d"), ({"most_tries": 2}, "abcd")],
)
def test_a_pass_restarts_and_stops_as_its_limits_say(limits, smallest):
    failing = {"abcd", "abd", "bd", "d"}
    assert shrink("abcd", [ShrinkPass(without_each, **limits)], failing.__contains__) == smallest


def test_an_edit_that_torch_refuses_is_passed_over():
    def edits(tensor):
        return [lambda: tensor[0, 0, 0], lambda: tensor[0]]

    assert shrink(odd, [ShrinkPass(edits)], lambda tensor: tensor.dim() > 0).shape == (3,)
