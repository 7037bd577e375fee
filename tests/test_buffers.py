"""End to end, on projects/buffers: raw buffers, with no libtorch, and under the sanitizers."""

import re
import shutil

import pytest

RIGHT = """result written array one_buffer_twice matrix span two_outputs audio short_audio vector bytes
byte_pointer normalized trace"""


@pytest.mark.parametrize("name", RIGHT.split())
def test_a_right_kernel_agrees(buffers, name):
    case = buffers.cases[f"right_{name}"]
    assert (case["status"], case["caveats"]) == ("agree", []), case


@pytest.mark.parametrize(
    ("name", "detail"),
    [
        ("bytes", r"Python '\\\\xff', C\+\+ '\\udcff'"),
        ("audio", "of 1440000 values differ"),
        ("result", "32 of 32 values differ"),
        ("untouched", r"C\+\+ leaves `out` as it was"),
        ("idle", r"C\+\+ leaves `out` as it was"),
        ("past_the_end", "writes up to 12 bytes past its end"),
        ("guard_copied", "writes up to 4 bytes past its end"),
        ("not_added", "32 of 32 values differ"),
        ("before_the_start", "writes up to 4 bytes before its start"),
        ("overflow", r"Python 1, C\+\+ nan"),
        ("normalized", r"Python 2, C\+\+ 1"),
    ],
)
def test_a_wrong_kernel_differs(buffers, name, detail):
    [found] = buffers.cases[f"wrong_{name}"]["differences"]
    assert re.search(detail, found["detail"]), found


def test_a_size_reaches_the_kernel_through_its_integer(buffers):
    [found] = buffers.cases["wrong_tail"]["differences"]
    assert found["case"] == "(torch.zeros([1]), torch.tensor([-1.1]), 1)"


def test_a_tap_is_located_without_libtorch(buffers):
    [found] = buffers.cases["wrong_tapped"]["differences"]
    assert "buffers.h:" in found["cpp_line"] and found["diagnosis"]["proven"]


def test_memory_that_was_never_written_shows_in_a_second_call(buffers):
    case = buffers.cases["wrong_unset"]
    assert case["status"] == "differ" and "--parity-sanitize" in " ".join(case["notes"])


def test_a_wrong_dtype_or_layout_is_refused_by_name(buffers):
    messages = [buffers.cases[f"absent_{name}"]["message"] for name in ("dtype", "strides")]
    assert messages == [
        "argument 2 (x): C++ takes a buffer of float32, not of float64",
        "argument 2 (x): C++ takes a buffer, and this one is not contiguous",
    ]


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_a_sanitizer_names_the_line(plain, buffers, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    chosen = "past_the_end or undefined or right_written or right_short_audio or absent_dtype"
    run = plain.run(plain.root / "buffers", "--parity-sanitize", "-k", chosen, CXX=compiler)
    statuses = {name: case["status"] for name, case in run.cases.items()}
    assert sorted(statuses.values()) == ["absent", "agree", "agree", "crash", "crash"], run.output
    [overflow], [undefined] = (
        run.cases[n]["differences"] for n in ("wrong_past_the_end", "undefined")
    )
    assert "heap-buffer-overflow, in a write of 4 bytes" in overflow["detail"]
    assert "signed integer overflow" in undefined["detail"]
    assert "out[i] = 2 * x[i % n]" in run.output and "return n * 2" in run.output
    assert "Shadow bytes" not in run.output and "#0 0x" not in run.output
    assert buffers.cases["undefined"]["status"] == "agree"


def test_a_source_of_its_own_gets_its_line_and_a_square_buffer_a_caveat(plain):
    (folder := plain.root / "own source").mkdir()
    (folder / "k.h").write_text("float total(const float* x, int rows, int columns);\n")
    (folder / "k.c").write_text(
        "float total(const float* x, int rows, int columns) {\n  float sum = 0;\n"
        "  for (int i = 0; i < rows * rows; ++i) sum += x[i];\n  return sum;\n}\n"
    )
    (folder / "test_k.py").write_text("""import torch, parity
suite = parity.Suite(cpp=["k.h", "k.c"], libtorch=False)
for name, sizes in {"square": (3, 3), "oblong": (4, 3)}.items():
    inputs = [(torch.ones(sizes), *sizes)]
    suite.function(name, python=lambda x, *_: x.sum().item(), cpp="total", inputs=inputs, vary="size")
""")
    cases = plain.run(folder, "--parity-sanitize").cases
    assert cases["oblong"]["differences"][0]["cpp_line"].endswith("k.c:3")
    assert "give them different sizes" in cases["square"]["caveats"][0]


def test_an_assert_after_the_first_write_is_no_refusal(buffers):
    assert buffers.cases["right_early_assert"]["unsupported"]
    [found] = buffers.cases["wrong_late_assert"]["differences"]
    assert "in the middle of its work" in found["detail"]
