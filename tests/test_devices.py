"""End to end, on projects/devices: on the stand-in, or on the device in PARITY_TEST_DEVICE."""

import io
import os
import shutil

import pytest

from parity.build.compiler.cache import Cache
from parity.build.compiler.progress import Progress
from parity.build.compiler.stand_in import build_stand_in
from parity.core.system.toolchain import Toolchain

RIGHT = ["ramp", "number_and_indices", "first", "draws", "from_nothing", "lengths", "held"]


def run(runner, device, *arguments, **environment):
    return runner.run(
        runner.root / "devices", f"--parity-device={device}", *arguments, **environment
    )


def details(case):
    return [difference["detail"] for difference in case["differences"]]


@pytest.fixture
def only_stand_in(device):
    if device != "stand_in":
        pytest.skip("this is about the stand-in itself")


@pytest.mark.parametrize("name", [*RIGHT, "held_is_back"])
def test_a_right_port_agrees(placed, name):
    assert placed.cases[name]["status"] == "agree", placed.output


@pytest.mark.parametrize(("name", "operator"), [("ramp_on_cpu", "add"), ("unregistered", "mul")])
def test_a_tensor_left_on_the_cpu_is_explained(placed, device, name, operator):
    [detail] = details(placed.cases[name])
    assert "C++ left a tensor on the CPU" in detail and "x.options()" in detail
    assert f"aten::{operator}" in detail or device != "stand_in"


def test_the_cpu_alone_cannot_show_these_faults(runner, placed):
    cases = run(runner, "cpu", "-k", "on_cpu or unregistered or pointer").cases
    assert [case["status"] for case in cases.values()] == ["agree"] * 5


def test_the_same_fault_on_both_sides_is_no_agreement(placed):
    assert [text.split()[0] for text in details(placed.cases["both_on_cpu"])] == ["C++", "Python"]


@pytest.mark.parametrize("name", ["drifts", "beside_noise"])
def test_an_accelerators_jitter_and_generator_excuse_no_fault(placed, name):
    assert placed.cases[name]["status"] == "differ", placed.cases[name]


def test_a_result_on_the_wrong_device_differs(placed):
    assert placed.cases["result_on_cpu"]["status"] == "differ"
    assert "CPU" in details(placed.cases["result_on_cpu"])[0].upper()


def test_the_host_cannot_read_the_devices_memory(placed, device):
    case = placed.cases["first_by_pointer"]
    assert case["status"] == "crash"
    assert "call cpu() on the tensor first" in details(case)[0] or device != "stand_in"


@pytest.mark.parametrize(
    ("name", "side", "differing"),
    [("both_assert", "C++", 0), ("cpp_asserts", "C++", 1), ("python_asserts", "Python", 1)],
)
def test_an_assert_costs_one_sample(placed, name, side, differing):
    case = placed.cases[name]
    assert (case["proving_samples"], case["differing_samples"]) == (2, differing), placed.output
    assert case["asserts"] == {side: 1} and case["restart_seconds"] >= 0
    assert all(
        d["side"] == side and "device-side assert" in d["detail"] for d in case["differences"]
    )


def test_an_assert_does_not_stand_in_for_the_originals_own_check(placed):
    assert placed.cases["check_dropped"]["status"] == "crash"


def test_a_result_on_another_index_differs_and_can_be_run_again(runner, placed, only_stand_in):
    done = run(runner, "stand_in:1", "-k", "first_device")
    assert placed.cases["first_device"]["status"] == "agree"
    assert details(done.cases["first_device"]) == ["Python has it on device 1, and C++ on 0"]
    assert "::first_device_stand_in_1 --parity-device=stand_in:1" in done.output


def test_the_summary_says_what_the_asserts_cost(placed):
    assert "device-side asserts: 3 in C++ and 1 in Python; their new workers cost" in placed.output


def test_a_device_is_named_with_its_index(runner, placed, only_stand_in):
    done = run(runner, "cpu,stand_in:1", "-k", "held or draws or from_nothing")
    assert done.status == 0, done.output
    assert "8 passed" in done.output and "stand_in is no GPU" in done.output


def test_a_missing_device_ends_the_run_before_any_build(runner, tmp_path):
    done = run(runner, "cpu,mps", PARITY_CACHE_DIR=str(tmp_path))
    assert done.status == 4 and "compiling" not in done.output
    assert "names 'mps', but the only devices here are: cpu, " in done.output


def test_a_plug_in_device_needs_no_help_from_its_maker(runner, placed, only_stand_in, tmp_path):
    cache = Cache(runner.root / "cache", 1 << 32)
    with build_stand_in(Toolchain.from_environment(), cache, Progress(io.StringIO())) as library:
        shutil.copyfile(library.name, tmp_path / "library.so")
    (tmp_path / "plug.py").write_text(
        "def load():\n"
        "    from parity.engine.sides.stand_in import register_plug_in\n"
        f"    register_plug_in({str(tmp_path / 'library.so')!r}, 'plug')\n"
    )
    (info := tmp_path / "plug-0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plug\nVersion: 0\n")
    (info / "entry_points.txt").write_text("[torch.backends]\nplug = plug:load\n")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    done = run(runner, "plug", PYTHONPATH=path)
    statuses = ({n: case["status"] for n, case in each.cases.items()} for each in (done, placed))
    assert next(statuses) == next(statuses), done.output
