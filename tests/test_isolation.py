"""End to end, on projects/faults: one bad case costs one case."""

import signal
import subprocess
import time

import psutil
import pytest


@pytest.mark.parametrize(
    ("name", "status", "detail"),
    [
        ("segfault", "crash", "SIGSEGV"),
        ("abort", "crash", "SIGABRT; its last output: last words"),
        ("divide", "crash", "SIGFPE"),
        ("exit", "crash", "exits with status 0"),
        ("allocate", "crash", "stopped at 800 MB"),
        ("loop", "timeout", "did not finish in 8 s"),
        ("at_load", "crash", "static initialiser"),
        ("throw", "differ", "C++ raises: no thanks"),
    ],
)
def test_a_process_that_dies_is_a_result(faults, name, status, detail):
    case = faults.cases[name]
    assert case["status"] == status, faults.output
    assert detail in case["differences"][0]["detail"]


@pytest.mark.parametrize("name", ["print", "fine", "after_damage", "last"])
def test_no_crash_output_or_leaked_state_reaches_later_cases(faults, name):
    assert faults.cases[name]["status"] == "agree", faults.output
    assert "careful" not in faults.output


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("typo", "sinn"),
        ("open_bracket", "error"),
        ("unknown_name", "i7"),
        ("in_template", "size_of_it"),
        ("wrong_arguments", "error"),
        ("undefined_function", "undefined reference to `declared_only()'"),
        ("undefined_variable", "undefined reference to `undefined_variable'"),
    ],
)
def test_a_build_error_belongs_to_its_case(faults, runner, name, line):
    case = faults.cases[name]
    assert case["status"] == "build_error"
    assert line in case["message"] and len(case["message"]) < 1500
    source = (runner.root / "faults" / "test_faults.py").read_text().splitlines()
    number = next(n for n, text in enumerate(source, 1) if f'relu("{name}"' in text)
    assert f"{case['id']} at test_faults.py:{number}" in faults.output


def test_five_compile_errors_cost_one_more_compile(faults):
    assert "compiling 20 cases failed" in faults.output
    assert "compiling 15 cases took" in faults.output


def test_an_error_in_a_header_is_reported_once(faults):
    assert {faults.cases[name]["status"] for name in ("broken_1", "broken_2")} == {"build_error"}
    assert faults.output.count("not_declared_anywhere") == 1


def test_what_a_case_prints_is_shown_with_it(runner, faults):
    output = runner.run(runner.root / "faults", "-k", "print", "-rP").output
    assert "Captured C++ output" in output and "...done" in output and "careful" in output


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_endless_loop_ends_with_pytest(runner, faults, how):
    process = psutil.Popen(
        runner.command("-k", "loop"),
        cwd=runner.root / "faults",
        env=runner.environment,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while not (
        looping := [
            child for child in process.children(recursive=True) if child.cpu_times().user > 1
        ]
    ):
        assert process.poll() is None
        time.sleep(0.1)
    process.send_signal(how)
    process.wait(30)
    _, alive = psutil.wait_procs(looping, timeout=2)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
