"""End to end, on projects/kernels. `make test-cuda` runs these against a CUDA build of torch."""

import pytest
import torch

needs_cuda_build = pytest.mark.skipif(not torch.version.cuda, reason="needs a CUDA build of torch")


@pytest.fixture(scope="module")
def kernels(runner):
    return runner.run(runner.root / "kernels")


@needs_cuda_build
def test_a_cu_file_is_built_with_its_flags_and_linked(kernels):
    assert kernels.cases["good_launch"]["status"] == "agree", kernels.output


@needs_cuda_build
def test_an_error_of_nvcc_belongs_to_its_suite(kernels):
    case = kernels.cases["broken"]
    assert case["status"] == "build_error"
    assert 'broken.cu:1: error: identifier "not_declared" is undefined' in case["message"]


@pytest.mark.skipif(bool(torch.version.cuda), reason="needs a CPU build of torch")
def test_a_cpu_build_of_torch_is_named_as_the_cause(kernels):
    assert {case["status"] for case in kernels.cases.values()} == {"build_error"}
    assert "A .cu file needs a CUDA build of torch" in kernels.cases["broken"]["message"]


@needs_cuda_build
def test_a_failed_launch_is_laid_on_its_own_call(runner, kernels, device):
    if not device.startswith("cuda"):
        pytest.skip("needs a GPU")
    cases = runner.run(runner.root / "kernels", f"--parity-device={device}").cases
    [difference] = cases["bad_launch"]["differences"]
    assert "2000" in difference["call"] and "a kernel of this call failed" in difference["detail"]
    assert cases["good_launch"]["status"] == "agree"
