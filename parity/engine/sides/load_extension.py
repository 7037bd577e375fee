"""Has `load` and `load_inline` of torch.utils.cpp_extension build CUDA for the stand-in."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from parity.build.codegen.cuda_syntax import MENTIONS_CUDA
from parity.build.codegen.inline_lines import with_lines
from parity.build.codegen.sources import text_of
from parity.build.compiler.cache import Cache
from parity.build.compiler.emulation import Source
from parity.build.compiler.own_files import own_files
from parity.build.compiler.progress import Progress
from parity.build.compiler.python_extension import PythonExtension
from parity.core.model.case import Project
from parity.core.model.errors import BuildError, ParityError, Unsupported
from parity.core.system.callers import users_files_on_the_stack
from parity.core.system.toolchain import Toolchain
from parity.core.system.watchdog import watchdog
from parity.engine.sides import kernel_extensions


class _Unbuilt(ModuleType):
    """Fails each case that calls it, and not the whole test module at its import."""

    def __init__(self, name: str, error: ParityError) -> None:
        super().__init__(name)
        self._error = error

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)

        def refuse(*_: object, **__: object) -> NoReturn:
            kernel_extensions.unbuilt.append(self._error)
            raise self._error

        return refuse


def _source_of(file: Path, is_inline: bool, callers: list[str]) -> Source:
    if is_inline:
        return Source(file, with_lines(file.read_text("utf-8", "replace"), file, callers))
    return Source.of(file)


def _words(flags: list[str] | None) -> list[str]:
    return " ".join(flags or ()).split()


def _extension_of(given: dict[str, Any], is_inline: bool) -> PythonExtension:
    callers = users_files_on_the_stack()
    return PythonExtension(
        given["name"],
        [_source_of(Path(file).absolute(), is_inline, callers) for file in given["sources"]],
        [Path(folder).absolute() for folder in given["extra_include_paths"] or ()],
        *(_words(given[f"extra_{name}"]) for name in ("cflags", "cuda_cflags", "ldflags")),
    )


def _needs_the_stand_in(extension: PythonExtension) -> bool:
    files = [source.file for source in extension.sources]
    text = text_of(files, Project(include_dirs=tuple(extension.include_dirs)))
    return any(each.has_kernels for each in extension.sources) or bool(MENTIONS_CUDA.search(text))


def _load(extension: PythonExtension, is_python_module: bool) -> ModuleType | str:
    toolchain = Toolchain.from_environment()
    with watchdog.paused():
        linked = extension.build(toolchain, Cache.from_environment(), Progress(sys.stderr))
    callers = map(Path, users_files_on_the_stack())
    sources = frozenset([*own_files(linked.recorded["inputs"], toolchain), *callers])
    try:
        loaded = kernel_extensions.KernelExtension(linked.product, sources)
    except OSError as error:
        raise BuildError(str(error).replace(f"{linked.product}: ", "")) from error
    kernel_extensions.loaded.append(loaded)
    if not is_python_module:
        return str(linked.product)
    # pybind11 takes two modules of one name for the same.
    loader = ExtensionFileLoader(f"{linked.folder.name}.{extension.name}", str(linked.product))
    spec = spec_from_loader(loader.name, loader)
    assert spec
    module = module_from_spec(spec)
    loader.exec_module(module)
    return module


def redirect_builds() -> None:
    """Both functions end in `_jit_compile`, however early they have been imported."""
    from torch.utils import cpp_extension

    usual = cpp_extension._jit_compile

    def jit_compile(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(usual).bind(*args, **kwargs).arguments
        extension = _extension_of(given, sys._getframe(1).f_code.co_name == "load_inline")
        if given["is_standalone"] or not _needs_the_stand_in(extension):
            return usual(*args, **kwargs)
        try:
            return _load(extension, given["is_python_module"])
        except (BuildError, Unsupported) as error:
            if not given["is_python_module"]:
                raise
            return _Unbuilt(extension.name, error)

    cpp_extension._jit_compile = jit_compile
