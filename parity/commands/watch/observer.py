"""One run of pytest in a fresh fork, with a plugin that notes all that its verdicts rest on."""

from __future__ import annotations

import os
import re
import site
import sys
import sysconfig
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import pytest

from parity.commands.watch.files import tree_of
from parity.commands.watch.messages import Report, Request, log_in

_PACKAGE = Path(__file__).parents[2]
_WRITING = os.O_WRONLY | os.O_RDWR
_OUTSIDE = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/", "/usr/lib/")
_OF_TOOLS = re.compile(
    r"/(__pycache__|\.pytest_cache|\.hypothesis|\.cache|\.cmake|CMakeCache\.txt)"
)
_CONFIGURATION = ("conftest.py", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_QUIET = ("-q", "--no-header", "-W", "ignore::pytest.PytestAssertRewriteWarning")


def _installed_folders() -> tuple[str, ...]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return tuple(f"{folder}/" for folder in (*folders, _PACKAGE))


def _settings() -> str:
    """Describes the settings that one test module may change for all the others."""
    own = {name: value for name, value in os.environ.items() if name != "TMPDIR"}
    if not (torch := sys.modules.get("torch")):
        return repr(own)
    spaces = torch, torch.nn.functional, torch.nn, torch.Tensor
    patched = [
        (name, code.co_code, code.co_consts)
        for space in spaces
        for name, value in vars(space).items()
        if (code := getattr(value, "__code__", None) if type(value) is type(_settings) else None)
        and not code.co_filename.startswith(torch.__path__[0])
    ]
    flags = torch.get_default_dtype(), torch.is_grad_enabled(), torch.get_num_threads()
    return repr((own, flags, patched))


class Observer:
    def __init__(self, request: Request) -> None:
        self._request, self.report = request, Report()
        self._ignored = (*_installed_folders(), *_OUTSIDE, request.scratch)
        self._log = os.open(log_in(request.scratch), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._trees: dict[object, frozenset[str]] = {}
        self._is_collecting = self.is_listening = True

    def _is_users(self, path: str) -> bool:
        return not (f"{path}/".startswith(self._ignored) or _OF_TOOLS.search(path))

    def _is_in_a_module_of_the_users(self, frame: FrameType | None) -> bool:
        while frame and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        file = frame.f_code.co_filename if frame else ""
        return file.endswith(".py") and self._is_users(file) and file != sys.argv[0]

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "os.listdir", "os.scandir") and self.is_listening:
            if isinstance(arguments[0], str | os.PathLike) and self._is_users(
                path := os.path.abspath(arguments[0])  # noqa: PTH100 (which follows no link)
            ):
                is_written = event == "open" and arguments[2] & _WRITING
                self._note(f"{'w' if is_written else 'r'}{path}")
        elif event in ("os.putenv", "os.unsetenv") and self._is_collecting:
            self.report.sets_variables |= self._is_in_a_module_of_the_users(sys._getframe(1))

    def _note(self, line: str) -> None:
        """Writes to the log, which the forks that run the originals share."""
        os.write(self._log, os.fsencode(line) + b"\0")

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        config.option.numprocesses = 0  # pytest-xdist's workers would start cold, and unobserved
        return (yield)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.report.outcomes[report.nodeid] = "failed"

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module):
            self.report.read |= {str(collector.path), str(collector.path.parent)}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        yield
        request, report, self._is_collecting = self._request, self.report, False
        report.collected = {item.nodeid: str(item.path) for item in items}
        report.settings = _settings()
        folders = config.rootpath, config.invocation_params.dir
        report.read |= {str(folder / name) for folder in folders for name in _CONFIGURATION}
        # A file of results has to hold them all.
        has_output = config.getoption("parity_json", None) or config.getoption(
            "parity_record", None
        )
        if report.settings == request.settings and not has_output:
            items[:] = [item for item in items if item.nodeid not in request.spared]
        # Whole modules move, because the tests of one may build on each other.
        failing = {item.path for item in items if item.nodeid in request.first}
        items.sort(key=lambda item: item.path not in failing)

    def _tree(self, folder: Path) -> frozenset[str]:
        if folder not in self._trees:
            self._trees[folder] = frozenset(tree_of(folder))
        return self._trees[folder]

    def _read_by_cpp(self, item: Any) -> Iterator[frozenset[str]]:
        from parity.build.codegen.sources import files_named_by

        if not (loaded := item.checker.loaded(item)):
            return
        case, extension = loaded
        if isinstance(case, Exception):
            yield from map(self._tree, (item.path.parent, *getattr(case, "folders", ())))
            return
        project, target = case.project, case.project.target
        yield frozenset(map(str, files_named_by(case)))
        if not extension:
            return
        made = (f"{target.build_folder}/",) if target else ()
        if project not in self._trees:
            self._trees[project] = frozenset(p for p in extension.inputs if not p.startswith(made))
        yield self._trees[project]
        if target:
            yield self._tree(target.source_folder)
            # Its libraries are products of this run, though we have only read them.
            for path in map(str, (*project.libraries, *extension.inputs)):
                if path.startswith(made):
                    self._note(f"w{path}")
        if extension.errors or extension.shared_error:  # so nothing says what the compiler read
            files = (*project.files, *project.cuda_files)
            libraries = (library for library in project.libraries if isinstance(library, Path))
            yield frozenset(str(p) for p in (*files, *libraries) if not str(p).startswith(made))
            folders = {item.path.parent, *project.include_dirs, *(file.parent for file in files)}
            yield from (self._tree(at) for at in folders if not f"{at}/".startswith(made))

    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        if hasattr(item, "checker"):
            self.is_listening = False
            parts = tuple(self._read_by_cpp(item))
            if parts not in self._trees:  # so that the tests of a suite share one set
                self._trees[parts] = frozenset().union(*parts)
            self.report.read_by_cpp[item.nodeid] = self._trees[parts]
            self.is_listening = True
        if getattr(item, "had_fixtures", False):
            self.report.with_fixtures.add(item.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.report.outcomes.get(report.nodeid, "passed") == "passed" or report.failed:
            self.report.outcomes[report.nodeid] = report.outcome

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        ran = all(item.nodeid in self.report.outcomes for item in session.items)
        self.report.is_whole = ran and not self._is_collecting

    def _note_modules(self) -> None:
        for name, module in list(sys.modules.items()):
            spec = vars(module).get("__spec__") if isinstance(module, type(sys)) else None
            if spec and spec.has_location and spec.origin:
                if self._is_users(spec.origin):
                    self.report.read.add(spec.origin)
                elif spec.name == name and not name.endswith("__main__"):
                    self.report.modules[name] = spec.origin

    def run(self) -> Report:
        from parity.build.compiler.cache import Cache

        os.environ["TMPDIR"] = tempfile.tempdir = self._request.scratch
        self._ignored += (f"{Cache.from_environment().root}/",)
        sys.addaudithook(self.audit)
        self.report.status = int(pytest.main([*_QUIET, *self._request.arguments], [self]))
        self.is_listening = False
        self._note_modules()
        return self.report
