"""Tells an error in the user's CUDA from one that comes of what the stand-in lacks."""

from __future__ import annotations

import linecache
import re

from parity.core.model.errors import Unsupported

MAY_BE_OURS = "The stand-in compiles CUDA with the host's compiler, which is not always as nvcc."
_ERROR = re.compile(r"^(.+?):(\d+):(?:\d+:)? (?:fatal )?error: (.*)", re.MULTILINE)
_INCLUDED_FROM = re.compile(r"(?:included| {2}) from (.+?):(\d+)[:,]")
_IN_TORCHS_CUDA = re.compile(r"/torch/include/(.*/(cuda|cudnn|THC)/.*|.*\.cuh)")
_LIBRARIES = {
    "cuBLAS": r"cublas\w*|\w*CUDABlas\w*|CUBLAS_\w+",
    "cuDNN": r"cudnn\w*|CUDNN_\w+",
    "cuRAND": r"curand\w*",
    "cuFFT": r"cufft\w*",
    "cuSPARSE": r"cusparse\w*",
    "tensor cores": r"nvcuda|wmma|(load|store)_matrix_sync|fill_fragment|mma_sync",
    "cooperative groups": r"cooperative_groups|cg(?=::|')|this_(thread_block|grid)|tiled_partition"
    r"|(thread_block|grid_group|coalesced_(group|threads))\w*",
    "Thrust": r"thrust",
    "CUTLASS": r"cutlass|cute",
}
_IS_MISSING = re.compile(
    r"not declared|undeclared|not been declared|not a member|no member|not name a|not a namespace"
    r"|unknown type|no (type|template) named|no arguments to|expected namespace"
    r"|No such file|file not found"
)
_NAME_OF_CUDA = re.compile(
    r"'(__\w+|cuda[A-Z]\w+|CU[a-z]\w+|CUDA\w+|cu[A-Z]\w+|(tex|surf)\dD\w*|atomic[A-Z]\w+|r?norm(\dd)?f|cyl_bessel_\w+|h2[a-z]+\d*|clock64)'"
)
_MEMBER = re.compile(r"'(\w+)'.* (?:namespace )?'(cub|cuda|(?:at|c10)::cuda[\w:]*|cudaDeviceProp)'")
_SCOPE = re.compile(r"'(cub::\w+|(?:at::|c10::)?cuda(?:::\w+)*)' has not been")
_HEADER = re.compile(r"^'?((cu|nv|sm_|THC)[\w/]*\.?\w*|\w+/cuda/[\w/.]+)'?(: No such| file not)")


def _lacked(error: str, code: str) -> str | None:
    if not _IS_MISSING.search(error):
        return None
    error = error.partition("; did you mean")[0]
    for library, pattern in _LIBRARIES.items():
        if re.search(rf"\b({pattern})\b", f"{error} {code}"):
            return library
    if member := _MEMBER.search(error):
        return f"{member[2]}::{member[1]}"
    found = _HEADER.search(error) or _SCOPE.search(error) or _NAME_OF_CUDA.search(error)
    return found[1] if found else None


def lacking_in(output: str) -> Unsupported | None:
    """What the compiler's first error asks for, if that is a part of CUDA."""
    if not (first := _ERROR.search(output)):
        return None
    file, number, error = first.groups()
    if header := _IN_TORCHS_CUDA.search(file):
        chain = _INCLUDED_FROM.findall(output[: first.start()])
        own = (place for place in chain if "/torch/include/" not in place[0])
        return Unsupported(header[1], ":".join(next(own, (file, number))))
    lacked = _lacked(error, linecache.getline(file, int(number)))
    return Unsupported(lacked, f"{file}:{number}") if lacked else None


def needs_more_of_torch(output: str) -> bool:
    """Whether the compiler's first error may come of a header that was left out."""
    first = _ERROR.search(output)
    is_unknown = first and (_IS_MISSING.search(first[3]) or "incomplete type" in first[3])
    return bool(is_unknown and not lacking_in(output))
