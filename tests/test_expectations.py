"""Known differences match narrowly, and nothing unexplained passes."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch

from parity.core.model.declarations import Declaration
from parity.core.model.errors import FileFormatError
from parity.core.model.result import Difference, Result, Run
from parity.libtorch.apis.catalogue import catalogue
from parity.libtorch.expectations import Expectation
from parity.libtorch.known import BUNDLED, NEWEST_TORCH, assumed_torch, bundled_known, read_known
from parity.report.terminal import assumption

ENTRY = """format = 1
[[difference]]
id = "rank"
kind = "refusal"
apis = ["F::a"]
aspects = ["refusal"]
when = "input.ndim == 1"
detail = "dimensions"
torch = ">=2.11,<2.14"
cause = "C++ demands a batch."
"""
REFUSAL = Difference("refusal", "", "C++ raises: 2 dimensions", error="2 dimensions")


@pytest.fixture
def read(tmp_path):
    def read(text=ENTRY, version="2.13.0+cpu"):
        (tmp_path / "known.toml").write_text(text)
        return read_known(tmp_path / "known.toml", version)

    return read


def outcome(known, status, *found, row_says_no=False, **declared):
    declaration = replace(Declaration("t", "F::a", Path(), 1, None, "derived"), **declared)
    expectation = Expectation(declaration, known, row_says_no)
    differences = [
        replace(d, cause=expectation.explain(d, {"input": torch.ones([1] * rank)}))
        for d, rank in found
    ]
    return expectation.verdict(
        Result("t", "F::a", "cpu", status, differences=tuple(differences))
    ).outcome


def test_a_known_difference_is_expected_of_the_bundled_suite_only(read):
    assert outcome(read(), "differ", (REFUSAL, 1)) == "xfail"
    assert outcome(read(), "differ", (REFUSAL, 1), source="user") == "fail"


@pytest.mark.parametrize(
    "new",
    [
        (REFUSAL, 2),
        (replace(REFUSAL, aspect="output"), 1),
        (replace(REFUSAL, error="another"), 1),
        (replace(REFUSAL, python_raises=True), 1),
        (replace(REFUSAL, is_fatal=True), 1),
    ],
)
def test_a_known_difference_hides_no_new_one(read, new):
    assert outcome(read(), "differ", (REFUSAL, 1), new) == "fail"


def test_a_stale_entry_fails_but_only_on_its_versions(read):
    assert outcome(read(), "agree") == "fail"
    assert outcome(read(version="2.14.0.dev1+cpu"), "agree") == "pass"


@pytest.mark.parametrize("status", ["error", "build_error"])
def test_an_error_is_never_expected(status):
    assert outcome([], status, xfail="any", row_says_no=True) == "fail"


def test_a_wrong_twin_that_passes_fails_the_run():
    twin = {"source": "self_check", "planted": frozenset({"refusal", "output"})}
    assert outcome([], "agree", **twin) == outcome([], "differ", (REFUSAL, 1), **twin) == "fail"
    assert (
        outcome([], "differ", (REFUSAL, 1), (replace(REFUSAL, aspect="output"), 1), **twin)
        == "pass"
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('when = "input.ndim == 1"', "", "would cover every sample"),
        ("input.ndim == 1", "input.ndim ==", "entry 1 .rank.: invalid syntax"),
        ('["refusal"]', '["refused"]', "'refused' - at `..aspects.0.`"),
        ('["F::a"]', '"F::a"', "entry 1 .rank.: Expected `array`, got `str` - at `..apis`"),
        ("detail =", "details =", "unknown field `details`"),
        ("cause =", "# cause =", "missing required field `cause`"),
        ('["F::a"]', "[]", "length >= 1 - at `..apis`"),
        ('["F::a"]', "[1]", "Expected `str`, got `int` - at `..apis.0.`"),
        (ENTRY, "format = 1\ndifference = [1]", "at `..difference.0.`"),
        (">=2.11,<2.14", "2.13", "Invalid specifier"),
        ("format = 1", "format = 2", "format = 1"),
        ('"rank"', "rank", "line 3"),
    ],
)
def test_a_faulty_file_is_refused(read, old, new, message):
    with pytest.raises(FileFormatError, match=message):
        read(ENTRY.replace(old, new))


def test_the_bundled_entries_name_real_apis():
    labels = catalogue().keys()
    assert {api for entry in read_known(BUNDLED, "2.13.0") for api in entry.apis} <= labels


def test_a_newer_torch_assumes_the_newest_known_differences_and_says_so(read, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.99.0.dev20270101+cpu")
    assert bundled_known() == read_known(BUNDLED, NEWEST_TORCH)
    expectation = Expectation(Declaration("t", "F::a", Path(), 1, None, "derived"), read(), False)
    fixed = Result("t", "F::a", "cpu", "agree")
    assert expectation.verdict(fixed).outcome == "pass"
    assert (
        expectation.verdict(replace(fixed, status="differ", differences=(REFUSAL,))).outcome
        == "fail"
    )
    run = Run(
        "2.99.0",
        (replace(fixed, notes=tuple(expectation.gone(fixed))),),
        assumed_torch=assumed_torch(),
    )
    said, gone = assumption(run)
    assert f"the known differences of {NEWEST_TORCH} were assumed" in said
    assert gone == "F::a: assumed, but no longer shows: rank"


def test_an_entry_covers_another_form_only_if_it_says_so(read):
    crash = replace(REFUSAL, is_fatal=True)
    for text, is_covered in ((ENTRY, False), (ENTRY + "any_form = true\n", True)):
        assert read(text)[0].covers(crash, {"input": torch.ones(1)}) == is_covered


@pytest.mark.parametrize(("side", "expected"), [("C++", "xfail"), ("Python", "fail")])
def test_a_crash_of_the_original_is_never_expected(side, expected):
    crash = Difference("output", "", "crashes", is_fatal=True, side=side)
    assert outcome([], "crash", (crash, 1), source="user", xfail="the port is wrong") == expected


@pytest.mark.parametrize(
    ("listed", "holds_on"),
    [
        ("", ["cpu", "cuda:1", "stand_in"]),
        ('" CUDA"', ["cuda:1"]),
        ('"accelerators"', ["cuda:1", "stand_in"]),
        ('"plug_ins", "cpu"', ["cpu"]),
    ],
)
def test_an_entry_may_be_limited_to_some_devices(read, listed, holds_on):
    [entry] = read(f"{ENTRY}devices = [{listed}]")
    assert list(filter(entry.holds_on, ["cpu", "cuda:1", "stand_in"])) == holds_on
