"""The public way to declare cases."""

from __future__ import annotations

import inspect
import math
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

import torch

from parity.build.compiler.cmake_target import with_target
from parity.build.compiler.progress import Progress
from parity.core.model.calls import Call, Sample, as_call, as_script, call
from parity.core.model.case import Case, Checks, Mode, Port, Project, Renamed, Vary
from parity.core.model.declarations import Declaration, Declarations
from parity.core.model.devices import STAND_IN, type_of
from parity.core.model.errors import CaseError, TargetError
from parity.core.model.precision import declared_as
from parity.core.model.result import Waiver
from parity.core.system.toolchain import Toolchain
from parity.core.values.placement import device, on_cpu
from parity.core.values.seeding import seed_of
from parity.libtorch.apis.catalogue import find_checkable
from parity.libtorch.dict_format import declare_dict, wrap_functional
from parity.ports.cases import PortCases
from parity.ports.exported_device import device_of_export
from parity.ports.inputs import Inputs, as_calls

__all__ = ["Suite", "call", "device", "on_cpu", "wrap_functional"]

PathLike = str | os.PathLike[str]
Invariant = Callable[[Any], object]
Normalize = Callable[[Any], Any]
Export = Callable[[Any, str], object]
Names = str | Iterable[str]
Varied = bool | str | Iterable[str] | None


def _caller() -> tuple[Path, int]:
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    assert frame
    return Path(frame.f_code.co_filename).absolute(), frame.f_lineno


def _several(value: Any) -> list[Any]:
    """A lone string, path or function stands for a list of one."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _words(value: Any) -> list[str]:
    """Names as people type them: in a list or in one string, and in any letter case."""
    return " ".join(map(str, _several(value))).lower().replace(",", " ").split()


def _waivers(allow: Names | None) -> frozenset[Waiver]:
    names, known = _words(allow or ()), get_args(Waiver)
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"`allow` has {unknown[0]!r}. It takes some of {', '.join(known)}.")
    return frozenset(name for name in known if name in names)


def _device_type(name: str) -> str:
    """A misspelt name would skip the cases on every machine."""
    try:
        return STAND_IN if type_of(name) == STAND_IN else torch.device(name).type
    except RuntimeError:
        known = f"cpu, cuda, xpu, mps or {STAND_IN}"
        raise ValueError(f"`devices` has {name!r}, which is no device, as {known} is.") from None


def _kinds(vary: Any) -> frozenset[Vary] | None:
    if vary is None or isinstance(vary, bool):
        return None if vary is None else frozenset(get_args(Vary) if vary else ())
    names = _words(vary)
    if unknown := [name for name in names if name not in get_args(Vary)]:
        raise ValueError(
            f"`vary` has {unknown[0]!r}. It takes True, False or some of {get_args(Vary)}."
        )
    return frozenset(kind for kind in get_args(Vary) if kind in names)


def _checked(modes: Sequence[Mode]) -> Sequence[Mode]:
    if not (modes and {*modes} <= {*get_args(Mode)}):
        raise CaseError(f"`modes` must be among {get_args(Mode)}, not {modes!r}.")
    return modes


def _validate(project: Project, checks: Checks) -> None:
    libraries = [library for library in project.libraries if isinstance(library, Path)]
    for path in (*project.files, *project.cuda_files, *project.include_dirs, *libraries):
        if not path.exists():
            raise CaseError(f"{path} does not exist. A Suite's paths are relative to its module.")
        if set(str(path)) & set('"\n'):
            raise CaseError(
                f"C++ cannot include {str(path)!r}. Rename it without quotes or line breaks."
            )
    if not (checks.normalize is None or callable(checks.normalize)):
        raise CaseError(f"`normalize` must be a function, not {checks.normalize!r:.80}.")
    for name, tolerance in (("rtol", checks.rtol), ("atol", checks.atol)):
        if tolerance is not None and not (
            isinstance(tolerance, int | float) and 0 <= tolerance < math.inf
        ):
            raise CaseError(f"`{name}` must be a finite number of at least 0, not {tolerance!r}.")


def _checks_of(
    rtol: float | None,
    atol: float | None,
    precision: torch.dtype | float | None,
    invariants: Invariant | Sequence[Invariant],
    normalize: Normalize | None,
    allow: Names,
) -> Checks:
    """Turns the keywords that all kinds of case share into their `Checks`."""
    if precision is not None and not (rtol is None and atol is None):
        raise ValueError("`rtol` and `atol` replace the budget that `precision` sets. Give one.")
    checks = Checks(rtol, atol, tuple(_several(invariants)), normalize, _waivers(allow))
    return replace(checks, precision=declared_as(precision))


class Suite(Declarations):
    """Cases that pytest collects from the top level of a test module, one test for each device.

    `cpp` lists headers and sources, and `cpp_source` is inline C++. Paths are relative to the
    module. `libraries` are names for the linker, or paths of libraries that are already built.
    `devices` limits the cases to those types of device. With `libtorch=False`, the suite is
    built without torch, and takes C too. `target` is a library in the CMake build folder `cmake`,
    which is built first, and whose settings are added. `allow` names the kinds of finding that
    fail none of its cases.
    """

    def __init__(
        self,
        cpp: PathLike | Sequence[PathLike] = (),
        cpp_source: str = "",
        *,
        include_dirs: PathLike | Sequence[PathLike] = (),
        cflags: str | Sequence[str] = (),
        libraries: PathLike | Sequence[PathLike] = (),
        cuda_cflags: str | Sequence[str] = (),
        devices: str | Sequence[str] = (),
        libtorch: bool = True,
        cmake: PathLike | None = None,
        target: str | None = None,
        allow: Names = (),
    ) -> None:
        super().__init__()
        if (cmake is None) != (target is None):
            raise TypeError(
                'Give `cmake` and `target` together, as in cmake="build", target="acme".'
            )
        self._devices = tuple(map(_device_type, _words(devices)))
        self._allow = _waivers(allow)
        folder = self._folder = _caller()[0].parent

        def located(path: PathLike) -> Path:
            return (folder / path).resolve()

        def library(name: PathLike) -> str | Path:
            is_name = (
                isinstance(name, str)
                and "/" not in name
                and not {".so", ".a", ".o"} & {*Path(name).suffixes}
            )
            return str(name) if is_name else located(name)

        self._cmake = None if cmake is None else (located(cmake), str(target).strip())
        self._whole: Project | TargetError | None = None
        files = list(map(located, _several(cpp)))
        cuda_files = [file for file in files if file.suffix.lower() == ".cu"]
        self._project = Project(
            tuple(file for file in files if file not in cuda_files),
            cpp_source,
            tuple(map(located, _several(include_dirs))),
            tuple(_several(cflags)),
            tuple(map(library, _several(libraries))),
            tuple(cuda_files),
            tuple(_several(cuda_cflags)),
            bool(libtorch),
        )
        if not libtorch:
            if cuda_files or set(self._devices) - {"cpu"}:
                raise ValueError(
                    "With libtorch=False, a suite runs on the CPU and has no .cu files."
                )
            self._devices = ("cpu",)

    def _whole_project(self) -> Project:
        """With the settings of its CMake target, which is built once a case needs it."""
        if self._cmake and not self._whole:
            tools = Toolchain.from_environment(), Progress(sys.stderr)
            try:
                self._whole = with_target(self._project, *self._cmake, *tools)
            except TargetError as error:
                self._whole = error
        if isinstance(self._whole, TargetError):
            raise self._whole
        return self._whole or self._project

    def add(
        self,
        params: Mapping[str, Any],
        *,
        rtol: float | None = None,
        atol: float | None = None,
        precision: torch.dtype | float | None = None,
        invariants: Invariant | Sequence[Invariant] = (),
        normalize: Normalize | None = None,
        allow: Names = (),
        xfail: str | None = None,
    ) -> None:
        """Adds one dict in PyTorch's format: a functional, a module or a criterion."""
        if not isinstance(params, Mapping):
            raise TypeError(f"Suite.add takes one dict, not a {type(params).__name__}.")
        if not self._project.libtorch:
            raise TypeError("A dict needs libtorch, which this suite is built without.")
        if not params.get("test_cpp_api_parity", True):
            return
        if precision is None:
            rtol = params.get("rtol") if rtol is None else rtol
            atol = params.get("atol") if atol is None else atol
        checks = _checks_of(rtol, atol, precision, invariants, normalize, allow)
        declared = declare_dict(params, *_caller(), self._project, checks)
        self._declare(replace(declared, xfail=xfail or declared.xfail), self._project, checks)

    def function(
        self,
        name: str,
        *,
        python: Callable[..., Any],
        inputs: Inputs,
        cpp: str | Callable[..., Any] | None = None,
        vary: Varied = None,
        rtol: float | None = None,
        atol: float | None = None,
        precision: torch.dtype | float | None = None,
        invariants: Invariant | Sequence[Invariant] = (),
        normalize: Normalize | None = None,
        allow: Names = (),
        xfail: str | None = None,
    ) -> None:
        """Checks `python` against `cpp` on each of `inputs`.

        `inputs` lists the calls, or is a function of sizes that gives one call.
        `cpp` names a C++ function or an operator, or is a lambda, or a callable that is built.
        Without `cpp`, `python` is a function of torch.nn.functional, or a `partial` of one.
        """
        checks = _checks_of(rtol, atol, precision, invariants, normalize, allow)
        if cpp is None:
            if vary:
                raise TypeError("`vary` is for a port. Give `cpp` as well.")
            self._declare_api(name, python, inputs, None, checks, xfail)
        else:
            port = Port("function", self._folder, vary=_kinds(vary))
            self._declare_port(name, python, cpp, checks, port, xfail, lambda c: c.function(inputs))

    def module(
        self,
        name: str,
        *,
        python: Callable[..., Any],
        inputs: Inputs,
        cpp: PathLike | Callable[..., Any] | None = None,
        vary: Varied = None,
        modes: Mode | Sequence[Mode] | None = None,
        weights: Literal["copy", "own"] = "copy",
        rename: Mapping[str, Renamed] | Callable[[str], Renamed] | None = None,
        export: Export | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        precision: torch.dtype | float | None = None,
        invariants: Invariant | Sequence[Invariant] = (),
        normalize: Normalize | None = None,
        allow: Names = (),
        xfail: str | None = None,
    ) -> None:
        """Checks the module that `python()` makes against the one that the expression `cpp` makes.

        `cpp` may also be Python that makes the port's object. `export(model, path)` writes the
        port's weights file.
        Without `cpp`, `python` is a module class of torch.nn, or a `partial` of one.
        """
        checks = _checks_of(rtol, atol, precision, invariants, normalize, allow)
        default: list[Mode] = ["eval", "train"] if cpp is None else ["eval"]
        chosen = default if modes is None else _several(modes)
        if cpp is None:
            if weights != "copy" or rename is not None or export or vary:
                raise TypeError(
                    "`weights`, `rename`, `export` and `vary` are for a port. Give `cpp` as well."
                )
            self._declare_api(name, python, inputs, chosen, checks, xfail)
        else:
            port = Port("module", self._folder, weights, rename, vary=_kinds(vary), export=export)
            self._declare_port(
                name, python, cpp, checks, port, xfail, lambda c: c.module(inputs, _checked(chosen))
            )

    def trace(
        self,
        name: str,
        *,
        python: Callable[[], Any],
        cpp: PathLike | Callable[..., Any],
        calls: Inputs,
        vary: bool | None = None,
        weights: Literal["copy", "own"] = "copy",
        export: Export | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        precision: torch.dtype | float | None = None,
        invariants: Invariant | Sequence[Invariant] = (),
        normalize: Normalize | None = None,
        allow: Names = (),
        xfail: str | None = None,
    ) -> None:
        """Makes an object on each side, and runs `calls` on both, up to the first that differs.

        Each call is a method's name and its arguments, as in `("set_epoch", 1)`. If `calls` is a
        function of sizes, other sizes are tried too, unless `vary` is False.
        """
        checks = _checks_of(rtol, atol, precision, invariants, normalize, allow)
        kinds = _kinds(False if vary is False else None)
        port = Port("trace", self._folder, weights, export=export, vary=kinds)
        self._declare_port(name, python, cpp, checks, port, xfail, lambda c: c.trace(calls))

    def script(
        self,
        name: str,
        *,
        api: str,
        make: Call = Call(),  # noqa: B008 (it is frozen)
        calls: Iterable[Any],
        rtol: float | None = None,
        atol: float | None = None,
        precision: torch.dtype | float | None = None,
        invariants: Invariant | Sequence[Invariant] = (),
        normalize: Normalize | None = None,
        allow: Names = (),
        xfail: str | None = None,
    ) -> None:
        """Makes one of PyTorch's own objects on each side, and runs `calls` on both.

        `api` is spelled as in the tracker, and `make` holds the constructor's arguments.
        """
        checks = _checks_of(rtol, atol, precision, invariants, normalize, allow)

        def load() -> Case:
            checkable = find_checkable(api)
            trial = checkable.trial_of(
                Sample(None, as_call(make, 0), as_script(calls)), seed_of(name)
            )
            return checkable.case(lambda: [trial], checks)

        self._declare(Declaration(name, api, *_caller(), load, xfail=xfail), Project(), checks)

    def _declare_port(
        self,
        name: str,
        python: Callable[..., Any],
        cpp: Any,
        checks: Checks,
        port: Port,
        xfail: str | None,
        make: Callable[[PortCases], Case],
    ) -> None:
        def load() -> Case:
            if port.weights not in ("copy", "own"):
                raise CaseError(f"`weights` must be 'copy' or 'own', not {port.weights!r}.")
            if not (
                port.rename is None or isinstance(port.rename, Mapping) or callable(port.rename)
            ):
                raise CaseError(f"`rename` must be a mapping or a function, not {port.rename!r}.")
            return make(PortCases(name, python, cpp, checks, self._whole_project(), port))

        declared = Declaration(name, name, *_caller(), load, xfail=xfail)
        own = device_of_export(self._folder / cpp) if isinstance(cpp, str | os.PathLike) else None
        # In a suite that is for other devices only, it fails there, and is not skipped in silence.
        if own and (own in self._devices or not self._devices):
            declared = replace(declared, devices=(own,))
        self._declare(declared, self._project, checks)

    def _declare_api(
        self,
        name: str,
        python: Callable[..., Any],
        inputs: Inputs,
        modes: Sequence[Mode] | None,
        checks: Checks,
        xfail: str | None,
    ) -> None:
        from parity.libtorch.apis.nn import adapter  # slow to import, and dicts do without it

        def load() -> Case:
            checked = None if modes is None else _checked(modes)
            return adapter.user_case(python, as_calls(inputs), checked, checks, seed_of(name))

        api, _ = adapter.unwrap(python)
        declared = Declaration(name, api.label if api else name, *_caller(), load, xfail=xfail)
        self._declare(declared, Project(), checks)

    def _declare(self, declared: Declaration, project: Project, checks: Checks) -> None:
        def load() -> Case:
            # Building the target may generate a file that the suite lists.
            whole = self._whole_project() if project is self._project else project
            _validate(project, checks)
            case = declared.load()
            case = replace(case, checks=replace(case.checks, allow=self._allow | checks.allow))
            return replace(case, project=whole) if case.project is project else case

        self._keep(replace(declared, load=load, devices=declared.devices or self._devices))
