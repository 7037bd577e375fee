"""Tells a port's own deliberate check from an error that it has run into."""

import re
import signal

import torch

from parity.core.model.case import Step, Trial
from parity.core.model.observation import BY_TORCH, Observation
from parity.core.values.snapshot import Snapshot
from parity.core.values.wire import Arguments

_FILES_OF_TORCH = re.compile(
    r"(^|/)(aten/src|ATen|c10|torch/(csrc|include|headeronly)|(site|dist)-packages/torch"
    r"|third_party/(ideep|mkl-dnn|fbgemm)|stand_in)/"
)
# A port states its dtype and its rank by `data_ptr<float>()` or `accessor<float, 2>()`.
_TYPED_ACCESS = re.compile(r"^expected scalar type \w+ but found \w+$|^TensorAccessor expected \d")
# It says likewise that it works on the stored numbers, by `view_as_real`.
_STORED_NUMBERS = re.compile("view_as_real doesn't work on unresolved conjugated")
_FILES_OF_ACCESSORS = re.compile(r"/(TensorMethods\.cpp|TensorBase\.h|TensorBody\.h)$")
_RETHROWN = re.compile(r"Exception raised from .* at (\S+):\d+")  # with its backtrace
_FAILED_LAUNCH = re.compile(
    "a kernel of this call failed|CUDA error|invalid configuration argument"
    "|too many resources requested|illegal memory access|misaligned address"
)
# An error of libtorch, which its stable ABI throws again from inside the port.
_BEHIND_THE_STABLE_ABI = "API call failed at"
# What an exported model says about the inputs that it was exported for.
_DECLARED_BY_EXPORT = re.compile(
    r"builtins\.\w+Error|Got invalid dimensions for input|Invalid rank for input"
    r"|Unexpected input data type|unmatched (dim value|dtype|stride)|dim value is too"
)
_OF_THE_STANDARD_LIBRARY = re.compile(
    r"_M_\w+|\b(map|vector|array|deque|basic_string(_view)?)::\w+|^(std::|sto[idlf]|map::at)"
    r"|cannot create std::|bad[ _](optional|variant|any|function|cast)"
)
# As glibc words it. libstdc++'s own assertions have other quotes.
_FAILED_ASSERT = re.compile(r"^.*?: (.+?):\d+: .*Assertion `.*' failed\.\s*\Z", re.MULTILINE)
AFTER_WRITING = "\n[after it has written to its buffers]"  # as in cpp/core/buffer.cpp
_FILES_OF_LIBRARIES = re.compile(r"^/usr/(include|lib)/|/Eigen/|(^|/)(malloc|arena)\.c$")
# A macro that prints its condition and aborts, as that of ggml does.
_OWN_ASSERT = re.compile(r"[A-Z]_(ASSERT|CHECK)\b|(?i:\b(assert(ion)?|check)\b.*\bfail)")
_NOT_THE_PORTS_ABORT = re.compile(
    r"terminate called|Sanitizer|smashing|overflow detected|corrupt|glibc|free\(\)|alloc\w*(\(\))?:"
    r"|/usr/(include|lib)/|/include/c\+\+/|/Eigen/|Fatal Python error|INTERNAL ASSERT"
)
_NOT_THE_PORTS_EXIT = re.compile(r"Traceback \(most recent|Sanitizer|libgomp:|symbol lookup error")


def is_deliberate_end(status: int | None, output: str) -> bool:
    """Whether the port has ended its process as C refuses a call: by `exit` or by `assert`."""
    if status == -signal.SIGABRT and (failed := _FAILED_ASSERT.search(output)):
        return not (_FILES_OF_LIBRARIES.search(failed[1]) or _FILES_OF_TORCH.search(failed[1]))
    if status == -signal.SIGABRT:
        return bool(_OWN_ASSERT.search(output) and not _NOT_THE_PORTS_ABORT.search(output))
    return status is not None and status > 0 and not _NOT_THE_PORTS_EXIT.search(output)


def has_written(trial: Trial, step: Step, cpp: Observation) -> bool:
    """Whether C++ has changed any of the buffers that it may write to."""
    arguments = Arguments(trial, step)
    for position in cpp.writable:
        given = step.cpp_values["arguments"][position]
        now = cpp.written.get(position)
        if now is None and torch.is_tensor(given):
            now = cpp.at(("arguments", arguments.index(given)))
        if isinstance(now, Snapshot) and torch.is_tensor(given):
            given = Snapshot.of(given, may_spool=True).placed_as(now)
        if now is not None and now != given:
            return True
    return False


def status_of_success(trial: Trial, step: Step, cpp: Observation) -> int | None:
    """The integer that a kernel has returned beside filling its buffers, if it has."""
    is_integer = isinstance(cpp.output, int) and cpp.output >= 0
    return cpp.output if is_integer and has_written(trial, step, cpp) else None


def is_error_code(python: object, cpp: object, success: int) -> bool:
    """A count is never negative, and a status is 0 or true as long as all is well."""
    if not (isinstance(python, int) and isinstance(cpp, int)) or python < 0 or cpp == python:
        return False
    return cpp < 0 or (python == success and (success is True or not success))


def is_deliberate(cpp: Observation) -> bool:
    """Whether the port itself has said that it does not support the call."""
    message = cpp.error if cpp.error is not None else cpp.backward_error or ""
    if _FAILED_LAUNCH.search(message):
        return False
    if (rethrown := _RETHROWN.search(message)) and _FILES_OF_TORCH.search(rethrown[1]):
        return False
    if cpp.runtime and _DECLARED_BY_EXPORT.search(message):
        return True
    if _TYPED_ACCESS.search(message) and _FILES_OF_ACCESSORS.search(cpp.raised_in):
        return True
    if _STORED_NUMBERS.search(message):
        return True
    if _BEHIND_THE_STABLE_ABI in message:
        return False
    if cpp.raised_in:
        return cpp.raised_in != BY_TORCH and not _FILES_OF_TORCH.search(cpp.raised_in)
    # A plain C++ exception does not say where it was thrown.
    is_of_a_runtime = bool(cpp.runtime) or "TorchScript interpreter" in message
    return not (is_of_a_runtime or _OF_THE_STANDARD_LIBRARY.search(message))
