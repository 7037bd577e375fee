"""Builds the library of the stand-in device."""

from functools import partial
from typing import BinaryIO

from parity.build.compiler.cache import Cache
from parity.build.compiler.diagnostics import last_lines
from parity.build.compiler.objects import CompileFailed, ObjectCompiler
from parity.build.compiler.plan import job_of_ours
from parity.build.compiler.progress import Progress
from parity.core.model.errors import ToolchainError
from parity.core.system.processes import Processes
from parity.core.system.toolchain import Toolchain

_NAME = "libparity_stand_in.so"  # as in cpp/stand_in/driver.h


def build_stand_in(toolchain: Toolchain, cache: Cache, progress: Progress) -> BinaryIO:
    if problems := toolchain.problems():
        raise ToolchainError(" ".join(problems))
    cache.prepare()
    sources = (toolchain.runtime / "stand_in").glob("*.cpp")
    job, processes = job_of_ours("the stand-in device", sources, toolchain), Processes()
    try:
        if not (found := cache.find(job.key)):
            with cache.locked(partial(progress.say, "waiting for another run's build")):
                if not (found := cache.find(job.key)):
                    with progress.task(f"compiling {job.label}"):
                        found = ObjectCompiler(toolchain, cache, processes).library(job, _NAME)
        return found.product.open("rb")
    except CompileFailed as failure:
        message = f"{toolchain.version} cannot build {job.label}:\n{last_lines(str(failure))}"
        raise ToolchainError(message) from failure
    except OSError as error:
        raise cache.unusable(error) from error
    finally:
        processes.stop()
