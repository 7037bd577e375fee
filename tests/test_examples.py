"""Each example passes as it stands, and shows a realistic fault that is planted in its C++."""

import importlib.util
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
HAS_TRANSFORMERS = bool(importlib.util.find_spec("transformers"))
FAULTS = {
    "vocabulary/vocabulary.h": ("size + step - 1", "size + step"),
    "image_text/collate.h": ("kThumbnails = 1", "kThumbnails = 0"),
    "buckets/buckets.h": ("std::ceil(", "std::round("),
    "evaluation_loop/loop.cpp": (
        "sampler_epochs[loader] = epoch",
        "if (batch_counts_[loader]) sampler_epochs[loader] = epoch",
    ),
    "c_kernel/rmsnorm.c": ("  for (; i < n; ++i) sum += x[i] * x[i];\n", ""),
    "custom_operator/swish.cpp": ("incoming = gradient.contiguous()", "incoming = gradient"),
    "llama/llama.h": ("variance + 1e-6", "variance + 1e-5"),
    "distilgpt2/gpt2.h": (', "tanh"', ""),
}
QUICK = ("c_kernel", "custom_operator", "llama")
OTHERS = ("vocabulary", "image_text", "buckets", "evaluation_loop", "distilgpt2")


def right_and_wrong(runner, names):
    folder = runner.root / f"with {names[0]}"
    for name in names:
        shutil.copytree(EXAMPLES / name, folder / name)
    right = runner.run(folder)
    assert right.status == 0, right.output
    for name, (text, fault) in FAULTS.items():
        if (file := folder / name).exists():
            assert text in file.read_text()
            file.write_text(file.read_text().replace(text, fault))
    return right, runner.run(folder)


@pytest.fixture(scope="module")
def quick_examples(runner, faults):
    return right_and_wrong(runner, QUICK)


@pytest.fixture(scope="module")
def other_examples(runner, faults):
    return right_and_wrong(runner, OTHERS)


@pytest.fixture
def faulty(quick_examples):
    return quick_examples[1]


@pytest.fixture
def wrong(other_examples):
    return other_examples[1]


def test_the_quick_examples_pass(quick_examples):
    cases = quick_examples[0].cases.values()
    assert [case["status"] for case in cases] == ["agree"] * (2 + HAS_TRANSFORMERS)


def test_the_other_examples_pass(other_examples):
    cases = other_examples[0].cases
    assert [case["status"] for case in cases.values()] == ["agree"] * (5 + HAS_TRANSFORMERS)
    assert cases["padded_vocabulary"]["samples"] == 26_480


def test_a_size_that_is_a_multiple_already(wrong):
    first = wrong.cases["padded_vocabulary"]["differences"][0]
    assert (first["call"], first["detail"]) == ("padded_vocabulary(1, 1)", "Python 1, C++ 2")


def test_a_forgotten_thumbnail(wrong):
    differences = wrong.cases["collate"]["differences"]
    assert differences[0]["call"] == "collate([Sample(before=[2], has_image=True, after=[2])])"
    found = {(d["where"], d["detail"]) for d in differences}
    assert ("['token_ids']", "Python int64[1, 2562], C++ int64[1, 2306]") in found
    assert ("", "in C++, the invariant an_image_takes_2560_tokens is not met") in found


def test_rounding_in_place_of_a_ceiling(wrong):
    assert {d["where"] for d in wrong.cases["resolve"]["differences"]} == {"['output']"}
    assert wrong.cases["speech_model"]["status"] == "agree"


def test_an_epoch_that_misses_an_empty_loader(wrong):
    [difference] = wrong.cases["evaluation_loop"]["differences"]
    assert (difference["where"], difference["detail"]) == ("calls[2][1]", "Python 0, C++ -1")


def test_a_forgotten_tail_shows_at_another_size(faulty):
    [found] = faulty.cases["rmsnorm"]["differences"]
    assert found["variation"].startswith("the size 64 changed to")


def test_an_incoming_gradient_that_is_taken_for_contiguous(faulty):
    [found] = faulty.cases["swish"]["differences"]
    assert found["variation"].startswith("the incoming gradient transposed")


@pytest.mark.skipif(not HAS_TRANSFORMERS, reason="needs the `transformers` extra")
def test_the_exact_gelu_in_place_of_the_tanh_one(wrong):
    [difference] = wrong.cases["distilgpt2"]["differences"]
    assert difference["where"] == "transformer.h.0.mlp.act"


@pytest.mark.skipif(not HAS_TRANSFORMERS, reason="needs the `transformers` extra")
def test_a_wrong_epsilon_in_a_plain_struct_in_bfloat16(faulty):
    [found] = faulty.cases["llama"]["differences"]
    assert found["where"] == "calls[0].model.model.layers.0.input_layernorm"
    assert "modeling_llama.py:" in found["python_line"] and "llama.h:" in found["cpp_line"]
    assert found["diagnosis"] == {
        "text": "C++ adds 1e-05 where Python adds 1e-06. With that change, all 5 calls agree.",
        "proven": True,
    }
