"""Where the two frontends say the same thing differently. None of these is a difference."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from parity.core.model.errors import AbsentInCpp
from parity.core.values.placement import on_cpu


def _for_each_spatial_dimension(value: Any, input: Any) -> Any:
    is_single = isinstance(value, int | float) and isinstance(input, torch.Tensor)
    return [value] * max(input.dim() - 2, 1) if is_single else value


def _as_list(value: Any, _: Any) -> Any:
    return [value] if isinstance(value, int) else value


def _as_tensor(value: Any, _: Any) -> Any:
    is_plain = isinstance(value, tuple | list | int)
    return on_cpu(torch.tensor(value, dtype=torch.long)) if is_plain else value


def _none_if_empty(value: Any, _: Any) -> Any:
    return None if isinstance(value, tuple | list) and not value else value


def _zero_if_none(value: Any, _: Any) -> Any:
    return 0 if value is None else value


@dataclass(frozen=True)
class Spelling:
    apis: str  # a regular expression over Python's names
    argument: str
    reason: str
    cpp_name: str | None = None
    # Takes the value, and the first argument of the call.
    convert: Callable[[Any, Any], Any] | None = None


_UPSAMPLING, _CTC = "interpolate|Upsample", "ctc_loss|CTCLoss"
SPELLINGS = (
    Spelling(".*", "lambd", "`lambda` is a keyword in Python", cpp_name="lambda"),
    Spelling(_UPSAMPLING, "size", "C++ takes a vector", convert=_for_each_spatial_dimension),
    Spelling(
        _UPSAMPLING, "scale_factor", "C++ takes a vector", convert=_for_each_spatial_dimension
    ),
    Spelling("layer_norm|LayerNorm", "normalized_shape", "C++ takes a vector", convert=_as_list),
    Spelling(_CTC, "input_lengths", "C++ takes a tensor", convert=_as_tensor),
    Spelling(_CTC, "target_lengths", "C++ takes a tensor", convert=_as_tensor),
    Spelling(".*[pP]ool.*", "stride", "an empty stride is the default one", convert=_none_if_empty),
    Spelling("pack_padded_sequence", "lengths", "C++ takes a tensor", convert=_as_tensor),
    Spelling("Unflatten", "unflattened_size", "C++ has a shorter name", cpp_name="sizes"),
    Spelling("pad", "value", "C++ says 0 for no value", convert=_zero_if_none),
)


def require_one_rank(
    api: str, options: dict[str, Any], first: Any, inputs: tuple[Any, ...]
) -> None:
    """Refuses inputs of several ranks where one number has become a vector for the first's."""
    is_single = any(isinstance(options.get(name), int | float) for name in ("size", "scale_factor"))
    if api == "Upsample" and is_single and any(other.dim() != first.dim() for other in inputs):
        raise AbsentInCpp("C++ takes a size for each dimension, so one module serves one rank")


# C++ has a second function or method for this, named `..._with_indices`.
SELECTS_INDICES = "return_indices"

# Not options: C++ modules take the default dtype and are moved later, and warnings have no level.
NOT_OPTIONS = frozenset({"device", "dtype", "_stacklevel"})

# Helpers that torch.nn.functional imports or defines without an underscore.
NOT_FUNCTIONALS = frozenset(
    {"assert_int_or_pair", *(f"has_torch_function{end}" for end in ("", "_unary", "_variadic"))}
)

# C++ returns these as a double, which its type makes plain.
RESULTS: dict[str, Callable[[Any], Any]] = {
    "AdaptiveLogSoftmaxWithLoss": lambda result: (
        (result.output, result.loss.item()) if hasattr(result, "loss") else result
    ),
    "clip_grad_norm_": lambda norm: norm.item(),
}

# PyTorch reads these on the host. So it does the batch sizes of a packed sequence.
ON_THE_CPU = ("lengths",)

# Their `parameters` are given as the gradients that those parameters have.
TAKES_GRADIENTS = ("clip_grad_norm_", "clip_grad_value_")
# These work in place on what would be a leaf, or outside autograd.
NOT_DIFFERENTIABLE = r"torch::nn::(init::.*|utils::(clip_grad.*|vector_to_parameters))"

# On an accelerator Python's attention is one fused kernel, which draws its dropout masks itself.
FUSED_DROPOUT = "multi_head_attention_forward|MultiheadAttention|Transformer.*"
