"""What would stop or mislead a run on a GPU, as far as it can be shown with no device at all."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import parity
from parity.build.compiler.nvcc_flags import nvcc_flags
from parity.core.model.case import Project
from parity.core.model.devices import is_assert, place_of_assert
from parity.core.model.observation import Observation
from parity.core.system.cuda import Cuda
from parity.core.system.forks import ask_driver
from parity.core.system.sanitizers import sanitizer_environment
from parity.core.system.toolchain import Toolchain
from parity.engine.sides.recurrent import native_recurrence
from parity.judge.refusals import is_deliberate

FOOTER = "\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n"
OURS = "-gencode=arch=compute_90,code=sm_90"


@pytest.mark.slow
def test_pytorchs_test_data_imports_no_optional_library(tmp_path):
    for name in ("numba", "scipy", "dill"):
        (tmp_path / f"{name}.py").write_text("import os\nos._exit(9)\n")
    program = f"""
import sys
from parity.libtorch.apis.upstream import reading_test_data
sys.path.insert(0, {str(tmp_path)!r})
with reading_test_data():
    import torch.testing._internal.common_cuda"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_gpu_that_no_fork_can_see_is_still_found():
    here = os.getpid()
    assert ask_driver(lambda: 2 if os.getpid() == here else 0) == 2
    assert ask_driver(os.getpid) != here


def test_the_footer_of_another_error_is_no_assert():
    assert not is_assert(f"CUDA error: an illegal memory access was encountered{FOOTER}")
    assert is_assert("sets off a device-side assert")
    assert place_of_assert(f"CUDA error: device-side assert triggered{FOOTER}") == ""
    assert place_of_assert(f"device-side assert triggered in index{FOOTER}") == " in index"


def test_an_error_of_libtorch_behind_the_stable_abi_is_no_refusal_of_the_port():
    assert not is_deliberate(Observation(error="view(x) API call failed at ops.h, line 7"))
    assert is_deliberate(Observation(error="x must be contiguous"))


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the address is that of x86-64")
def test_the_sanitizer_leaves_its_shadow_gap_free_for_cuda():
    program = """
import ctypes, mmap
call = ctypes.CDLL(None).mmap
call.restype = ctypes.c_void_p
wanted, kind = ctypes.c_void_p(1 << 40), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
assert call(wanted, 4096, 0, kind, -1, 0) == wanted.value"""
    variables = os.environ | sanitizer_environment(Toolchain.from_environment())
    done = subprocess.run([sys.executable, "-Sc", program], env=variables, capture_output=True)
    assert done.returncode == 0, done.stderr
    variables["ASAN_OPTIONS"] += ":protect_shadow_gap=1"
    done = subprocess.run([sys.executable, "-Sc", program], env=variables, capture_output=True)
    assert b"AssertionError" in done.stderr


def flags_for(cflags=(), cuda_cflags=(), settings=()):
    cuda = Cuda(Path("nvcc"), Path(), (), (OURS,), settings, ())
    return nvcc_flags(Project(cflags=cflags, cuda_cflags=cuda_cflags), cuda)


@pytest.mark.parametrize(
    "named",
    [
        ("-arch=sm_90a",),
        ("--gpu-architecture", "sm_90a"),
        ("-gencode", "arch=compute_90a,code=sm_90a"),
    ],
)
def test_an_architecture_that_the_user_names_replaces_ours(named):
    assert OURS not in [*flags_for(cuda_cflags=named), *flags_for(settings=named)]
    assert OURS in flags_for(cflags=("-march=native",), cuda_cflags=("-I/search", "-lineinfo"))


def test_nvcc_hands_the_hosts_flags_on():
    flags = flags_for(("-Werror", "-Ofast", "-std=gnu++20", "-isystem", "/a b", "-DLIST=1,2"))
    assert flags[2:] == ["-Xcompiler", "-Ofast", "-isystem", "/a b", "-DLIST=1\\,2"]


KERNEL = """
#include <spaced.h>
constexpr int kList[] = {LIST};
static_assert(sizeof(kList) == 2 * sizeof(int) && sizeof(WORDS) == 4);
#if !defined(__CUDA_ARCH__) && !(defined(__FAST_MATH__) && defined(__SANITIZE_ADDRESS__))
#error the flags do not reach the host compiler
#endif
__global__ void fence() { asm volatile("wgmma.fence.sync.aligned;"); }
"""


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_takes_the_flags(tmp_path):
    (headers := tmp_path / "my headers").mkdir()
    (headers / "spaced.h").touch()
    (tmp_path / "kernel.cu").write_text(KERNEL)
    cflags = (
        *("-Wall", "-Werror", "-pedantic", "-Ofast", "-std=gnu++20", "-std=c11", "-DLIST=1,2"),
        *('-DWORDS="a b"', "-iquote", str(headers), "-isystem", str(headers)),
        "-fsanitize=address,undefined",
    )
    flags = flags_for(cflags, ("-gencode=arch=compute_90a,code=sm_90a",))
    command = ["nvcc", "-std=c++20", *flags, "-c", "kernel.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("file", "of_suite", "expected"),
    [
        ("model.onnx", (), ("cpu",)),
        ("cpu.pt2", (), ("cpu",)),
        ("cuda.pt2", ("cpu", "cuda"), ("cuda",)),
        ("cpu.pt2", ("cuda",), ("cuda",)),
        ("missing.pt2", (), ()),
        ("model.pt", (), ()),
    ],
)
def test_an_exported_model_runs_on_the_device_that_it_was_made_for(
    tmp_path, file, of_suite, expected
):
    for device in ("cpu", "cuda"):
        with zipfile.ZipFile(tmp_path / f"{device}.pt2", "w") as package:
            package.writestr("model/a_metadata.json", json.dumps({"AOTI_DEVICE_KEY": device}))
    suite = parity.Suite(devices=of_suite)
    suite.module("model", python=torch.nn.ReLU, cpp=tmp_path / file, inputs=[])
    assert next(iter(suite)).devices == expected


def test_nothing_calls_what_newer_releases_of_torch_jit_lack():
    root = Path(__file__).parents[1]
    folders = "parity", "tests", "examples", "benchmarks"
    files = [file for folder in folders for file in (root / folder).rglob("*.py")]
    gone = re.compile(r"torch\.jit\.(script|trace|freeze|load|save)\(")
    assert files and [file for file in files if gone.search(file.read_text())] == []


@pytest.mark.parametrize("kind", ["cuda", "xpu", "mps"])
def test_the_recurrent_operators_of_a_real_device_are_wrapped_and_restored(kind):
    def has_own_kernel():
        key = f"Autograd{kind.upper()}"
        return torch._C._dispatch_has_kernel_for_dispatch_key("aten::gru.data", key)

    with native_recurrence(f"{kind}:1"):
        assert has_own_kernel()
    assert not has_own_kernel()


def test_cudnn_is_off_inside_a_recurrent_operator_even_in_nested_runs():
    enabled = {}

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            enabled[func.overloadpacket.__name__] = torch._C._get_cudnn_enabled()
            return func(*args, **(kwargs or {}))

    layer, x = torch.nn.RNN(1, 1), torch.ones(1, 1, 1)
    with native_recurrence("cpu"), native_recurrence("cpu"), Watching():
        layer(x)[0].exp()
    assert (enabled["tanh"], enabled["exp"]) == (False, True)
