"""Every exception of torch-parity. Each message names the cause and the remedy."""


class ParityError(Exception):
    """Shown to the user as it is, without a traceback."""


class CaseError(ParityError):
    """One case is faulty, or asks for something that torch-parity cannot do."""


class AbsentInCpp(ParityError):
    """C++ has no such API or option, or no way to hold a value."""


class ToolchainError(ParityError):
    """Nothing can be built on this machine as it stands."""


class FileFormatError(ParityError):
    """A tracker, results file or list of known differences cannot be read."""


class CannotJudge(ParityError):
    """The results at hand do not say whether the tracker is right."""


class WorkerLost(ParityError):
    """The C++ side crashed, or was stopped."""

    def __init__(self, message: str, *, timed_out: bool = False, by_assert: bool = False) -> None:
        super().__init__(message)
        self.timed_out = timed_out
        self.by_assert = by_assert  # of a device, which is how its kernels refuse a call
