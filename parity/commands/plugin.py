"""The pytest entry point. Loading it imports no torch."""

from __future__ import annotations

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("parity", "Python / C++ parity (torch-parity)").addoption
    add(
        "--parity-device",
        metavar="DEVICES",
        help="such as cpu,cuda:1 or stand_in (default: the CPU and any accelerator)",
    )
    add("--parity-json", metavar="FILE", type=Path, help="write the results to FILE")
    add(
        "--parity-tracker",
        metavar="FILE",
        type=Path,
        help="take the dicts' expectations from a tracker",
    )
    add(
        "--parity-timeout",
        metavar="SECONDS",
        type=float,
        default=60,
        help="for the C++ side of one case, and for each call of its Python side (default: 60)",
    )
    add("--parity-sanitize", action="store_true", help="build your own C++ with ASan and UBSan")
    add(
        "--parity-record",
        metavar="DIR",
        type=Path,
        help="write a CMake project that replays the cases under ctest, with no Python",
    )
    add("--parity-print-cpp", action="store_true", help="print the generated C++")
    parser.addini("parity_tracker", "take the dicts' expectations from this tracker")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    """Forgets the cases of a script that calls `pytest.main`, which are not this run's."""
    from parity.core.model.declarations import ledger

    for origin in ledger:
        if not origin.modules:
            ledger.remove(origin.declared)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "dicts: PyTorch's own parity dicts")
    config.addinivalue_line("markers", "derived: the cases that run on generated adapters")
    config.addinivalue_line("markers", "workarounds: those of the known differences")
    from parity.commands.pytest_run.collecting import Collecting
    from parity.commands.pytest_run.reporting import Reporter

    config.pluginmanager.register(Collecting(config))
    config.pluginmanager.register(Reporter(config))
    if config.option.parity_record and not config.option.collectonly:
        from parity.commands.pytest_run.recording import Recording

        config.pluginmanager.register(Recording(config))


def pytest_sessionstart(session: pytest.Session) -> None:
    """Loads the stand-in ahead of the test modules, which may name it or run a backward pass."""
    option = session.config.option
    if "stand_in" in (option.parity_device or "").lower() and not option.collectonly:
        from parity.core.model.errors import ParityError
        from parity.engine.devices import chosen_devices, load_stand_in

        try:
            load_stand_in(chosen_devices(option.parity_device))
        except ParityError as error:
            raise pytest.UsageError(str(error)) from error


def pytest_enter_pdb() -> None:
    from parity.core.system.watchdog import watchdog

    watchdog.switch_off()
