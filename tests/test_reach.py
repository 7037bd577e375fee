"""End to end, with no libtorch: sizes from the code, refusals as in C, and lines that never ran."""

import shutil

import pytest
from conftest import PROJECTS

LINES = (PROJECTS / "sizes" / "kernels.h").read_text().splitlines()


def line_of(mark):
    return next(number for number, text in enumerate(LINES, 1) if text.endswith(f"// {mark}"))


@pytest.fixture(scope="module")
def sizes(plain):
    return plain.run(shutil.copytree(PROJECTS / "sizes", plain.root / "sizes"))


@pytest.mark.parametrize(
    ("name", "smallest", "mark"), [("total", "n=5040", "tiled"), ("counter", "steps=90", "wraps")]
)
def test_a_branch_that_no_fixed_size_takes_is_reached(sizes, name, smallest, mark):
    right, [found] = sizes.cases[f"right_{name}"], sizes.cases[f"wrong_{name}"]["differences"]
    assert (right["status"], right["unreached"], right["left_out"]) == ("agree", [], [])
    assert found["variation"] == smallest
    assert found["cpp_line"].endswith(f"kernels.h:{line_of(mark)}")


@pytest.mark.parametrize(
    ("name", "words"),
    [("code", "returns 2, and writes"), ("exit", "exits with status 1"), ("assert", "kAssert")],
)
def test_a_kernel_may_refuse_a_size_as_c_does(sizes, name, words):
    case = sizes.cases[name]
    assert case["status"] == "agree", case["differences"]
    [refusal] = case["unsupported"]
    assert refusal.startswith("n=7: ") and words in refusal


@pytest.mark.parametrize(("name", "status"), [("abort", "crash"), ("code_after_writing", "differ")])
def test_what_only_looks_like_a_refusal_fails(sizes, name, status):
    case = sizes.cases[name]
    assert (case["status"], case["differences"][0]["variation"]) == (status, "n=7")
    assert case["unreached"] == []


def test_a_pass_names_the_lines_that_never_ran_but_no_refusal(sizes):
    first = line_of("halved")
    places = [place.rpartition("/")[2] for place in sizes.cases["one_mode"]["unreached"]]
    assert places == [f"kernels.h:{first}", f"kernels.h:{first + 2}"]
    assert f"one_mode: agrees, but kernels.h:{first}-{first + 2} never ran" in sizes.output
    assert (sizes.cases["both_modes"]["unreached"], sizes.cases["both_modes"]["status"]) == (
        [],
        "agree",
    )


def test_a_pass_names_the_branch_that_the_original_never_took(sizes):
    lines = (PROJECTS / "sizes" / "test_kernels.py").read_text().splitlines()
    note = (
        f"in the original, test_kernels.py:{lines.index('        return x / 2 + 1') + 1} never ran"
    )
    assert note in sizes.cases["one_mode"]["notes"]
    assert not any("never ran" in each for each in sizes.cases["both_modes"]["notes"])


@pytest.mark.parametrize(
    ("name", "words"), [("untold_scratch", "length of `scratch`"), ("unfit_output", "not fit")]
)
def test_a_guess_that_is_unsure_is_not_tried(sizes, name, words):
    case = sizes.cases[name]
    assert case["status"] == "agree", case["differences"]
    assert any(words in note and "function of sizes" in note for note in case["left_out"])
