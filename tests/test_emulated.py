"""End to end: CUDA kernels run on the stand-in, which finds what a GPU may hide."""

import linecache
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
CLANG = shutil.which("clang++") or shutil.which("clang++-19")
ON_THE_STAND_IN = "--parity-device=stand_in"
RIGHT = """sum_in_a_tree sum_by_shuffles sum_in_one_warp sum_by_cub sum_in_the_last_block
    sum_by_atomics double_after_a_return double_by_a_factor_that_all_store double_as_vectors
    double_in_16_bits double_by_votes double_through_a_table double_with_allowed_shared aliases"""
RACES = {
    "sum_without_a_barrier": "`all` of 256 bytes: thread 0 of block 0 writes it and thread 1 of",
    "sum_in_lockstep": "do not run in lockstep",
    "sum_of_lost_updates": "thread 0 of block 1 reads it, and nothing orders two blocks",
    "double_and_overwrite": "thread 0 of block 0 reads it and thread 1 of block 0 writes it",
    "double_by_tickets": "atomically changes it and thread 1 of block 0 reads it",
    "double_with_block_atomics": "atomic within a block only",
    "double_with_two_barriers": "waits at one barrier, and thread 32 of block 0 at another",
}
HAZARDS = {
    "double_past_the_end": "thread 64 of block 0 reads 4 bytes just past the end of a tensor",
    "double_past_a_shared_array": "writes 4 bytes just past the end of the shared array `small`",
    "double_with_too_few_bytes": "the dynamic shared memory of 64 bytes",
    "double_from_the_host": "reads the host's memory",
    "double_from_a_static": "reads the host's memory",
    "double_copied_backwards": "the direction of this copy",
    "double_misaligned": "must be aligned to 8 bytes",
    "double_of_unwritten_shared": "`never` of 256 bytes, which nothing has written",
    "double_of_unwritten_output": "a tensor of 256 bytes, which nothing has written",
    "double_with_a_barrier_for_some": "a barrier that thread 32 of block 0 passes by",
    "double_from_beyond_the_mask": "lane 16, which is not in its mask 0x0000ffff",
    "double_on_too_many_threads": "its blocks have 2048 threads",
    "double_on_no_blocks": "its grid has 0 blocks",
    "double_with_too_much_shared": "needs 65536 bytes of shared memory",
    "double_beyond_its_bounds": "__launch_bounds__ allow 64",
}


def text_of(place):
    file, _, number = place.rpartition(":")
    return linecache.getline(file, int(number)).strip()


@pytest.fixture(scope="module", params=["g++", pytest.param("clang", marks=pytest.mark.long)])
def cases(request, runner):
    if request.param == "clang" and not CLANG:
        pytest.skip("clang is not installed")
    compiler = {"CXX": CLANG} if request.param == "clang" else {}
    return runner.run(runner.root / "emulated", ON_THE_STAND_IN, **compiler).cases


@pytest.mark.parametrize("name", RIGHT.split())
def test_a_right_kernel_agrees(cases, name):
    assert cases[name]["status"] == "agree", cases[name]


@pytest.mark.parametrize("name", [*RACES, *HAZARDS])
def test_a_hazard_fails_with_its_lines(cases, name):
    found = cases[name]["differences"][0]
    assert cases[name]["status"] == "differ" and (RACES | HAZARDS)[name] in found["detail"]
    lines = [found["cpp_line"], *([found["other_cpp_line"]] if name in RACES else [])]
    assert all(text_of(line).endswith(f"// {name}") for line in lines)


def test_a_wrong_value_gets_its_line_and_its_cause(cases):
    found = cases["double_by_three"]["differences"][0]
    assert text_of(found["cpp_line"]).endswith("// double_by_three")
    assert "multiplies by 3" in found["diagnosis"]["text"] and found["diagnosis"]["proven"]


def test_a_local_that_was_never_set_spoils_the_first_call(cases):
    found = cases["sum_from_an_unset_local"]["differences"][0]
    assert (found["fact"], found["check"]) == ("values", "")


def test_a_line_of_a_kernel_that_never_ran_is_named(cases):
    [line] = cases["double_unless_huge"]["unreached"]
    assert text_of(line).endswith("// double_unless_huge")


@pytest.mark.parametrize(
    ("name", "what", "code"),
    [
        ("double_in_ptx", "inline PTX", "asm volatile"),
        ("caught_cublas", "cuBLAS", "cublasHandle_t"),
    ],
)
def test_what_cannot_run_is_refused_by_its_name_and_its_line(cases, name, what, code):
    start, _, rest = cases[name]["message"].partition(", at ")
    assert (cases[name]["status"], start) == ("error", f"The stand-in cannot run {what}")
    assert code in text_of(rest.partition(". That is a limit")[0])


def test_a_port_cannot_hide_a_race_by_catching_its_exception(cases):
    assert cases["caught_race"]["differences"][0]["fact"] == "hazard"


def right_and_wrong(runner, example, file, text, fault):
    folder = Path(shutil.copytree(EXAMPLES / example, runner.root / example))
    right = runner.run(folder, ON_THE_STAND_IN)
    assert right.status == 0, right.output
    code = (folder / file).read_text()
    assert text in code
    (folder / file).write_text(code.replace(text, fault))
    return right, runner.run(folder, ON_THE_STAND_IN)


def test_a_missing_barrier_in_the_example_gets_both_lines(runner, faults):
    barrier = "__syncthreads();  // or the next reduction would overwrite it"
    right, wrong = right_and_wrong(runner, "cuda_kernel", "softmax.cu", barrier, "")
    assert right.cases["softmax"]["variations"]["agree"] > 50
    found = wrong.cases["softmax"]["differences"][0]
    lines = {text_of(found[key]) for key in ("cpp_line", "other_cpp_line")}
    assert lines == {"partial[threadIdx.x] = own;", "const float whole = partial[0];"}
    assert "and in      softmax.cu:" in wrong.output


@pytest.mark.long
def test_a_fault_in_inline_source_gets_the_line_of_the_python_file(runner):
    _, wrong = right_and_wrong(runner, "kernel_bench", "solution.py", "1e-5f", "1e-3f")
    found = wrong.cases["rmsnorm"]["differences"][0]
    assert "y[i] = x[i] * scale * gain[i]" in text_of(found["cpp_line"])
    assert "adds 0.001" in found["diagnosis"]["text"] and found["diagnosis"]["proven"]
