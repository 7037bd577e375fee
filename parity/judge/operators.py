"""What the judge has to know about PyTorch's operators."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

# Their results are copies, choices or counts of their inputs, or fresh random numbers.
_EXACT = re.compile(
    r"""(new_)?(empty|zeros?|ones|full)(_like|_strided)?|fill(_diagonal)?|eye|scalar_tensor|lift.*
    |clone|(to_)?copy|unsafe_view|(unsafe_)?split.*|cat|stack|repeat.*|flip|roll|rot90|tri[lu]
    |(unsafe_)?index(_select|_copy|_fill)?|gather|take|scatter|masked_.*|where|embedding|put
    |(select|slice|diagonal|as_strided)_(backward|scatter)|diag_embed|block_diag|im2col|.*shuffle
    |constant_pad_nd|(reflection|replication)_pad\dd|upsample_nearest(_exact)?\dd|pack_padded.*
    |neg|abs|sgn|sign.*|copysign|floor|ceil|round|trunc|heaviside|nan_to_num|nextafter|conj.*
    |relu|threshold.*|hardtanh.*|hardshrink.*|clamp.*|f?(max|min)(imum)?|a(min|max|minmax)
    |cum(max|min)|sort|topk|kthvalue|(nan)?median|mode|unique.*|bucketize|searchsorted
    |(adaptive_)?max_(un)?pool\dd(_with_indices)?|rand.*|bernoulli|uniform|poisson|multinomial""",
    re.VERBOSE,
)
# One correctly rounded operation, so any right program gets an exact result exactly.
_BASIC = re.compile(
    r"r?sub(tract)?|add|mul(tiply)?|div(ide)?|sqrt|reciprocal|remainder|fmod|floor_divide"
)
# They subtract numbers of the size of their input, or do so when they are written out.
_CANCELLING = re.compile(
    r"(r?sub|add|gelu|silu|mish|softplus|hardswish|log_sigmoid|[cs]?elu)(_\w+ward)?"
)
# Their vectors have no sign of their own, and get other ones in another dtype.
_FREE_SIGNS = re.compile(r"linalg_(eigh?|svd|qr)|geqrf")
_WITHIN_ONE = {"sigmoid", "hardsigmoid", "tanh", "softmax", "safe_softmax", "sin", "cos", "erf"}
_PRODUCT = re.compile(r"(add|badd)?b?m[mv]|v?dot")
_ONE_BY_ONE = re.compile(r"embedding_(bag.*|dense_backward)|(index|scatter)_add")
_ALONG_A_DIMENSION = re.compile(r".*softmax.*|cum(sum|prod)|logcumsumexp")
_SOFTMAX = {"softmax", "log_softmax", "safe_softmax"}
_LARGEST_SCORE = 256  # of a softmax; one beyond it is a mask

# The same kinds under the names of numpy and of `math`.
_EXACT_IN_NUMPY = {"negative", "positive", "absolute", "fabs", "rint", "clip"}
_SUMS_IN_NUMPY = re.compile(r"matmul|(v|tensor|vec)?dot|inner|einsum|convolve|correlate|i?r?fft.?")
OF_MATH = (
    *("exp", "expm1", "log", "log1p", "log2", "log10", "pow", "sqrt", "hypot", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
    *("gamma", "lgamma", "radians", "degrees"),
)


def is_basic(name: str) -> bool:
    return bool(_BASIC.fullmatch(name))


def is_exact_in_numpy(name: str) -> bool:
    return name in _EXACT_IN_NUMPY or bool(_EXACT.fullmatch(name))


def sums_in_numpy(name: str) -> bool:
    return bool(_SUMS_IN_NUMPY.fullmatch(name))


class Watcher(TorchDispatchMode):
    """Sees each operator that Python runs, those of the backward pass too."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator would spend seconds importing torch._dynamo


@dataclass(frozen=True)
class Operator:
    name: str  # the same in place and out of place
    is_exact: bool
    is_basic: bool
    is_cancelling: bool
    is_within_one: bool  # which later code may assert
    is_random: bool
    is_repeatable: bool  # it does nothing but return and write its tensors
    takes_dtype: bool
    written: tuple[tuple[int, str], ...]  # the position and name of each argument

    def terms(self, args: Sequence[Any], inputs: Sequence[torch.Tensor], result: int) -> int:
        """About how many terms are summed for one element of a result of this size."""
        if self.is_matrix_product:
            return inputs[-2].shape[-1]
        if self.name == "convolution":
            return math.prod(args[1].shape[1:])
        if self.name == "convolution_backward":
            return max(inputs[0].numel() // inputs[0].shape[1], inputs[2][:, :1].numel())
        if self.name in ("avg_pool2d", "avg_pool3d"):  # whose windows may overlap
            window = args[1]
            return int(math.prod(window) ** (int(self.name[-2]) // len(window)))
        if self.name in ("embedding_bag", "embedding_bag_forward_only"):
            return int(max([1, *args[2].diff().tolist(), len(args[1]) - args[2][-1:].sum()]))
        if "attention" in self.name or "rnn" in self.name:
            return max(size for tensor in inputs for size in tensor.shape[-2:] or (1,))
        if _ALONG_A_DIMENSION.fullmatch(self.name) and inputs[0].dim():
            return inputs[0].shape[next(value for value in args if type(value) is int)]
        return max((tensor.numel() for tensor in inputs), default=1) // max(result, 1)

    def size_of(self, tensor: torch.Tensor, args: Sequence[Any]) -> torch.Tensor:
        """Of the numbers that an input turns into. A softmax first subtracts the maximum."""
        if self.name in _SOFTMAX and tensor.numel():
            return torch.maximum(tensor.abs(), tensor.amax(args[1], keepdim=True) - tensor)
        return tensor

    def size_on_the_way(self, given: torch.Tensor, result: torch.Tensor, args: Any) -> Any:
        """Returns the size at which its result is rounded when it is written out, if larger.

        A softmax may be computed from `score - logsumexp`, as fused attention does it again.
        """
        if self.is_cancelling:
            return given.abs() / 2
        if self.name in _SOFTMAX and given.itemsize > 2 and given.numel():
            largest = given.amax(args[1], keepdim=True).abs()
            if self.name == "log_softmax":
                return largest / 2
            return result * largest.clamp_max(_LARGEST_SCORE)
        return None

    @property
    def has_free_signs(self) -> bool:
        return bool(_FREE_SIGNS.fullmatch(self.name))

    @property
    def takes_probabilities(self) -> bool:
        """As its first two arguments. An accelerator asserts that."""
        return self.name == "binary_cross_entropy"

    @property
    def adds_one_by_one(self) -> bool:
        """Where terms repeat, its own error then grows faster than the root of their number."""
        return bool(_ONE_BY_ONE.fullmatch(self.name))

    @property
    def is_matrix_product(self) -> bool:
        return bool(_PRODUCT.fullmatch(self.name))

    @property
    def is_product(self) -> bool:
        return self.is_matrix_product or bool(re.match("conv|.*attention", self.name))


@cache
def operator(func: Any) -> Operator:
    schema, tags = func._schema, func.tags
    name = func.overloadpacket.__name__.strip("_").removeprefix("foreach_")
    # batch_norm's schema does not say that it updates its statistics.
    written = [
        (position, argument.name)
        for position, argument in enumerate(schema.arguments)
        if (argument.alias_info and argument.alias_info.is_write)
        or argument.name.startswith("running_")
    ]
    return Operator(
        name,
        is_exact=bool(func.is_view or torch.Tag.inplace_view in tags or _EXACT.fullmatch(name)),
        is_basic=is_basic(name),
        is_cancelling=bool(_CANCELLING.fullmatch(name)),
        is_within_one=name in _WITHIN_ONE,
        is_random=torch.Tag.nondeterministic_seeded in tags,
        is_repeatable=func.namespace == "aten",
        takes_dtype=any(each.name == "dtype" and each.kwarg_only for each in schema.arguments),
        written=tuple(written),
    )
