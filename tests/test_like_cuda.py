"""End to end, on what a GPU does in another way than the CPU, and the stand-in with it."""

import subprocess
import sys

import pytest

UNWRITTEN = ["empty", "like", "growth", "in_operator", "growth_built"]
RIGHT = ["written_growth", "written_growth_built", "lstm_in_python", "lstm_in_cpp", "gru"]


@pytest.mark.parametrize("name", UNWRITTEN)
def test_memory_of_the_device_that_was_never_written_differs(placed, name):
    case = placed.cases[f"unwritten_{name}"]
    assert case["status"] == "differ" and "C++ nan" in case["differences"][0]["detail"], case


@pytest.mark.parametrize("name", [*RIGHT, "cudnn_stays_on"])
def test_a_right_port_agrees(placed, name):
    assert placed.cases[name]["status"] == "agree", placed.cases[name]


HABITS = """
import ctypes, pytest, torch
from parity.core.system.forks import in_fork
from parity.engine.devices import load_stand_in, require_available, works_in_a_fork

load_stand_in(["stand_in"])
ctypes.CDLL(None).mallopt(-6, 0x100)  # M_PERTURB
assert not torch.empty(4096, device="stand_in").cpu().any()
ctypes.CDLL(None).mallopt(-6, 0)

assert in_fork(torch.accelerator.device_count) == 0
require_available(["stand_in:1"])
assert not works_in_a_fork(["stand_in"])

layer, x = torch.nn.RNN(1, 1).to("stand_in"), torch.ones(1, 1, 1, device="stand_in")
layer.train()(x)[0].backward()
with pytest.raises(RuntimeError, match="only be called in training mode"):
    layer.eval()(x)[0].backward()
"""


def test_the_stand_in_has_the_habits_of_cuda(runner, placed, device):
    """malloc's poison misses it, a late fork cannot see it, and it refuses what cuDNN does."""
    if device != "stand_in":
        pytest.skip("this is about the stand-in itself")
    command = [sys.executable, "-c", HABITS]
    done = subprocess.run(command, env=runner.environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
