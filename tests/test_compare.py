import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from parity.core.model.case import Case, Checks, Step, Trial
from parity.core.model.findings import Findings
from parity.core.model.observation import Observation, Outcome
from parity.core.values.seeding import isolated
from parity.core.values.snapshot import Snapshot
from parity.core.values.wire import Packed
from parity.engine.replay import Replayer
from parity.judge.compare import TOLERANCES, compare_construction, compare_step
from parity.judge.uninitialised import excuse_uninitialised
from parity.report.wording import detail


def snapshot(values, dtype=torch.float32):
    return Snapshot.of(torch.tensor(values, dtype=dtype))


def excused(trial, sides):
    [step] = trial.steps
    outcome = Outcome(step, *sides, 0, findings=Findings(compare_step(*sides, [], Checks())))
    with isolated(0, torch.float32):
        excuse_uninitialised({0: outcome}, Replayer(Case(None, None, None), trial, "cpu"))
    return outcome


def details(python, cpp, **checks):
    found = compare_step(Observation(python), Observation(cpp), [], Checks(**checks))
    return [(mismatch.where, detail(mismatch)) for mismatch in found]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([dtype for dtype in TOLERANCES if dtype != torch.complex32][2:]),
    st.floats(-1e6, 1e6) | st.sampled_from([math.nan, math.inf, -math.inf]),
    st.sampled_from([0, 3e-8, 3e-7, 3e-6, 3e-5, 1e-2, math.nan, -math.inf]),
    st.booleans(),
)
def test_with_a_tolerance_the_verdict_is_that_of_assert_close(dtype, value, error, is_relative):
    python = torch.tensor([value], dtype=dtype)
    cpp = torch.tensor([value + error * (value if is_relative else 1)], dtype=dtype)
    try:
        torch.testing.assert_close(cpp, python, equal_nan=True)
        agrees = True
    except AssertionError:
        agrees = False
    rtol, atol = TOLERANCES[dtype]
    assert agrees == (not details(Snapshot.of(python), Snapshot.of(cpp), rtol=rtol, atol=atol))


def test_integers_compare_exactly_whatever_the_tolerance():
    python, cpp = (snapshot([2**60, 2**60 + step], torch.int64) for step in (0, 1))
    expected = f"1 of 2 values differ; worst at [1]: Python {2**60}, C++ {2**60 + 1}"
    expected += (
        "\nhint: integers compare exactly, so `rtol` and `atol` do not apply; return floats instead"
    )
    assert details(python, cpp, atol=10, rtol=1) == [("", expected)]
    assert details(10**18, 10**18 + 1, atol=10)


def test_every_differing_value_is_listed_by_its_path():
    python = [snapshot(1.0, torch.bfloat16), {"a": 1.0, "b": None}, snapshot([1.0])]
    cpp = [snapshot(2.0, torch.bfloat16), {"a": 1.5}, Snapshot.of(torch.ones(1).to_sparse())]
    assert [where for where, _ in details(python, cpp, atol=0)] == [
        "[0]",
        "[1]['a']",
        "[1]['b']",
        "[2]",
    ]


def test_no_gradient_equals_zeros_and_nothing_else():
    def aspects(gradient):
        python, cpp = (Observation(param_grad={"w": side}) for side in (gradient, None))
        return [mismatch.aspect for mismatch in compare_step(python, cpp, [], Checks())]

    assert (aspects(snapshot([0.0])), aspects(snapshot([1e-9]))) == ([], ["param_grad"])


def test_a_backward_pass_that_only_one_side_refuses():
    [mismatch] = compare_step(Observation(), Observation(backward_error="no"), [], Checks())
    assert (mismatch.aspect, mismatch.where) == ("refusal", "backward")


def test_the_order_of_parameters_is_compared():
    one = snapshot([1.0])
    python, cpp = (Observation(parameters=dict.fromkeys(names, one)) for names in ("ab", "ba"))
    [mismatch] = compare_construction(python, cpp, Checks(initial_weights=True))
    assert mismatch.aspect == "names" and "order" in detail(mismatch)


@pytest.mark.parametrize("view", [torch.t, lambda t: t[1:, ::2], lambda t: t[:1].expand(3, 4)])
def test_a_copy_keeps_its_strides(view):
    tensor = view(torch.arange(12.0).view(3, 4))
    copy, leaf = Packed.of(tensor, torch.float64, True, False).materialize("cpu", torch.float64)
    copy.sum().backward()
    assert (
        copy.stride() == tensor.stride() and copy.equal(tensor.double()) and leaf.grad.eq(1).all()
    )


@pytest.mark.parametrize(("python", "is_excused"), [(torch.empty, True), (torch.zeros, False)])
def test_only_uninitialised_memory_is_excused(python, is_excused):
    step = Step((2,), arg_names=("size",))
    trial = Trial(python, (step,), torch.float32)
    sides = Observation(snapshot([0.0, 0.0])), Observation(snapshot([1.0, 1.0]))
    outcome = excused(trial, sides)
    assert (not outcome.mismatches) == is_excused


def test_uninitialised_integers_are_excused_even_if_they_held_the_mark():
    step = Step((1,), kwargs={"dtype": torch.int64}, arg_names=("size",))
    trial = Trial(torch.empty, (step,), torch.float32)
    sides = [Observation(snapshot([value], torch.int64)) for value in (2**63 - 1, 5)]
    outcome = excused(trial, sides)
    assert not outcome.mismatches


@pytest.mark.parametrize(("dtype", "cpp"), [(torch.uint8, [0, 1]), (torch.int64, [0, 9])])
def test_a_true_largest_integer_is_not_taken_for_the_mark(dtype, cpp):
    python = [torch.iinfo(dtype).max, 1]
    step = Step()
    trial = Trial(lambda: torch.tensor(python, dtype=dtype), (step,), torch.float32)
    sides = [Observation(snapshot(side, dtype)) for side in (python, cpp)]
    outcome = excused(trial, sides)
    assert outcome.mismatches
