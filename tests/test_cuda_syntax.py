"""The rewriting of CUDA for the stand-in, and the refusal of what it lacks, with no compiler."""

from pathlib import Path

import pytest

from parity.build.codegen.cuda_syntax import for_the_stand_in
from parity.build.codegen.inline_lines import with_lines
from parity.build.compiler.lacking import lacking_in, needs_more_of_torch


def rewritten(code, is_cuda=True):
    lines = for_the_stand_in(f'# 1 "k.cu"\n{code}\n', is_cuda).splitlines()
    text = " ".join(line for line in lines if not line.startswith("#"))
    return "".join(text.replace("::parity::emulator::", "").split())


@pytest.mark.parametrize(
    ("code", "wanted"),
    [
        ("k<T<int>><<<f(a, b), n >> 1>>>(x, {1, 2});", "k<T<int>>(x,{1,2}),launch(f(a,b),n>>1);"),
        ("k << <1,\n 2 >> > (x);", "k(x),launch(1,2);"),
        ("x.type().is_cuda() && d == at::kCUDA", "x.is_privateuseone()&&d==at::kPrivateUse1"),
        ('Device("cuda:1"); x.cuda();', 'Device("stand_in:1");x.to(::c10::kPrivateUse1);'),
        ('asm volatile("mov %0, 1;" : "=r"(x));', 'refuse("inlinePTX");'),
    ],
)
def test_cuda_becomes_plain_cpp(code, wanted):
    assert rewritten(code) == wanted


@pytest.mark.parametrize(
    "code",
    [
        'puts("k<<<1, 2>>>(x) __shared__ is_cuda");',
        'R"(__global__ " <<<)";',
        "friend S& operator<<<T>(S&, V<V<V<T>>>(&x));",
        'asm volatile("" ::: "memory");',
        '# 1 "torch.h" 3\nbool is_cuda();',
    ],
)
def test_what_only_looks_like_cuda_stays(code):
    assert for_the_stand_in(code, True) == code


def test_each_name_of_a_shared_declaration_becomes_a_reference():
    text = rewritten(
        "{ static __shared__ Pair<int, float> a[f(1, 2)], b __attribute__((aligned(8))); }"
    )
    assert text.count("staticauto&") == 2
    assert all(f"auto&{name}=static_shared<" in text for name in "ab")


def test_the_lines_after_a_launch_keep_their_numbers():
    text = for_the_stand_in('# 7 "k.cu"\nk<<<1,\n2>>>(x,\ny); next();\n', True)
    assert '# 7 "k.cu"\n::parity::emulator::launch(1, 2)\n# 9 "k.cu"\n; next();' in text


def test_inline_source_gets_the_lines_of_the_python_file(tmp_path):
    (file := tmp_path / "solution.py").write_text(
        '\n\nS = f"""\nint a;\nint b;\nint c = {n};\n"""\n'
    )
    code = "#include <torch/types.h>\nint a;\nint b;\nint c = 3;"
    assert with_lines(code, Path("cuda.cu"), [str(file)]) == f'#line 3 "{file}"\n{code}\n'
    assert with_lines("int x;\nint y;", Path("cuda.cu"), [str(file)]).startswith(
        '#line 1 "cuda.cu"'
    )


@pytest.mark.parametrize(
    ("error", "lacked"),
    [
        ("'cublasHandle_t' was not declared in this scope", "cuBLAS"),
        ("'nvcuda' is not a namespace-name", "tensor cores"),
        ("'cooperative_groups' is not a namespace-name", "cooperative groups"),
        ("thrust/sort.h: No such file or directory", "Thrust"),
        ("'BlockScan' in namespace 'cub' does not name a template type", "cub::BlockScan"),
        ("no member named 'DeviceReduce' in namespace 'cub'", "cub::DeviceReduce"),
        ("use of undeclared identifier 'cudaGraphLaunch'", "cudaGraphLaunch"),
        ("'widht' was not declared in this scope; did you mean '__width'?", None),
        ("expected ';' before '}' token", None),
    ],
)
def test_an_error_that_comes_of_the_stand_in_is_not_the_users(error, lacked):
    output = f"k.cu:3:5: error: {error}"
    found = lacking_in(output)
    assert (found and found.args) == (lacked and (lacked, "k.cu:3"))
    assert needs_more_of_torch(output) == ("widht" in error)


@pytest.mark.parametrize(
    ("path", "wanted"), [(r"mod\303\250les/k.cu", "modèles/k.cu"), (r"a\\303.cu", r"a\\303.cu")]
)
def test_a_path_keeps_no_escape_that_clang_refuses(path, wanted):
    markers = for_the_stand_in(f'# 1 "{path}"\nk<<<1, 2>>>();\n', True).splitlines()
    assert {line for line in markers if line.startswith("#")} == {f'# 1 "{wanted}"'}
