"""Exit 0 means that every check ran and none found a fault. Python plays the port."""

import ast
import itertools
import random
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest
import torch
import torch.nn.functional as F
from mimic import checked, function, judged
from torch import nn

import parity
from parity.core.model.errors import AbsentInCpp, BuildError, CaseError, WorkerLost
from parity.core.model.findings import Findings
from parity.core.model.mismatch import Mismatch, Unequal
from parity.core.model.notes import Doubt, Topic
from parity.core.model.observation import Observation, Outcome
from parity.core.model.result import Excuse, Result, Waiver
from parity.engine.tally import Provenance, Tally
from parity.judge.refusals import is_deliberate
from parity.judge.verdict import Failure, Grounds, missing_waivers, verdict
from parity.libtorch.expectations import Expectation
from parity.report.sentences import SENTENCES
from parity.report.terminal import describe, summary

SOURCE = Path(parity.__file__).parent
x = torch.randn(3, 8, generator=torch.Generator().manual_seed(0))


def twice(x):
    return 2 * x


def checks_of(result):
    return {difference.check for difference in result.differences}


def passes(result, xfail=None):
    suite = parity.Suite()
    suite.function("case", python=twice, cpp=twice, inputs=[(x,)], xfail=xfail)
    [declared] = suite
    return Expectation(declared, [], False).verdict(result).outcome == "pass"


@pytest.mark.parametrize(
    ("grounds", "status"),
    [
        (Grounds(), "agree"),
        (Grounds([Failure("differ"), Failure("crash", "size")]), "crash"),
        (Grounds([Failure("differ"), Failure("crash", "size")], allow=["size"]), "differ"),
        (Grounds([Failure("timeout", "size")], allow=["size"]), "agree"),
        (Grounds([Failure("differ")], allow=get_args(Waiver)), "differ"),
        (Grounds(doubts=[Doubt.ALL_NAN()]), "unproven"),
        (Grounds([Failure("differ", "layout")], [Doubt.ALL_NAN()], ["unproven"]), "differ"),
        (Grounds(has_inexpressible_call=True, allow=["unproven"]), "absent"),
        (Grounds(stopped_by=WorkerLost("hangs", timed_out=True)), "timeout"),
        (Grounds(stopped_by=AbsentInCpp()), "absent"),
        (Grounds(stopped_by=BuildError()), "build_error"),
        (Grounds(stopped_by=KeyError()), "error"),
    ],
)
def test_the_status_follows_from_its_grounds(grounds, status):
    assert verdict(grounds) == status


def test_a_stale_library_has_a_waiver_of_its_own():
    stale = Doubt.STALE_LIBRARY(library="libacme.a", source="norm.cpp")
    assert missing_waivers(Grounds(doubts=[stale], allow=["unproven"])) == ["stale"]
    assert missing_waivers(Grounds(doubts=[stale], allow=["stale"])) == []


def attributes_used_in(path):
    return {n.attr for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.Attribute)}


def test_only_the_judge_can_mark_a_finding_and_nothing_can_remove_one():
    used = {path.relative_to(SOURCE): attributes_used_in(path) for path in SOURCE.rglob("*.py")}
    calls_excuse = {path for path in used if "findings.excuse(" in (SOURCE / path).read_text()}
    assert {path.parts[0] for path in calls_excuse} == {"judge"}
    assert [str(path) for path, names in used.items() if "_faults" in names] == ["engine/tally.py"]
    assert {name for name in vars(Findings) if not name.startswith("_")} == {
        *("add", "add_first", "describe", "excuse", "standing", "excused")
    }
    with pytest.raises(AttributeError):
        Outcome(None, Observation()).mismatches = []


@pytest.mark.parametrize("seed", range(40))
def test_a_finding_counts_unless_an_excuse_or_allow_marks_it_and_then_it_stays(seed):
    draw = random.Random(seed)
    allow = draw.sample(get_args(Waiver), 7)
    suite = parity.Suite(allow=allow)
    suite.function("case", python=twice, cpp="unused", inputs=[(1,)])
    [case] = [declared.load() for declared in suite]
    [trial] = case.trials()
    tally = Tally(case, lambda *_: None, "cpu")
    agreeing = Outcome(trial.steps[0], Observation(2), Observation(2), 0)
    tally.add_trial(trial, [agreeing])
    counts, kept = False, set()
    for check in draw.sample([None, *get_args(Waiver)], 2):
        outcome = replace(agreeing, findings=Findings([Mismatch("output", "", Unequal(2, 3))]))
        outcome.findings.describe(outcome.mismatches[0], where="described")
        if excuse := draw.choice([None, draw.choice(get_args(Excuse))]):
            outcome.findings.excuse(excuse, outcome.mismatches)
        tally.add_checked(trial, outcome, Provenance(check))
        mark = excuse or ("allow" if check in allow else "")
        counts |= not mark
        kept.add((check or "", mark))
    result = tally.result(Result("case", "case", "cpu", "error"))
    assert result.status == ("differ" if counts else "agree")
    assert {(d.check, d.excuse) for d in (*result.differences, *result.excused)} == kept


def test_each_note_has_a_sentence():
    assert {topic for kind in Topic.__subclasses__() for topic in kind} == SENTENCES.keys()


def raw(tensor):
    """As a kernel reads it that ignores strides."""
    return tensor.as_strided(tensor.shape, torch.empty(tensor.shape).stride(), 0)


def test_a_failure_prints_its_waiver_and_the_summary_counts_it():
    failed = checked(twice, lambda x: 2 * raw(x), x)
    assert (failed.status, checks_of(failed)) == ("differ", {"layout"})
    assert 'allow="layout"' in describe(failed, declared_at="", rerun="")
    waived = checked(twice, lambda x: 2 * raw(x), x, allow="Layout")
    assert (waived.status, waived.waived, waived.differences) == ("agree", {"layout": 1}, ())
    lines = summary([waived])
    assert lines[1] == "1 finding waived by `allow`: 1 layout"
    assert lines[2].startswith("case: waived layout: with `x` transposed")


def test_a_waiver_hides_no_other_kind_and_no_call_of_the_users():
    relu = lambda x: raw(x).where(raw(x) > 0, 0)  # noqa: E731
    result = checked(torch.relu, relu, x.detach(), vary=True, allow="layout")
    assert checks_of(result) == {"nonfinite"}
    assert 'allow=["layout", "nonfinite"]' in describe(result, declared_at="", rerun="")
    own = checked(twice, lambda x: 3 * x, x, allow=get_args(Waiver))
    assert (own.status, own.waivable) == ("differ", ())


@pytest.mark.parametrize("where", ["suite", "case"])
def test_an_unknown_waiver_is_refused(where):
    with pytest.raises(ValueError, match=r"`allow` has 'layouts'\. It takes some of repeat"):
        parity.Suite(allow="layouts") if where == "suite" else checked(abs, abs, x, allow="layouts")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(8, 4)

    def forward(self, x):
        return self.fc(x)


class Accumulates(Net):
    before = 0

    def forward(self, x):
        y = self.fc(x) + self.before
        self.before = y.detach()
        return y


class AccumulatesOtherwise(Net):
    before = 0

    def forward(self, x):
        y = self.before + x @ self.fc.weight.t() + self.fc.bias
        self.before = y.detach()
        return y


class RunsOnce(Net):
    has_run = False

    def forward(self, x):
        if self.has_run:
            raise RuntimeError("the workspace is gone")
        self.has_run = True
        return self.fc(x)


class AccumulatesInTraining(Accumulates):
    def forward(self, x):
        return super().forward(x) if self.training else self.fc(x)


@pytest.mark.parametrize(
    ("python", "port", "modes", "checks"),
    [
        (Net, Accumulates, "eval", {"repeat"}),
        (Net, RunsOnce, "eval", {"repeat"}),
        (Accumulates, Net, "eval", {"repeat"}),
        (Net, AccumulatesInTraining, ["eval", "train"], {"repeat"}),
        (Accumulates, AccumulatesOtherwise, "eval", set()),
    ],
)
def test_a_modules_second_call_counts(python, port, modes, checks):
    result = judged("module", python, port, inputs=[(x,)], modes=modes)
    assert (result.status, checks_of(result)) == ("differ" if checks else "agree", checks)


def test_a_held_module_that_keeps_a_state_is_not_laid_on_its_port():
    result = judged("module", Accumulates(), AccumulatesOtherwise, inputs=[(x,)], atol=1e-5)
    assert result.status == "agree" and "original gives other results" in result.left_out[0]


def test_a_function_that_drifts_or_throws_the_second_time_differs():
    calls = itertools.count()
    assert checks_of(checked(twice, lambda x: x * (2.015 if next(calls) else 2), x)) == {"repeat"}
    once = iter([2])
    assert checks_of(checked(twice, lambda x: x * next(once), x)) == {"repeat"}


def test_a_result_that_the_next_call_overwrites_differs_and_a_cached_table_does_not():
    scratch, table = torch.empty(3, 8), torch.arange(8.0)
    result = checked(twice, lambda x: scratch.copy_(2 * x.detach()), x, vary=False)
    assert checks_of(result) == {"aliasing"}
    assert checked(lambda x: torch.arange(8.0), lambda x: table, x).status == "agree"


def test_a_port_that_keeps_a_value_from_its_first_call_differs():
    class Normalizes(Net):
        def forward(self, x):
            return self.fc(x) / x[0, 0].item()

    class Caches(Net):
        scale = None

        def forward(self, x):
            self.scale = self.scale or x[0, 0].item()
            return self.fc(x) / self.scale

    assert checks_of(judged("module", Normalizes, Caches, inputs=[(x,)])) == {"repeat"}
    assert judged("module", Normalizes, Normalizes, inputs=[(x,)]).status == "agree"


def test_a_trace_whose_next_call_overwrites_a_result_differs():
    class Doubler:
        def step(self, x):
            return 2 * x.detach()

    class Reuses:
        def __init__(self):
            self.scratch = torch.empty(3, 8)

        def step(self, x):
            return self.scratch.copy_(2 * x.detach())

    calls = [("step", x), ("step", x + 1)]
    assert checks_of(judged("trace", Doubler, Reuses, calls=calls)) == {"aliasing"}
    assert judged("trace", Doubler, Doubler, calls=calls).status == "agree"


@pytest.mark.parametrize("pick", [torch.minimum, torch.maximum, torch.fmin, torch.fmax])
def test_a_running_extreme_that_starts_from_unwritten_memory_differs(pick):
    def port(start):
        return lambda x: pick(start(x), x.detach())

    def python(x):
        return x.detach().clone()

    assert checked(python, port(torch.empty_like), x, vary=False).status == "differ"
    assert checked(python, port(python), x, vary=False).status == "agree"


@pytest.mark.parametrize(
    ("python", "port"),
    [(twice, lambda x: (2 * x).t().contiguous().t()), (lambda x: x.t().contiguous(), torch.t)],
)
def test_other_strides_fail_only_if_layouts_are_named(python, port):
    result = checked(python, port, x)
    assert result.status == "agree" and "has the right values" in " ".join(result.notes)
    assert checks_of(checked(python, port, x, vary="layout")) == {"layout"}


def test_equal_rows_that_no_solver_takes_are_no_fault_of_layout():
    def port(x):
        return x * 2 if len(x.unique(dim=0)) == len(x) else x * 3

    result = checked(twice, lambda x: port(x.detach()), x, invariants=lambda y: y[0, 0] != y[1, 0])
    assert result.status == "agree" and "undefined" in {item.excuse for item in result.excused}
    expanded = checked(twice, lambda x: x * (2 if all(x.stride()) else 3), x)
    assert "`x` expanded" in expanded.differences[0].variation


@pytest.mark.parametrize(
    ("error", "raised_in", "runtime", "is_refusal"),
    [
        ("x must be square", "/home/me/port.h", "", True),
        ("only rank 2", "", "", True),
        ("shape '[3]' is invalid", "/pytorch/aten/src/ATen/InferSize.h", "", False),
        ("index 3 is out of range", "/venv/torch/include/ATen/core/List.h", "", False),
        ("bad\nException raised from f at /pytorch/aten/src/A.h:9", "/home/me/port.h", "", False),
        ("vector::_M_range_check: __n (which is 3) >= this->size()", "", "", False),
        ("a kernel of this call failed: invalid configuration argument", "", "", False),
        ("CUDA error: invalid configuration argument", "/home/me/kernel.cu", "", False),
        ("Got invalid dimensions for input: x", "", "ONNX Runtime", True),
        ("Non-zero status code returned while running Reshape", "", "ONNX Runtime", False),
    ],
)
def test_an_error_of_cpp_is_a_refusal_only_if_the_port_means_it(
    error, raised_in, runtime, is_refusal
):
    assert (
        is_deliberate(Observation(error=error, raised_in=raised_in, runtime=runtime)) == is_refusal
    )


def asserts(x):
    assert len(x) == 3
    return x.sum(-1)


def checks_with_torch(x):
    torch._check(len(x) == 3)
    return x.sum(-1)


@torch.library.custom_op("verdict::fixed", mutates_args=())
def fixed(x: torch.Tensor) -> torch.Tensor:
    return x.view(3, -1).sum(-1)


@torch.library.custom_op("verdict::checked", mutates_args=())
def checked_operator(x: torch.Tensor) -> torch.Tensor:
    return asserts(x)


@pytest.mark.parametrize(
    ("port", "status"),
    [
        (asserts, "agree"),
        (checks_with_torch, "agree"),
        (lambda x: torch.ops.verdict.checked(x), "agree"),
        (lambda x: x.view(3, 8).sum(-1), "differ"),
        (lambda x: x.reshape(3, 8).sum(-1), "differ"),
        (lambda x: x.sum(-1) + [0, 0, 0, 0][len(x)], "differ"),
        (lambda x: torch.ops.verdict.fixed(x), "differ"),
    ],
)
def test_only_the_ports_own_check_is_a_refusal(port, status):
    result = checked(lambda x: x.detach().sum(-1), lambda x: port(x.detach()), x, vary="size")
    assert result.status == status, result.differences
    assert bool(result.unsupported) or status == "differ"


def test_a_variation_has_nan_in_its_new_memory():
    def port(start):
        return lambda x, beta: beta * (x if beta else start(x)).detach() + x.detach()

    def python(x, beta):
        return (beta * x + x).detach()

    wrong = checked(python, port(torch.empty_like), x, 0.5, vary="values")
    right = checked(python, port(torch.zeros_like), x, 0.5, vary="values")
    assert (wrong.differences[0].variation[:11], right.status) == ("0.0 for 0.5", "agree")


def test_a_backward_pass_may_not_refuse_the_layout_that_autograd_gives_it():
    class Picky(torch.autograd.Function):
        forward = staticmethod(lambda _, x: 2 * x)

        @staticmethod
        def backward(_, gradient):
            assert gradient.is_contiguous()
            return 2 * gradient

    assert "the incoming gradient" in checked(twice, Picky, x).differences[0].variation


def test_opcheck_finds_the_overload_that_a_call_takes():
    port = torch.ops.aten.add
    assert checked(torch.add, port, x, x.flip(0), vary=False).status == "agree"


def test_a_mismatch_beside_a_strided_input_and_other_draws_counts():
    def python(x):
        return x + torch.randn_like(x), 2 * x

    def port(read):
        return lambda x: (x + torch.randn(x.shape), 2 * read(x))

    strided = x.t()
    assert checked(python, port(raw), strided).status == "differ"
    assert checked(python, port(torch.clone), strided).status == "agree"


def test_a_variation_of_a_call_with_other_draws_is_not_made_contiguous():
    def python(x, y):
        return x + torch.randn_like(x), 2 * y

    result = checked(python, lambda x, y: (x + torch.randn(x.shape), 2 * raw(y)), x.t(), x)
    assert checks_of(result) == {"layout"}


@pytest.mark.parametrize("lazy", [torch.conj, torch._neg_view])
@pytest.mark.parametrize("is_strided", [False, True])
def test_a_lazy_view_reaches_the_port_as_it_is(lazy, is_strided):
    def stored(z):
        z = z.conj() if z.is_conj() else z
        return torch._neg_view(z) if z.is_neg() else z

    z = torch.complex(x, x.flip(0))
    given = lazy(z.t() if is_strided else z)
    assert checked(twice, lambda z: 2 * stored(z), given).status == "differ"
    assert checked(twice, lambda z: z.resolve_conj().resolve_neg() * 2, given).status == "agree"


def test_a_port_that_ignores_the_conjugate_bit_fails_under_vary():
    def port(z):
        return 2 * (z.conj() if z.is_conj() else z)

    result = checked(twice, port, torch.complex(x, x.flip(0)), vary="layout")
    assert "lazy conjugate" in result.differences[0].variation


def by_threads(x):
    return x.sum(0) * (1 if torch.get_num_threads() == 1 or len(x) < 100 else 0.25)


def test_the_largest_call_runs_on_several_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    inputs = [(x,), (x.repeat(50, 1),)]
    result = judged("function", lambda x: x.sum(0), by_threads, inputs=inputs, vary=False)
    assert checks_of(result) == {"threads"}
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    result = judged("function", lambda x: x.sum(0), by_threads, inputs=inputs, vary=False)
    assert result.status == "agree" and "OMP_NUM_THREADS is 1" in result.left_out[0]


def test_a_size_that_fails_only_on_several_threads_is_not_waived_as_a_size(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    result = checked(lambda x: x.sum(0), by_threads, x, vary="size", allow="size")
    assert checks_of(result) == {"threads"}


def test_a_trace_runs_on_several_threads(monkeypatch):
    class Sums:
        def __init__(self, add=lambda x: x.sum(0)):
            self.add = add

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    calls = [("add", x), ("add", x.repeat(50, 1))]
    assert checks_of(judged("trace", Sums, lambda: Sums(by_threads), calls=calls)) == {"threads"}


def test_a_large_call_keeps_its_checks_and_names_what_is_left_out():
    large = torch.rand(1500, 1500)
    right = checked(lambda x: x.detach().sum(0), lambda x: x.detach().sum(0), large)
    assert right.status == "agree" and "all layouts but one" in " ".join(right.left_out)
    assert f"case: {right.left_out[0]}" in summary([right])
    calls = itertools.count()
    drifts = checked(lambda x: x.detach()[0] * 1, lambda x: x.detach()[0] + next(calls), large)
    assert checks_of(drifts) == {"repeat"}
    strided = checked(lambda x: x.detach().sum(0), lambda x: raw(x.detach()).sum(0), large)
    assert checks_of(strided) == {"layout"}


class Scaled(Net):
    def __init__(self, scale):
        super().__init__()
        self.register_buffer("scale", scale)

    def forward(self, x):
        return self.fc(x) * self.scale


@pytest.mark.parametrize(
    ("ours", "built", "checks"),
    [
        ([0.25] * 4, [0.5] * 4, {"constants"}),
        ([0.25] * 4, [1.0] * 4, {"constants"}),
        ([0.25] * 4, [0.25] * 4, set()),
        ([0.1, 0.2, 0.3, 0.4], [1.0] * 4, set()),
    ],
)
def test_a_wrong_constant_that_the_copy_would_hide_differs(ours, built, checks):
    sides = (lambda values=values: Scaled(torch.tensor(values)) for values in (ours, built))
    assert checks_of(judged("module", *sides, inputs=[(x,)])) == checks


def log(x):
    return x.detach().log()


def frozen_bias():
    net = Net()
    net.fc.bias.requires_grad_(False)
    return net


UNPROVEN = {
    "all NaN": lambda: checked(log, lambda x: x.detach().sqrt(), -x.abs()),
    "or an empty one": lambda: checked(twice, torch.exp, x[:0]),
    "the constant 0.0": lambda: checked(torch.relu, lambda x: 2 * x.relu(), -x.abs()),
    "both sides refuse 2 of 3": lambda: judged(
        "function", torch.det, torch.det, inputs=[(x,), (x.t(),), (x[:, :3],)]
    ),
    "a gradient is asked for": lambda: checked(
        twice,
        lambda x: (x * 2).flip(0),
        x[0].clone().requires_grad_(),
        normalize=lambda y: y.sort()[0],
    ),
    "an output of zeros would pass": lambda: checked(torch.sigmoid, torch.tanh, x, atol=10),
    "frozen in Python only: fc.bias": lambda: judged("module", frozen_bias, Net, inputs=[(x,)]),
}


@pytest.mark.parametrize("reason", UNPROVEN)
def test_a_case_that_proves_nothing_fails(reason):
    result = UNPROVEN[reason]()
    assert result.status == "unproven" and reason in result.message and not passes(result)
    assert 'allow="unproven"' in describe(result, declared_at="", rerun="")


def test_an_unproven_case_passes_only_when_that_is_allowed():
    result = checked(log, lambda x: x.detach().sqrt(), -x.abs(), allow="unproven")
    assert (result.status, result.waived) == ("unproven", {"unproven": 1})
    assert passes(result) and not passes(result, xfail="it is wrong")


class ForInference(Net):
    @torch.no_grad()
    def forward(self, x):
        return self.fc(x)


@pytest.mark.parametrize(("port", "status"), [(ForInference, "agree"), (Net, "unproven")])
def test_a_frozen_original_is_proof_enough_for_inference(port, status):
    result = judged("module", lambda: Net().requires_grad_(False), port, inputs=[(x,)])
    assert result.status == status


def test_a_normalize_that_returns_nothing_is_an_error():
    with pytest.raises(CaseError, match="`normalize` returns None"):
        checked(torch.sigmoid, torch.tanh, x, normalize=lambda y: y.tolist().sort())


@pytest.mark.parametrize(
    "typo",
    [lambda x: x.tpyo(), lambda x: tpyo(x), lambda x: x.softmax(dmi=0)],  # noqa: F821
)
def test_a_typo_in_the_original_is_no_refusal(typo):
    def port(x, k):
        return F.relu(x) * [1, 2][k]

    inputs = [(x, 0), (x, 1), (x, 2)]
    with pytest.raises(CaseError, match=r"The original raises (Attribute|Name|Type)Error"):
        judged("function", lambda x, k: port(x, k) if k < 2 else typo(x), port, inputs=inputs)


def narrow():
    return nn.Sequential(nn.Linear(8, 8), nn.SiLU()).bfloat16().requires_grad_(False)


class SiLU(nn.Module):
    def forward(self, x):
        return x * x.sigmoid()


@pytest.mark.parametrize(
    ("error", "status"),
    [(WorkerLost("crashes"), "crash"), (KeyError(), "unproven"), (None, "agree")],
)
def test_a_check_of_layers_that_cannot_finish_fails(monkeypatch, error, status):
    def broken(*_):
        if isinstance(error, WorkerLost):
            return error
        raise error

    def port():
        return nn.Sequential(narrow()[0], SiLU())

    if error:
        monkeypatch.setattr("mimic.Mimic.recorded_step", broken)
    assert judged("module", narrow, port, inputs=[(x.bfloat16(),)], vary=False).status == status


def test_nothing_is_left_out_of_a_small_case():
    assert function(twice, lambda x: x + x, x).left_out == ()
