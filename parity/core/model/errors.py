"""Every exception of torch-parity. Each message names the cause and the remedy."""

import signal
from pathlib import Path
from typing import Literal

SideName = Literal["Python", "C++"]
CANNOT_LOAD = "The extension cannot be loaded: "  # starts the last words of such a worker


class ParityError(Exception):
    """Shown to the user as it is, without a traceback."""


class CaseError(ParityError):
    """One case is faulty, or asks for something that torch-parity cannot do."""


class Unsupported(CaseError):
    """The user's CUDA needs something that the stand-in lacks."""

    def __init__(self, what: str, line: str) -> None:
        super().__init__(what, line)

    def __str__(self) -> str:
        what, line = self.args
        return (
            f"The stand-in cannot run {what}, at {line}. That is a limit of torch-parity, and says "
            "nothing about your code. Check this case on a GPU."
        )


class AbsentInCpp(ParityError):
    """C++ has no such API or option, or no way to hold a value."""


class SizesRefused(ParityError):
    """A function of sizes, or the original, does not take some sizes. They are dropped."""

    def __init__(self, is_too_large: bool) -> None:
        super().__init__(is_too_large)
        self.is_too_large = is_too_large


class ToolchainError(ParityError):
    """Nothing can be built on this machine as it stands."""


class BuildError(ParityError):
    """The C++ of a case does not compile or link."""


class TargetError(BuildError):
    """The user's own CMake target cannot be built."""

    folders: tuple[Path, ...] = ()  # in which an edit may mend it


class FileFormatError(ParityError):
    """A tracker, results file or list of known differences cannot be read."""


class CannotJudge(ParityError):
    """The results at hand do not say whether the tracker is right."""


class WorkerLost(ParityError):
    """A side crashed, ran out of memory, or was stopped."""

    def __init__(
        self,
        how: str,
        side: SideName = "C++",
        timed_out: bool = False,
        by_assert: bool = False,
        line: str = "",
        is_deliberate: bool = False,
        has_written: bool = False,
    ) -> None:
        super().__init__(how, side, timed_out, by_assert, line, is_deliberate, has_written)
        # The user's code has called `exit` or failed an `assert`, perhaps with its buffers changed.
        self.is_deliberate, self.has_written = is_deliberate, has_written
        self.line = line  # of the user's C++, if a sanitizer knows it
        self.how, self.side, self.timed_out = how, side, timed_out
        self.by_assert = by_assert  # of a device, which is how its kernels refuse a call

    def __str__(self) -> str:
        return f"{self.side} {self.how}"

    @property
    def is_crash_of_cpp(self) -> bool:
        return self.side == "C++" and not self.timed_out


def first_line(message: str) -> str:
    return message.strip().partition("\n")[0]


def how_it_ended(status: int) -> str:
    """`status` is a process's, as in `subprocess`."""
    if status >= 0:
        return f"exits with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"crashes with {names.get(-status, f'signal {-status}')}"
