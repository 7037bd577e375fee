"""The search: its parts alone, and the command on a few APIs."""

import json
import subprocess
import sys
from random import Random

import pytest
import torch

from parity.core.model.calls import Sample, call
from parity.core.model.errors import ParityError
from parity.core.values.snapshot import Snapshot
from parity.libtorch.apis.catalogue import find_checkable
from parity.libtorch.apis.nn.adapter import Adapter
from parity.libtorch.explore.edits import fingerprint, tensors_of
from parity.libtorch.explore.hunt import Fuzzer
from parity.libtorch.explore.paste import IMPORTS, case_text, sample_in
from parity.libtorch.explore.preconditions import is_defined
from parity.libtorch.explore.search import labels_of
from parity.libtorch.explore.shrinking import shrunk

APIS = ["F::hardtanh", "F::relu", "F::dropout2d", "nn.NLLLoss", "StepLR"]
# With nothing known, libtorch's own differences stand in for planted ones.
UNAIDED = """
import sys
from parity.commands import cli
from parity.libtorch.explore import search
search.bundled_known = list
sys.exit(cli.main())
"""


def explore(runner, *arguments, program=("-m", "parity")):
    results = runner.root / "explored.json"
    command = [
        sys.executable,
        *program,
        "explore",
        *APIS,
        "--draws=800",
        f"--json={results}",
        *arguments,
    ]
    done = subprocess.run(
        command, cwd=runner.root, env=runner.environment, capture_output=True, text=True
    )
    return done, {case["api"]: case for case in json.loads(results.read_text())["cases"]}


@pytest.fixture(scope="module")
def unaided(runner, faults):
    return explore(runner, "--seed=1", program=("-c", UNAIDED))


def test_it_finds_each_kind_and_goes_on_past_a_crash(unaided):
    done, cases = unaided
    assert done.returncode == 1, done.stderr
    details = {
        api: " ".join(d["detail"] for d in case["differences"]) for api, case in cases.items()
    }
    assert "Python raises: ValueError: min_val" in details["F::hardtanh"]
    assert "values differ" in details["F::dropout2d"]
    assert (
        "SIGFPE" in details["torch::optim::StepLR"]
        and "Python 0." in details["torch::optim::StepLR"]
    )
    assert cases["F::relu"]["status"] == "agree"
    assert all(case["valid_draws"] > case["draws"] / 2 for case in cases.values())


@pytest.mark.long
def test_what_it_prints_fails_when_pasted(runner, unaided):
    texts = {d["case"] for case in unaided[1].values() for d in case["differences"]} - {""}
    assert all(text in unaided[0].stdout for text in texts)
    (runner.root / "pasted.py").write_text("\n".join([IMPORTS, *texts]))
    run = runner.run(runner.root, "pasted.py")
    assert len(run.cases) == len(texts)
    assert {case["status"] for case in run.cases.values()} == {"differ", "crash"}


@pytest.mark.long
def test_known_differences_are_no_finds_and_a_seed_repeats(runner, unaided):
    (first, cases), (_, again) = explore(runner, "--seed=2"), explore(runner, "--seed=2")
    assert first.returncode == 0, first.stdout
    assert "parity: compiling" not in first.stderr
    assert cases == again
    assert cases["F::hardtanh"]["differences"][0]["cause"]["id"] == "hardtanh-bounds-check"


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("relu", ["F::relu"]),
        ("nn.ReLU", ["torch::nn::ReLU"]),
        (" torch.optim.sgd ", ["torch::optim::SGD"]),
        ("torch.nn.functional.relu", ["F::relu"]),
    ],
)
def test_an_api_is_named_in_either_language(name, labels):
    assert labels_of([name]) == labels


def test_a_misspelt_api_gets_a_suggestion():
    with pytest.raises(ParityError, match="Is it torch::nn::Conv2d"):
        labels_of(["Conv2"])


@pytest.mark.parametrize(("last", "is_drawn"), [(3, True), (2, False)])
def test_no_draw_leaves_an_index_without_a_bag(last, is_drawn):
    given = call(torch.zeros(3).long(), offsets=torch.tensor([0, last]))
    assert is_defined("EmbeddingBag", Sample(given, call(include_last_offset=True))) == is_drawn
    assert is_defined("EmbeddingBag", Sample(given, call()))


def test_a_sample_shrinks_to_what_matters():
    def differs(sample):
        return sample.call.kwargs.get("beta") == 0 and sample.call.args[0].shape[1] > 1

    small = shrunk(Sample(call(torch.randn(4, 6).double(), beta=0, threshold=3)), False, differs)
    assert case_text("x", find_checkable("F::softplus"), small) == (
        "suite.function(\n    'x',\n    python=F.softplus,\n    inputs=[parity.call(torch.ones([1, 2]), beta=0)],\n)"
    )


@pytest.mark.parametrize(
    "label", ["torch::optim::SGD", "torch::nn::Module", "torch::optim::ReduceLROnPlateauScheduler"]
)
def test_a_printed_script_is_the_sample(label):
    api, choose = find_checkable(label), Random(0).choice
    for sample in (api.draw(choose) for _ in range(20)):
        assert fingerprint(sample_in(case_text("x", api, sample))[0]) == fingerprint(sample)


def test_a_printed_tensor_keeps_its_values_layout_and_identity():
    odd = torch.tensor([[torch.nan, -torch.inf, 0.1], [1e-30, 3, -0.0]])
    inputs = (
        odd,
        odd,
        odd.half().t(),
        odd[:1].expand(2, 3),
        odd > 1,
        odd[:0],
        odd.to(torch.complex128),
    )
    given = Sample(call(*inputs))
    read, _ = sample_in(case_text("x", find_checkable("F::relu"), given))
    assert read.call.args[0] is read.call.args[1]
    for ours, theirs in zip(tensors_of(given), tensors_of(read), strict=True):
        assert (Snapshot.of(ours), ours.stride()) == (Snapshot.of(theirs), theirs.stride())


def test_an_api_that_is_searched_alone_has_the_adapter_of_its_default():
    layer, relu = map(find_checkable, ["torch::nn::TransformerEncoderLayer", "F::relu"])
    fresh = Adapter(layer.api)
    assert relu.entry in Fuzzer(fresh, lambda *_: None).case.helpers
