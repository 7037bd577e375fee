"""End to end: code that calls no operator gets its line from a traced build."""

import linecache
import shutil
from pathlib import Path

import pytest
from cmake_tools import configure

PROJECTS, EXAMPLES = Path(__file__).with_name("projects"), Path(__file__).parents[1] / "examples"
CLANG = shutil.which("clang++") or shutil.which("clang++-19")
LIBRARY = {
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.22)
project(shop LANGUAGES C)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-O2 -Werror)
add_library(base OBJECT base.c)
target_compile_definitions(base PRIVATE OFFSET=3)
add_library(soft STATIC soft.c)
target_include_directories(soft PUBLIC .)
target_link_libraries(soft PRIVATE base m)
""",
    "soft.h": 'extern "C" void soft(float* out, const float* x, int n);\n',
    "base.c": "#include <math.h>\nvoid lift(float* out, const float* x, int n) {\n"
    "  for (int i = 0; i < n; ++i) out[i] = expf(x[i]) + OFFSET;  // target\n}\n",
    "soft.c": "#include <math.h>\nvoid lift(float*, const float*, int);\n"
    "void soft(float* out, const float* x, int n) {\n  lift(out, x, n);\n"
    "  for (int i = 0; i < n; ++i) out[i] = logf(out[i]);\n}\n",
    "test_soft.py": """import torch, parity
suite = parity.Suite(cpp="soft.h", cmake="build", target="soft", libtorch=False)
inputs = [(torch.zeros(12), torch.linspace(-2, 2, 12), 12)]
suite.function("target", python=lambda out, x, n: (x.exp() + 1).log(), cpp="soft", inputs=inputs)
""",
}


def text_of(place):
    file, _, number = place.rpartition(":")
    return linecache.getline(file, int(number))


def run_all(plain, name, **environment):
    folder = plain.root / name
    shutil.copytree(PROJECTS / "loops", folder / "loops")
    shutil.copytree(EXAMPLES / "c_decoder", folder / "example")
    source = folder / "example" / "decoder.c"
    source.write_text(source.read_text().replace("dot / sqrtf(WIDTH)", "dot / WIDTH"))
    (folder / "library").mkdir()
    for file, text in LIBRARY.items():
        (folder / "library" / file).write_text(text)
    configure(folder / "library", folder / "library" / "build")
    return plain.run(folder, **environment)


@pytest.fixture(scope="module", params=["g++", pytest.param("clang", marks=pytest.mark.long)])
def cases(request, plain):
    if request.param == "g++":
        return run_all(plain, "traced").cases
    if not CLANG:
        pytest.skip("clang is not installed")
    return run_all(plain, "traced by clang", CXX=CLANG).cases


def test_the_example_passes(plain):
    shutil.copytree(EXAMPLES / "c_decoder", folder := plain.root / "right decoder")
    run = plain.run(folder)
    assert run.status == 0 and run.cases["decode"]["status"] == "agree", run.output
    assert "the traced build fails" not in run.output


def test_the_fault_of_the_example_gets_its_layer_its_lines_and_its_cause(cases):
    [found] = cases["decode"]["differences"]
    assert found["where"] == "1" and "scaled_dot_product" in text_of(found["python_line"])
    assert "scores[t] = dot / WIDTH" in text_of(found["cpp_line"])
    assert found["diagnosis"]["text"].startswith("C++ has 0.0625 for the scale")
    assert found["diagnosis"]["proven"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("slope", "C++ has 0.2 for the negative_slope"),
        ("transposed", "transposed"),
        ("pushed", "C++ divides by 4 where Python divides by 8"),
        ("doubles", "C++ adds 3 where Python adds 2"),
        ("target", "C++ adds 3 where Python adds 1"),
    ],
)
def test_a_loop_gets_its_line_and_its_cause(cases, name, cause):
    found = cases[name]["differences"][0]
    assert text_of(found["cpp_line"]).endswith(f"// {name}\n")
    assert cause in found["diagnosis"]["text"] and found["diagnosis"]["proven"]


def test_the_same_loops_agree_without_their_faults(cases):
    assert cases["right"]["status"] == "agree"


def test_a_shared_helper_names_its_caller(cases):
    found = cases["transposed"]["differences"][0]
    number = found["detail"].partition("called from loops.h:")[2].split()[0]
    assert "// its caller" in text_of(f"{found['cpp_line'].rpartition(':')[0]}:{number}")


def test_taps_of_single_rows_are_put_together(cases):
    found = cases["tapped"]["differences"][0]
    assert text_of(found["cpp_line"]).endswith("// tapped\n")


def test_too_many_stores_cost_only_the_line(cases):
    case = cases["too_many"]
    assert case["status"] == "differ" and case["differences"][0]["cpp_line"] is None
    assert any("stores over 4194304 numbers" in note for note in case["notes"])


@pytest.mark.long
def test_a_loop_between_tensors_gets_the_line_and_not_its_glue(runner):
    (folder := runner.root / "glue").mkdir()
    (folder / "glue.h").write_text("""#include <torch/torch.h>
inline torch::Tensor leaky(const torch::Tensor& x) {
  const torch::Tensor t = x.sin();
  std::vector<float> v(t.data_ptr<float>(), t.data_ptr<float>() + t.numel());
  for (float& value : v) value = value > 0 ? value : 0.3f * value;
  return torch::from_blob(v.data(), t.sizes()).clone().exp();
}
""")
    (folder / "test_glue.py").write_text("""import torch, parity
suite = parity.Suite(cpp="glue.h")
python = lambda x: torch.nn.functional.leaky_relu(x.sin()).exp()
suite.function("leaky", python=python, cpp="leaky", inputs=[(torch.randn(5, 4),)])
""")
    found = runner.run(folder).cases["leaky"]["differences"][0]
    assert found["cpp_line"].endswith("glue.h:5") and found["diagnosis"]["proven"]
