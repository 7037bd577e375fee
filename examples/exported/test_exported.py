"""One model as TorchScript, an AOTInductor package and an ONNX file. Run `make exported`."""

from pathlib import Path

import pytest
from export import classifier, frames

import parity

BUILD = Path(__file__).resolve().parents[2] / "build/exported"
if not (BUILD / "ready").exists():
    pytest.skip("needs `make exported`", allow_module_level=True)

suite = parity.Suite(
    include_dirs=BUILD / "env/include/onnxruntime/core/session",
    libraries=BUILD / "env/lib/libonnxruntime.so",
    devices="cpu",
)


def check(file, **options):
    name = file.replace(".", "_")
    suite.module(name, python=classifier, cpp=BUILD / file, inputs=[(frames,)], **options)


check("model.pt", vary="size")
check("model.pt2", vary="size")
check("model.onnx", vary="size")
check("other_gelu.onnx", xfail="it was exported with the tanh approximation of GELU")
check("other_gelu.pt2", xfail="it was exported with the tanh approximation of GELU")
