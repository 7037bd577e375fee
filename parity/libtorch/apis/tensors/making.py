"""Tensors from C++ values. A vector stands for a Python list."""

from __future__ import annotations

from typing import ClassVar

import torch

from parity.libtorch.apis.driver import script_call
from parity.libtorch.apis.use import UseDriver


class Making(UseDriver):
    pools: ClassVar = {
        "integers": [[1, 2], [], [2**40 + 1], [-1, 300]],
        "floats": [[0.1, 2.0], [], [1e40, 1e-50], [-1.5]],
        "dtype": [None, torch.float64, torch.float16, torch.int32, torch.bool],
    }

    @script_call(
        "auto of_integers(const std::vector<int64_t>& integers, std::optional<torch::Dtype> dtype) { return torch::tensor(integers, torch::TensorOptions().dtype(dtype)); }"
    )
    def of_integers(self, integers: list[int], dtype: torch.dtype | None) -> torch.Tensor:
        # An empty list has no type of its own, and a vector has.
        return torch.tensor(integers, dtype=dtype or (None if integers else torch.int64))

    @script_call(
        "auto of_floats(const std::vector<double>& floats, std::optional<torch::Dtype> dtype) { return torch::tensor(floats, torch::TensorOptions().dtype(dtype)); }"
    )
    def of_floats(self, floats: list[float], dtype: torch.dtype | None) -> torch.Tensor:
        return torch.tensor(floats, dtype=dtype)

    @script_call("""
        void literals() {
          show("integer", torch::tensor(1));
          show("narrow_integers", torch::tensor(std::vector<int32_t>{1, 2}));
          show("single", torch::tensor(0.5f));
          show("double", torch::tensor(0.1));
          show("bools", torch::tensor({true, false}));
          show("one_item", torch::tensor({1}));
          show("nested", torch::tensor({{1}, {2}}));
          show("empty", torch::tensor({}));
          show("full", torch::full({2}, 1));
          show("range", torch::arange(0, 1, 0.25));
        }""")
    def literals(self) -> None:
        self.show("integer", torch.tensor(1))
        self.show("narrow_integers", torch.tensor([1, 2]))
        self.show("single", torch.tensor(0.5))
        self.show("double", torch.tensor(0.1))
        self.show("bools", torch.tensor([True, False]))
        self.show("one_item", torch.tensor([1]))
        self.show("nested", torch.tensor([[1], [2]]))
        self.show("empty", torch.tensor([]))
        self.show("full", torch.full((2,), 1))
        self.show("range", torch.arange(0, 1, 0.25))

    @script_call("auto of_mixed_numbers() { return torch::tensor({1, 2.5}); }")
    def of_mixed_numbers(self) -> torch.Tensor:
        return torch.tensor([1, 2.5])

    @script_call("auto of_complex_number() { return torch::tensor(c10::complex<double>(1, 2)); }")
    def of_complex_number(self) -> torch.Tensor:
        return torch.tensor(1 + 2j)
