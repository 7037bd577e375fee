"""The `torch-parity` command. Each subcommand imports what it needs, so `--help` is instant."""

from __future__ import annotations

import argparse
import difflib
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from parity.core.model.errors import CannotJudge, ParityError

if TYPE_CHECKING:
    from parity.core.model.result import Run

_EXPLORE_SECONDS = 60


def _pytest_on_the_suite(arguments: Sequence[str]) -> int:
    from parity.build.compiler.cache import Cache

    package = Path(__file__).parents[1]
    # No settings or conftest of a project that happens to hold this environment.
    apart = ["-c", os.devnull, f"--rootdir={package.parent}", f"--confcutdir={package}"]
    apart += ["-o", f"cache_dir={Cache.from_environment().root / 'pytest'}"]
    return subprocess.call(
        [sys.executable, "-m", "pytest", str(package / "libtorch" / "suite"), *apart, *arguments]
    )


def _watch(arguments: Sequence[str]) -> int:
    from parity.commands.watch.loop import watch

    return watch(arguments)


def _run_bundled_suite(devices: Sequence[str]) -> Run:
    from parity.report.results_file import read_results

    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results.json"
        arguments = ["-q", f"--parity-json={results}"]
        if devices:
            arguments.append(f"--parity-device={','.join(devices)}")
        if (status := _pytest_on_the_suite(arguments)) not in (0, 1):
            raise CannotJudge(f"The suite did not run to its end: pytest exited with {status}.")
        return read_results(results)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _tracker(options: argparse.Namespace) -> int:
    from parity.core.system.files import read_text, replace_text, require_writable
    from parity.libtorch.tracker import is_other_platform, update_tracker
    from parity.libtorch.tracker_file import Tracker, read_tracker, render_tracker
    from parity.report.results_file import read_results

    path: Path = options.file
    if not (options.check or options.results):
        require_writable(path)
    old = read_tracker(path) if path.exists() or options.check else Tracker()
    update = update_tracker(
        old,
        [read_results(file) for file in options.results] or [_run_bundled_suite(options.devices)],
        options.merge,
    )
    new = update.tracker
    wanted = set(options.devices or (() if options.merge else old.columns))
    if missing := sorted(wanted - set(update.devices)):
        raise CannotJudge(
            f"Cannot judge {path}: there are no results on {', '.join(missing)}. Add them, name "
            "the devices that it is for with --devices, or keep their columns with --merge."
        )
    if (update.unjudged or not update.is_whole) and (options.devices or len(new.columns) > 1):
        which = f" of {_some(update.unjudged)}" if update.unjudged else ""
        raise CannotJudge(f"Cannot judge {path}: some results{which} are missing.")
    if is_other_platform(old, new) and (options.check or update.unjudged):
        raise CannotJudge(
            f"Cannot judge {path}: it is for {old.platform}, and the results make it one for "
            f"{new.platform}. Only a whole run without --check rewrites it for them."
        )
    if update.broken:
        raise CannotJudge(
            f"Cannot judge {path}, so it is unchanged: {_some(update.broken)} did not build or run."
        )
    text, old_text = render_tracker(new), read_text(path) if path.exists() else ""
    if not options.check:
        if text != old_text and set(new.rows) - set(update.unjudged):
            replace_text(path, text)
        print(f"{path}: judged {len(set(new.rows) - set(update.unjudged))} APIs.")
        if update.unjudged:
            print(f"The run was partial, so these were not judged: {_some(update.unjudged)}.")
        return 0
    if text != old_text:
        diff = difflib.unified_diff(
            old_text.splitlines(), text.splitlines(), str(path), "regenerated", lineterm=""
        )
        print("\n".join(diff))
        print(f"{path} is stale. Run this command without --check to rewrite it.")
        return 1
    if update.unjudged:
        raise CannotJudge(
            f"Cannot judge all of {path}: the results leave out {_some(update.unjudged)}."
        )
    print(f"{path} is up to date.")
    return 0


def _explore(options: argparse.Namespace) -> int:
    from parity.core.system.files import require_writable
    from parity.libtorch.explore.search import explore
    from parity.libtorch.explore.summary import summary
    from parity.report.results_file import write_results

    if options.json:
        require_writable(options.json)
    seed = random.randrange(1 << 30) if options.seed is None else options.seed
    seconds = options.seconds or (None if options.draws else _EXPLORE_SECONDS)
    search = explore(options.apis, seed, seconds, options.draws, sys.stderr, options.device)
    print("\n".join(summary(search, seed)))
    if options.json:
        write_results(options.json, search.run)
    if search.groups:
        return 1
    if broken := [result.api for result in search.run.cases if result.status == "error"]:
        raise ParityError(f"The search failed on {_some(broken)}.")
    if not any(result.samples for result in search.run.cases):
        raise ParityError("No draw ran on both sides, so nothing was checked.")
    return 0


def _repro(options: argparse.Namespace) -> int:
    from parity.commands.port_reproducer import write_port_reproducer
    from parity.libtorch.repro.example import find_example, find_port
    from parity.libtorch.repro.folder import require_free, write_reproducer

    require_free(options.out)
    if port := find_port(options.case):
        write_port_reproducer(port, options.out, sys.stderr)
        print(
            f"{options.out}: wrote a CMake project with a copy of the sources. See its README.md."
        )
        return 0
    names = write_reproducer(find_example(options.case, sys.stderr), options.out)
    print(f"{options.out}: wrote {', '.join(names)}.")
    return 0


def _explain(options: argparse.Namespace) -> int:
    from parity.libtorch.traps.entries import explain

    print(explain(options.name))
    return 0


def _report(options: argparse.Namespace) -> int:
    from parity.core.system.files import replace_text
    from parity.libtorch.traps.entries import entries
    from parity.report.html import render_page
    from parity.report.results_file import read_results

    if options.html.suffix.lower() == ".json" or options.html.is_dir():
        raise ParityError(f"--html takes the name of a page to write, not {options.html}.")
    replace_text(
        options.html, render_page([read_results(file) for file in options.results], entries())
    )
    print(f"Wrote {options.html}.")
    return 0


def _diff(options: argparse.Namespace) -> int:
    from parity.report.changes import changes_between
    from parity.report.results_file import read_results

    old, new = read_results(options.old), read_results(options.new)
    if not (old.cases and new.cases):
        raise CannotJudge(f"{options.new if old.cases else options.old} holds no cases.")
    changes = changes_between(old, new)
    print(f"From torch {old.torch} to {new.torch}\n", *changes.lines(), sep="\n")
    return int(changes.has_regression)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See --help.\n")


def _above_zero(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        return kind(text)

    return number


def _cache(options: argparse.Namespace) -> int:
    from parity.build.compiler.cache import Cache
    from parity.core.system.machine import MEGABYTE

    cache = Cache.from_environment()
    try:
        if options.clear:
            cache.prepare()
            cache.clear()
        sizes = cache.sizes()
    except OSError as error:
        raise cache.unusable(error) from error
    used, limit = sum(sizes.values()) / MEGABYTE, cache.limit // MEGABYTE
    print(f"{cache.root}: {len(sizes)} build products, {used:.0f} MB of at most {limit} MB")
    return 0


def _doctor(_: argparse.Namespace) -> int:
    from parity.commands.doctor import examine

    healthy = True
    for is_fine, finding in examine():
        print(f"{'ok     ' if is_fine else 'PROBLEM'} {finding}", flush=True)
        healthy &= is_fine
    return 0 if healthy else 1


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="torch-parity",
        description="Checks PyTorch's C++ frontend against its Python frontend.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    about_run = "run the bundled suite; further arguments, such as -k relu, go to pytest"
    commands.add_parser("run", help=about_run, description=about_run)

    about_watch = "run your tests again on each save; further arguments go to pytest"
    commands.add_parser("watch", help=about_watch, description=about_watch)

    tracker = commands.add_parser("tracker", help="rewrite or check parity-tracker.md")
    tracker.add_argument(
        "results", nargs="*", type=Path, help="files from --parity-json (default: run the suite)"
    )
    tracker.add_argument(
        "--check", action="store_true", help="change nothing; exit 1 with a diff if it is stale"
    )
    tracker.add_argument(
        "--file", type=Path, default=Path("parity-tracker.md"), help="default: %(default)s"
    )
    tracker.add_argument(
        "--devices",
        type=lambda text: text.lower().replace(",", " ").split(),
        default=[],
        metavar="cpu,cuda",
        help="fail unless the results are whole on each of these",
    )
    tracker.add_argument(
        "--merge", action="store_true", help="keep the columns of the devices that have no results"
    )
    tracker.set_defaults(run=_tracker)

    explore = commands.add_parser("explore", help="search for new differences")
    explore.add_argument(
        "apis",
        nargs="*",
        metavar="API",
        help="such as F::relu, Conv2d or torch::optim (default: all)",
    )
    explore.add_argument(
        "--seconds", type=_above_zero(float), help=f"how long to draw (default: {_EXPLORE_SECONDS})"
    )
    explore.add_argument(
        "--draws", type=_above_zero(int), help="how many to draw; with --seed, it repeats exactly"
    )
    explore.add_argument("--device", default="cpu", help="such as cuda (default: %(default)s)")
    explore.add_argument("--seed", type=int, help="default: a new one")
    explore.add_argument("--json", type=Path, metavar="FILE", help="write the results to FILE")
    explore.set_defaults(run=_explore)

    explain = commands.add_parser("explain", help="show a known difference and its workaround")
    explain.add_argument("name", metavar="ID", help="its id, or an API such as Conv2d")
    explain.set_defaults(run=_explain)

    repro = commands.add_parser("repro", help="write a reproducer for a bug report")
    repro.add_argument(
        "case", help="a test's name, an API, a known difference's id, or FILE.py::NAME"
    )
    repro.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write")
    repro.set_defaults(run=_repro)

    report = commands.add_parser("report", help="write results as a web page")
    report.add_argument("results", nargs="+", type=Path, help="files from --parity-json")
    report.add_argument(
        "--html", type=Path, required=True, metavar="FILE", help="the page to write"
    )
    report.set_defaults(run=_report)

    diff = commands.add_parser("diff", help="compare two results files; exit 1 on a regression")
    diff.add_argument("old", type=Path)
    diff.add_argument("new", type=Path)
    diff.set_defaults(run=_diff)

    cache = commands.add_parser("cache", help="show or clear the build cache")
    cache.add_argument("--clear", action="store_true", help="delete every build product")
    cache.set_defaults(run=_cache)

    commands.add_parser("doctor", help="check the toolchain").set_defaults(run=_doctor)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with_pytest = {"run": _pytest_on_the_suite, "watch": _watch}.get(next(iter(arguments), ""))
        if with_pytest and not {"-h", "--help"} & set(arguments[1:2]):
            return with_pytest(arguments[1:])
        options = _parser().parse_args(arguments)
        return int(options.run(options))
    except (ParityError, OSError) as error:
        print(f"torch-parity: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
