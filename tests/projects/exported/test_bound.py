"""Exported models that run on the CPU only. ONNX_RUNTIME is the prefix of its installation."""

import os
from pathlib import Path

import torch
from torch import nn

import parity

prefix = Path(os.environ["ONNX_RUNTIME"])
suite = parity.Suite(
    include_dirs=prefix / "include/onnxruntime/core/session",
    libraries=prefix / "lib/libonnxruntime.so",
)
x = torch.linspace(-1, 1, 6).view(2, 3)
SESSION = """[] {
  static Ort::Env environment;
  return Ort::Session(environment, "tanh.onnx", Ort::SessionOptions());
}()"""

for name, cpp, given in (
    ("onnx_file", "tanh.onnx", x),
    ("onnx_session", SESSION, x),
    ("onnx_complex", "tanh.onnx", torch.complex(x, x).repeat(64, 64)),
    ("package_file", "tanh.pt2", x),
    ("package_loader", 'torch::inductor::AOTIModelPackageLoader("tanh.pt2")', x),
):
    suite.module(name, python=nn.Tanh, cpp=cpp, inputs=[(given,)], vary=False)
