"""End to end, with no libtorch: threads, lazy views behind a pointer, and a stale library."""

import os
import subprocess

import pytest

SUMS = """
#include <omp.h>
// The wrong one keeps only the part of the last thread.
inline float total(const float* x, int n, bool keeps_all) {
  float parts[64] = {}, sum = 0;
  int threads = 1;
#pragma omp parallel for
  for (int i = 0; i < n; ++i) parts[omp_get_thread_num()] += x[i], threads = omp_get_num_threads();
  for (int t = keeps_all ? 0 : threads - 1; t < threads; ++t) sum += parts[t];
  return sum;
}
inline int threads(int) { return omp_get_max_threads(); }
"""
TEST_OF_SUMS = """
import os, torch, parity
suite, x = parity.Suite(cpp="sums.h", cflags="-fopenmp", libtorch=False), torch.linspace(1, 2, 64)
def total(x, n, keeps_all):
    return x.sum().item()
for name, given, keeps_all in [
    ("right", x, True),
    ("wrong", x, False),
    ("negated", torch._neg_view(x), True),
    ("asks_for_a_gradient", x.clone().requires_grad_(), True),
]:
    suite.function(name, python=total, cpp="total", inputs=[(given, 64, keeps_all)])
suite.function("threads", python=lambda _: torch.get_num_threads(), cpp="threads", inputs=[(0,)])
"""


@pytest.fixture(scope="module")
def sums(plain):
    (folder := plain.root / "sums").mkdir()
    (folder / "sums.h").write_text(SUMS)
    (folder / "test_sums.py").write_text(TEST_OF_SUMS)
    return lambda threads: plain.run(folder, OMP_NUM_THREADS=threads).cases


def statuses(cases):
    return {name: case["status"] for name, case in cases.items()}


def test_a_call_runs_on_several_threads_too(sums):
    cases = sums("")
    assert statuses(cases) == {
        "right": "agree",
        "wrong": "differ",
        "negated": "agree",
        "asks_for_a_gradient": "unproven",
        "threads": "agree",
    }
    assert cases["wrong"]["waivable"] == ["threads"]


def test_the_users_number_of_threads_is_respected(sums):
    cases = sums("3")
    assert (cases["wrong"]["status"], cases["wrong"]["waivable"]) == ("differ", [])
    assert cases["threads"]["status"] == "agree"


def test_a_stale_library_fails_unless_it_is_allowed(plain):
    (folder := plain.root / "stale").mkdir()
    (folder / "twice.h").write_text("int twice(int n);\n")
    (folder / "twice.cpp").write_text('#include "twice.h"\nint twice(int n) { return 2 * n; }\n')
    (folder / "test_twice.py").write_text("""import parity
suite = parity.Suite(cpp="twice.h", libraries="libtwice.a", libtorch=False)
for name, allow in {"strict": "unproven", "waived": "stale"}.items():
    suite.function(name, python=lambda n: 2 * n, cpp="twice", inputs=[(1,), (2,)], allow=allow)
""")
    subprocess.run("g++ -fPIC -c twice.cpp && ar rcs libtwice.a twice.o", shell=True, cwd=folder)
    assert plain.run(folder).status == 0
    later = (folder / "libtwice.a").stat().st_mtime + 60
    os.utime(folder / "twice.cpp", (later, later))
    run = plain.run(folder)
    assert [run.cases[name]["expected"] for name in ("strict", "waived")] == [False, True]
    assert "libtwice.a is older than twice.cpp" in run.output and '"stale"' in run.output


@pytest.mark.long
def test_freed_memory_behind_from_blob_shows_under_the_sanitizer_too(plain):
    (folder := plain.root / "dangling").mkdir()
    (folder / "test_dangling.py").write_text('''import torch, parity
suite = parity.Suite(cpp_source="""
torch::Tensor twice(torch::Tensor x, bool copies) {
  const torch::Tensor doubled = (2 * x).contiguous();
  auto values = std::make_unique<std::vector<float>>(doubled.data_ptr<float>(), doubled.data_ptr<float>() + 400);
  torch::Tensor y = torch::from_blob(values->data(), {400});
  if (copies) y = y.clone();
  values.reset();
  return y + 0;
}""")
for name, copies in {"right": True, "wrong": False}.items():
    suite.function(name, python=lambda x, _: 2 * x, cpp="twice", inputs=[(torch.randn(400), copies)])
''')
    cases = plain.run(folder, "--parity-sanitize").cases
    assert (cases["right"]["expected"], cases["wrong"]["expected"]) == (True, False)
