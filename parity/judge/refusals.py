"""Tells a port's own deliberate check from an error that it has run into."""

import re

from parity.core.model.observation import BY_TORCH, Observation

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
