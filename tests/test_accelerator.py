"""What a run on an accelerator needs, as far as it can be shown without one."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import parity
from parity.core.system.forks import in_fork
from parity.core.values.snapshot import Snapshot
from parity.engine.sides.accelerator import exact_kernels, release_memory
from parity.judge.budget import jitter_between

BACKENDS = torch.backends
ROOT = Path(__file__).parents[1]


def precisions():
    parts = BACKENDS.cuda.matmul, BACKENDS.cudnn.conv, BACKENDS.cudnn.rnn, BACKENDS.mkldnn.matmul
    return [part.fp32_precision for part in parts]


@pytest.mark.parametrize(
    "setting",
    [
        lambda: None,
        lambda: torch.set_float32_matmul_precision("high"),
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: torch._C._set_cudnn_allow_tf32(False),
        lambda: torch._C._set_fp32_precision_setter("generic", "all", "ieee"),
        lambda: torch._C._set_fp32_precision_setter("generic", "all", "tf32"),
        lambda: torch._C._set_fp32_precision_setter("cuda", "matmul", "tf32"),
        lambda: torch._C._set_fp32_precision_setter("cuda", "conv", "ieee"),
    ],
)
def test_kernels_are_exact_for_a_case_whatever_was_set_and_it_is_all_restored(setting):
    def course():
        setting()
        before = precisions()
        with exact_kernels():
            # The kernels ask these, which raise if the two ways to allow TF32 disagree.
            switches = BACKENDS.cuda.matmul.allow_tf32, BACKENDS.cudnn.allow_tf32
            inside = precisions(), switches, BACKENDS.cudnn.deterministic
        return inside, precisions() == before, BACKENDS.cudnn.deterministic

    assert in_fork(course) == ((["ieee"] * 4, (False, False), True), True, False)


@pytest.mark.parametrize(("reserved", "releases"), [(1 << 20, 0), (1 << 30, 1)])
def test_only_a_large_cache_is_emptied_for_the_other_side(monkeypatch, reserved, releases):
    calls = []
    module = SimpleNamespace(
        memory_reserved=lambda: reserved,
        memory_allocated=lambda: 0,
        empty_cache=lambda: calls.append(1),
    )
    monkeypatch.setattr(torch, "get_device_module", lambda _: module)
    release_memory("cuda")
    assert len(calls) == releases


@pytest.mark.slow
def test_collecting_the_suite_asks_nothing_of_a_gpu():
    """Even asking whether there is one keeps every later fork from using it."""
    program = """
import os, pytest, torch
torch.cuda.is_available = torch.cuda._lazy_init = lambda: os._exit(9)
from parity.libtorch.apis.upstream_samples import _infos, optimizer_options
_infos(), optimizer_options(torch.optim.SGD)
os._exit(pytest.main(["parity", "--collect-only", "--parity-device=cpu"]))"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_jitter_is_a_share_of_the_largest_value():
    first, again = (Snapshot.of(torch.tensor([8.0, last])) for last in (0.0, 0.5))
    assert jitter_between(first, again) == 1 / 16


def test_a_suite_refuses_a_misspelt_device():
    suite = parity.Suite(devices="CUDA:0, stand_in")
    suite.function("relu", python=torch.relu, cpp="torch::relu", inputs=[])
    assert next(iter(suite)).devices == ("cuda", "stand_in")
    with pytest.raises(ValueError, match="'standin', which is no device"):
        parity.Suite(devices="standin")
