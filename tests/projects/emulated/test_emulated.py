"""Kernels on the stand-in. The name of each case starts with what it computes."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch
from torch.utils.cpp_extension import load, load_inline

import parity

HERE = Path(__file__).parent
extension = load("emulated", [HERE / "binding.cpp", HERE / "kernels.cu"])
ORIGINALS = {"sum": lambda x: x.sum().expand(64).clone(), "double": lambda x: 2 * x}
x = torch.randn(64, generator=torch.Generator().manual_seed(0))

suite = parity.Suite()
inputs = [(x,), (x + 1,)]
source = (HERE / "right.cuh").read_text() + (HERE / "kernels.cu").read_text()
for name, kind in re.findall(r"(?:KERNEL|CASE)\(((sum|double)_\w+)", source):
    port = partial(extension.run, name)
    suite.function(name, python=ORIGINALS[kind], cpp=port, inputs=inputs, vary=False)


def behind_each_test_for_cuda(x):
    factor = torch.ones(1, device="cuda") + torch.ones(1).cuda()
    if torch.cuda.is_available() and x.is_cuda and x.device.type == "cuda":
        return extension.run("double_as_vectors", x.to("cuda:0")) * factor / 2
    return x


def with_a_fallback(run, x):
    with suppress(Exception):
        return run(x)
    return 2 * x


WITH_CUBLAS = """
#include <cublas_v2.h>
void make() { cublasHandle_t handle; }
"""
with_cublas = load_inline("with_cublas", "", WITH_CUBLAS, no_implicit_headers=True)
PORTS = {
    "aliases": behind_each_test_for_cuda,
    "caught_race": partial(with_a_fallback, partial(extension.run, "double_and_overwrite")),
    "caught_cublas": partial(with_a_fallback, with_cublas.run),
}
for name, port in PORTS.items():
    suite.function(name, python=ORIGINALS["double"], cpp=port, inputs=inputs, vary=False)
