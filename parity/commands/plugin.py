"""The pytest entry point. Loading it imports neither torch nor the rest of this package."""

from __future__ import annotations

import sys
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from parity.commands.pytest_run.items import Checker

_CHECKER: pytest.StashKey[Checker] = pytest.StashKey()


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


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "dicts: PyTorch's own parity dicts")
    config.addinivalue_line("markers", "derived: the cases that run on generated adapters")
    config.addinivalue_line("markers", "workarounds: those of the known differences")
    from parity.commands.pytest_run.reporting import Reporter

    config.pluginmanager.register(Reporter(config))
    if config.option.parity_record and not config.option.collectonly:
        from parity.commands.pytest_run.recording import Recording

        config.pluginmanager.register(Recording(config))


def pytest_sessionstart(session: pytest.Session) -> None:
    """Ahead of the test modules, which may name the stand-in or run a backward pass."""
    option = session.config.option
    if "stand_in" in (option.parity_device or "").lower() and not option.collectonly:
        from parity.core.model.errors import ParityError
        from parity.engine.devices import chosen_devices, load_stand_in

        try:
            load_stand_in(chosen_devices(option.parity_device))
        except ParityError as error:
            raise pytest.UsageError(str(error)) from error


def pytest_pycollect_makeitem(collector: pytest.Collector, obj: object) -> list[Any] | None:
    # No suite can exist before its class has been imported.
    model = sys.modules.get("parity.core.model.declarations")
    if not (model and issubclass(type(obj), model.Declarations)):
        return None
    from parity.commands.pytest_run.items import Checker

    config = collector.config
    if _CHECKER not in config.stash:
        config.stash[_CHECKER] = Checker(config)
    return config.stash[_CHECKER].collect(collector, obj)  # type: ignore[arg-type]


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(
    config: pytest.Config, items: list[pytest.Item]
) -> Generator[None]:
    checker = config.stash.get(_CHECKER, None)
    self_checks = checker.withhold_self_checks(items) if checker else []
    yield
    if checker:
        checker.restore_self_checks(items, self_checks)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if checker := item.config.stash.get(_CHECKER, None):
        checker.before(item)


def pytest_enter_pdb() -> None:
    from parity.core.system.watchdog import watchdog

    watchdog.switch_off()


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    if not (checker := session.config.stash.get(_CHECKER, None)):
        return (yield)
    try:
        checker.prepare(session)
        return (yield)
    finally:
        checker.close()
