"""Which buffer is an input, an output or scratch. Python plays a port that returns nothing."""

from functools import partial

import numpy as np
import pytest
import torch
from mimic import checked, judged

from parity import call
from parity.core.model.errors import CaseError
from parity.engine.sides.parameters import unread_parameters

a, b, c = torch.randn(3, 12, generator=torch.Generator().manual_seed(0))
KINDS = pytest.mark.parametrize("kind", [torch.clone, np.array], ids=["tensor", "array"])
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")


def zeros(count=12):
    return torch.zeros(count)


def writing(**formulas):
    """A kernel of (first, second, third) that assigns each formula's value to that parameter."""

    def kernel(first, second, third):
        buffers = {"first": first, "second": second, "third": third}
        with torch.no_grad():
            values = {name: formula(first, second, third) for name, formula in formulas.items()}
            for name, value in values.items():
                buffers[name][:] = value

    return kernel


def run(python, port, *arguments, **keywords):
    return checked(python, port, *arguments, **{"vary": False, **keywords})


def details(result):
    assert result.status == "differ", result
    return "\n".join(f"{item.where}: {item.detail}" for item in result.differences)


def product(first, second, third):
    return second * third


@KINDS
def test_a_result_fills_the_buffer_that_python_does_not_read(kind):
    given = [kind(each) for each in (zeros(), a, b)]
    assert run(product, writing(first=product), *given).status == "agree"
    assert "C++ has this result in `second`" in details(
        run(product, writing(second=product), *given)
    )


@KINDS
def test_an_input_has_to_stay_as_python_leaves_it(kind):
    port = writing(first=product, third=lambda *given: 0 * given[2])
    assert details(run(product, port, *map(kind, (zeros(), a, b)))).startswith("third: 12 of 12")


@KINDS
def test_scratch_is_not_compared_and_a_note_says_so(kind):
    def python(first, second, third):
        return 2 * third

    given = [kind(each) for each in (zeros(), zeros(), a)]
    right = run(python, writing(first=python, second=product), *[given[0], kind(b), given[2]])
    assert right.status == "agree" and "not compared: what C++ writes to `second`" in str(
        right.notes
    )
    assert "and not in `first`" in details(run(python, writing(second=python), *given))


def test_a_saved_value_arrives_as_given():
    def python(first, second, third):
        return 1 - third.tanh() ** 2

    port = writing(first=lambda _, saved, x: 1 - saved**2)
    assert run(python, port, zeros(), a.tanh(), a).status == "agree"
    assert run(python, port, zeros(), b.tanh(), a).status == "differ"


def test_a_result_stands_for_an_input_if_no_other_buffer_fits():
    def python(first, second, third):
        return first + third

    assert run(python, writing(first=python), a, zeros(5), b).status == "agree"
    assert run(python, writing(first=product), a, zeros(1), b).status == "differ"
    assert run(python, writing(), a, zeros(5), b).status == "differ"


def test_several_results_take_their_buffers_from_left_to_right():
    def python(first, second, third):
        return first + third, 2 * third

    total, twice = (lambda x, _, y: x + y), (lambda x, _, y: 2 * y)
    assert run(python, writing(first=total, second=twice), a, zeros(), b).status == "agree"
    assert run(python, writing(first=twice, second=total), a, zeros(), b).status == "differ"


@pytest.mark.parametrize(
    "wrap", [lambda y: (y,), lambda y: {"y": y}, lambda y: (y, None, None, None)]
)
def test_a_result_may_lie_in_a_container(wrap):
    def python(first, second, third):
        return wrap(second * third)

    assert run(python, writing(first=product), zeros(), a, b).status == "agree"
    assert run(python, writing(third=product), zeros(), a, b).status == "differ"


@KINDS
def test_a_buffer_that_python_fills_and_returns_stands_for_itself(kind):
    def python(first, second, third):
        second[:] = 2 * third
        return second

    port = writing(first=lambda *given: given[2], second=lambda *given: 2 * given[2])
    assert run(python, port, *map(kind, (zeros(), zeros(), a))).status == "agree"


def test_an_original_that_does_nothing_makes_no_buffer_scratch():
    assert (
        run(lambda first, second, third: None, writing(first=product), zeros(), a, b).status
        == "differ"
    )


def fills(first, second, third):
    first[:] = second * third


def fills_in_steps(first, second, third):
    first.copy_(second).mul_(third)


def fills_by_halves(first, second, third):
    torch.mul(second[:6], third[:6], out=first[:6])
    first.view(2, 6)[1] = second[6:] * third[6:]


def asks_for_its_form(first, second, third):
    return (torch.zeros_like(first) + second * third).view(first.shape)


ADDING = writing(first=lambda out, x, y: out + x * y)


@pytest.mark.parametrize(
    "python", [product, fills, fills_in_steps, fills_by_halves, asks_for_its_form]
)
def test_a_kernel_that_adds_to_its_output_fails_however_the_original_is_written(python):
    python = torch.no_grad()(python)
    assert run(python, writing(first=product), zeros(), a, b).status == "agree"
    result = run(python, ADDING, zeros(), a, b)
    assert "return `first + ...`" in details(result) and not result.waivable


@pytest.mark.parametrize("python", [product, fills])
def test_an_array_is_poisoned_too(python):
    assert "`first + ...`" in details(run(python, ADDING, zeros().numpy(), a.numpy(), b.numpy()))


def test_the_original_can_say_that_a_kernel_adds():
    assert "C++ adds to `first`" in details(run(product, ADDING, c, a, b))
    assert run(lambda out, x, y: out + x * y, ADDING, c, a, b).status == "agree"


def test_a_poison_shows_what_a_maximum_would_pass_over():
    def python(first, second, third):
        return second.abs()

    port = writing(first=lambda out, x, _: torch.fmax(out, x.abs()))
    assert "large numbers" in run(python, port, zeros(), a, b).differences[0].variation


def test_an_integer_output_is_poisoned():
    def python(first, second, third):
        return (second > 0).long()

    def sets_ones(first, second, third):
        first[second > 0] = 1

    assert run(python, writing(first=python), zeros().long(), a, b).status == "agree"
    assert run(python, sets_ones, zeros().long(), a, b).status == "differ"


def returns_early(first, second, third):
    if second.any():
        writing(first=product)(first, second, third)


def test_every_call_is_poisoned():
    inputs = [(zeros(), a, b), call(zeros(), second=zeros(), third=b)]
    assert (
        judged("function", product, returns_early, inputs=inputs[:1], vary=False).status == "agree"
    )
    assert judged("function", product, returns_early, inputs=inputs, vary=False).status == "differ"


def test_a_variation_is_poisoned():
    def skips_one(first, second, third):
        if len(first) > 1:
            writing(first=product)(first, second, third)

    [found] = run(product, skips_one, zeros(), a, zeros(), vary="size").differences
    assert "changed to 1" in found.variation and "nan" not in found.case


@pytest.mark.parametrize(
    "read",
    [
        lambda x: torch.tensor(x.tolist()),
        lambda x: torch.from_numpy(np.array(x.detach().numpy())),
        lambda x: x[:],
        lambda x: torch.stack([x])[0],
    ],
)
def test_any_way_to_read_a_tensor_makes_it_an_input(read):
    def python(first, second, third):
        third.sum()
        return read(first)

    assert run(python, writing(second=lambda x, *_: x), a, zeros(), b).status == "agree"


def test_the_outputs_of_a_trace_are_poisoned():
    class Original:
        def step(self, first, second, third):
            return second * third

    def port(kernel):
        return lambda: type("Port", (), {"step": staticmethod(kernel)})()

    calls = [("step", zeros(), a, b)] * 2
    assert judged("trace", Original, port(writing(first=product)), calls=calls).status == "agree"
    assert "`first + ...`" in details(judged("trace", Original, port(ADDING), calls=calls))


def test_a_fault_of_the_second_call_is_not_laid_on_the_poison():
    made = []

    def port(first, second, third):
        made.append(None)
        writing(first=lambda *given: len(made) * product(*given))(first, second, third)

    assert run(product, port, zeros(), a, b).waivable == ("repeat",)


def test_which_parameters_a_function_leaves_unread():
    def kernel(unused, sized, filled, index, read, enclosed, passed):
        filled[:] = read[index] * len(sized) * sized.shape[0]
        return [enclosed for _ in read], print(passed)

    assert unread_parameters(partial(kernel)) == {"unused", "sized", "filled"}
    assert unread_parameters(lambda x: locals()) == unread_parameters(np.add) == set()


def by_backward(first, second, third):
    second.requires_grad_().tanh().backward(third.detach())
    return second.grad


def by_a_sum(first, second, third):
    second.requires_grad_().tanh().backward(third)
    return 0 + second.grad


def by_grad(first, second, third):
    return torch.autograd.grad(second.requires_grad_().tanh(), second, third)


def by_a_copy(first, second, third):
    leaf = second.detach().requires_grad_()
    (leaf.tanh() * third).sum().backward()
    return leaf.grad


@pytest.mark.parametrize("python", [by_backward, by_a_sum, by_grad, by_a_copy])
def test_an_original_may_call_autograd_itself(python):
    right = writing(first=lambda _, x, up: up / x.cosh() ** 2)
    assert run(python, right, zeros(), a, b).status == "agree"
    wrong = writing(first=lambda _, x, up: up * (1 - x.tanh()))
    assert "values differ" in details(run(python, wrong, zeros(), a, b))


def test_a_trace_says_how_its_original_gets_a_gradient():
    class Original:
        def step(self, x):
            return torch.autograd.grad(x.sum(), x)

    with pytest.raises(CaseError, match=r"call requires_grad_\(\) in the original"):
        judged("trace", Original, Original, calls=[("step", a.clone().requires_grad_())])


@pytest.mark.parametrize("python", [by_backward, by_a_copy])
def test_its_gradients_are_not_taken_for_those_of_its_result(python):
    assert run(python, lambda _, x, up: up / x.cosh() ** 2, zeros(), a, b).status == "agree"


def test_an_original_may_branch_inside_torch():
    def python(first, second, third):
        return torch.ops.higher_order.cond(
            second.sum() < 1e9, torch.mul, torch.add, (second, third)
        )

    python = torch.no_grad()(python)
    assert run(python, writing(first=product), zeros(), a, b).status == "agree"
    assert run(python, writing(third=product), zeros(), a, b).status == "differ"
