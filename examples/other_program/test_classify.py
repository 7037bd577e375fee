"""A port that is a separate executable. It could be in any language, or on another machine."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import nn

import parity

built = TemporaryDirectory()
program = Path(built.name, "classify")
subprocess.run(["cc", Path(__file__).with_name("classify.c"), "-o", program, "-lm"], check=True)


def classifier():
    return nn.Sequential(nn.Linear(6, 16), nn.LayerNorm(16), nn.LeakyReLU(), nn.Linear(16, 4))


def write_floats(model, path):
    nn.utils.parameters_to_vector(model.parameters()).detach().numpy().tofile(path)


class Classify:
    def __init__(self):
        self.weights = parity.weights_file()

    def __call__(self, x):
        with TemporaryDirectory() as folder:
            x.detach().numpy().tofile(Path(folder, "input"))
            subprocess.run([program, self.weights, folder], check=True)
            for dump in sorted(Path(folder).glob("*.dump")):
                parity.tap(np.fromfile(dump, np.float32), dump.name)
            return np.fromfile(Path(folder, "output"), np.float32).reshape(len(x), 4)


x = torch.randn(5, 6, generator=torch.Generator().manual_seed(0))
suite = parity.Suite(devices="cpu")
suite.module("classify", python=classifier, cpp=Classify, export=write_floats, inputs=[(x,)])
