"""End to end, with no libtorch: buffers' roles, other types, bare C, and the examples in C."""

import shutil
from pathlib import Path

import pytest

from parity.build.codegen.unit import included_files
from parity.core.model.case import Project

ROOT = Path(__file__).parents[1]
FAULTS = {
    "c_training/net.c": [
        ("(1 - h * h)", "(1 - h)"),
        ("    y[row] = 0;\n", ""),
        (" + 0.01f * w[i]", ""),
    ],
    "other_program/classify.c": [("0.01f * row[i]", "0.2f * row[i]")],
}
KERNELS = """
#include <stdio.h>
typedef struct { float gain[4]; } Scaler;
void scaler_open(Scaler* s, const char* path) {
  FILE* file = fopen(path, "rb");
  if (fread(s, sizeof *s, 1, file)) fclose(file);
}
void over_input(float* out, float* x, float* y, int n) { while (n--) x[n] *= y[n]; }
void behind_a_const(const float* unused, float* out, float* x, int n) { while (n--) out[n] = 2 * x[n]; }
float with_scratch(float* work, const float* x, int n) {
  for (int i = 0; i < n; ++i) work[i] = x[i] + (i ? work[i - 1] : 0);
  return work[n - 1];
}
"""
TEST_OF_KERNELS = '''
import torch, parity
suite = parity.Suite(cpp="kernels.c", libtorch=False, cpp_source="""
struct Gain : Scaler {
  Gain(std::string path, bool applies) : applies(applies) { scaler_open(this, path.c_str()); }
  void forward(float* out, const float* x) { for (int i = 0; i < 4; ++i) out[i] = applies ? x[i] * gain[i] : x[i]; }
  bool applies;
};""")
out, (x, y) = torch.zeros(4), torch.randn(2, 4, generator=torch.Generator().manual_seed(0))
def function(name, python, *arguments):
    suite.function(name, python=python, cpp=name.partition("_")[2], inputs=[(*arguments, 4)])
function("differ_over_input", lambda out, x, y, n: x * y, out, x, y)
function("agree_behind_a_const", lambda unused, out, x, n: 2 * x, y, out, x)
function("agree_with_scratch", lambda work, x, n: x.sum().item(), out, x)
class Gain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(4))
    def forward(self, out, x):
        return x * self.gain
def export(model, path):
    model.gain.detach().numpy().tofile(path)
for name, applies in {"agree_export": "true", "differ_export": "false"}.items():
    cpp = f"Gain(parity::weights_file(), {applies})"
    suite.module(name, python=Gain, cpp=cpp, export=export, inputs=[(out, x)])
'''


def assert_each_ends_as_it_is_named(run, count):
    statuses = {name: case["status"] for name, case in run.cases.items()}
    assert len(statuses) == count, run.output
    assert statuses == {name: name.partition("_")[0] for name in statuses}, run.output


@pytest.fixture(scope="module")
def examples(plain):
    """The runs of the examples as they stand, and of a copy with faults."""
    folder = plain.root / "examples"
    for name, faults in FAULTS.items():
        source = ROOT / "examples" / Path(name).parent
        for copy in ("right", "wrong"):
            shutil.copytree(source, folder / copy / source.name)
        file = folder / "wrong" / name
        for text, fault in faults:
            assert text in file.read_text()
            file.write_text(file.read_text().replace(text, fault))
    return plain.run(folder / "right"), plain.run(folder / "wrong")


def test_the_examples_pass(examples):
    right, _ = examples
    assert [case["status"] for case in right.cases.values()] == ["agree"] * 4, right.output


def test_each_part_of_a_training_step_shows_its_fault(examples):
    found = {name: case["differences"][0] for name, case in examples[1].cases.items()}
    assert "return `y + ...`" in found["forward"]["detail"]
    assert (found["backward"]["aspect"], found["adamw"]["where"]) == ("output", "w")


def test_a_separate_program_gets_its_layer_its_dump_and_a_cause(examples):
    [found] = examples[1].cases["classify"]["differences"]
    assert (found["where"], found["cpp_line"]) == ("2", "3-activated.dump")
    assert "0.2" in found["diagnosis"]["text"] and found["diagnosis"]["proven"]


def test_kernels_in_a_c_file_without_a_header(plain):
    (folder := plain.root / "bare").mkdir()
    (folder / "kernels.c").write_text(KERNELS)
    (folder / "test_kernels.py").write_text(TEST_OF_KERNELS)
    assert_each_ends_as_it_is_named(plain.run(folder), 5)


def test_c_that_the_inline_source_declares_is_compiled_apart(tmp_path):
    (tmp_path / "k.h").write_text('extern "C" int f(int);')

    def included(source):
        files = tmp_path / "k.c", tmp_path / "other.cpp"
        return included_files(Project(files, source, (tmp_path,), libtorch=False))

    assert included("int g() { return f(1); }") == [tmp_path / "k.c"]
    assert included('extern "C" int f(int);') == included("#include <k.h>") == []


@pytest.mark.long
@pytest.mark.skipif(not Path("/usr/include/eigen3").exists(), reason="needs libeigen3-dev")
def test_eigens_types_and_one_of_the_users_cross(plain):
    folder = shutil.copytree(ROOT / "tests" / "projects" / "own_types", plain.root / "own_types")
    assert_each_ends_as_it_is_named(plain.run(folder), 21)
