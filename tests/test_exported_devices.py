"""End to end, on projects/exported. It needs the ONNX Runtime that `make exported` installs."""

from pathlib import Path

import pytest
import torch

from parity.core.system.forks import in_fork

RUNTIME = Path(__file__).parents[1] / "build/exported/env"
pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not RUNTIME.exists(), reason="needs `make exported`"),
]


def field(number, *parts):
    """A short field of a protobuf message."""
    contents = b"".join(parts)
    return bytes([number << 3 | 2, len(contents)]) + contents


def onnx_of_tanh():
    floats = field(2, field(1, b"\x08\x01"))
    node = field(1, field(1, b"x"), field(2, b"y"), field(4, b"Tanh"))
    ends = field(11, field(1, b"x"), floats), field(12, field(1, b"y"), floats)
    version, operator_set = b"\x08\x08", field(8, b"\x10\x0d")
    return version + field(7, node, field(2, b"graph"), *ends) + operator_set


@pytest.fixture(scope="module")
def run(runner):
    folder = runner.root / "exported"
    (folder / "tanh.onnx").write_bytes(onnx_of_tanh())

    def package():
        program = torch.export.export(torch.nn.Tanh(), (torch.ones(2, 3),))
        torch._inductor.aoti_compile_and_package(program, package_path=str(folder / "tanh.pt2"))

    assert in_fork(package) is None
    return lambda device: runner.run(folder, f"--parity-device={device}", ONNX_RUNTIME=str(RUNTIME))


def test_on_the_cpu_they_agree_and_a_complex_input_is_refused(run):
    done = run("cpu")
    refused = done.cases.pop("onnx_complex")
    assert [case["status"] for case in done.cases.values()] == ["agree"] * 4, done.output
    assert refused["status"] not in ("agree", "crash") and done.status == 1
    assert "cannot be given the dtype of `x`" in done.output


def test_none_agrees_on_a_device_that_it_does_not_run_on(run, device):
    done = run(device)
    assert done.cases.keys() == {"onnx_session", "package_loader"} and "3 skipped" in done.output
    for case in done.cases.values():
        assert case["status"] == "error" and 'devices="cpu"' in case["message"], done.output
