"""torch::indexing against Python's brackets. An index is a list of words, such as "1:3"."""

from __future__ import annotations

from itertools import product
from typing import Any, ClassVar

import torch

from parity.libtorch.apis.driver import helper, script_call
from parity.libtorch.apis.use import UseDriver

_WORDS = ["1", "-1", "5", ":", "1:", ":-1", "::2", "3:1", "-9:9", "::-1"]
_WORDS += ["...", "None", "True", "False", "indices", "scalar", "mask"]


class Indexing(UseDriver):
    pools: ClassVar = {
        "words": [list(words) for count in (1, 2, 3) for words in product(_WORDS, repeat=count)],
        "shape": [[], [1], [3], [1, 1, 1, 1]],
    }

    @helper("""
        auto parsed(const std::vector<std::string>& words) {
          using namespace torch::indexing;
          const std::map<std::string, TensorIndex> named{
              {"...", Ellipsis}, {"None", None}, {"True", true}, {"False", false}, {"indices", torch::tensor({2, 0})},
              {"scalar", torch::tensor(1)}, {"mask", torch::tensor({true, false, true})}};
          std::vector<TensorIndex> index;
          for (const auto& word : words) {
            std::vector<std::optional<c10::SymInt>> parts;
            std::stringstream text(named.contains(word) ? "" : word + ":");
            for (std::string part; std::getline(text, part, ':');)
              parts.push_back(part.empty() ? std::optional<c10::SymInt>() : std::stol(part));
            if (parts.size() < 2) index.push_back(parts.empty() ? named.at(word) : TensorIndex(*parts[0]));
            else index.push_back(Slice(parts[0], parts[1], parts.size() > 2 ? parts[2] : std::nullopt));
          }
          return index;
        }""")
    def parsed(self, words: list[str]) -> tuple[Any, ...]:
        named = {"...": ..., "None": None, "True": True, "False": False, "scalar": torch.tensor(1)}
        named |= {"indices": torch.tensor([2, 0]), "mask": torch.tensor([True, False, True])}
        index: list[Any] = []
        for word in words:
            if word in named:
                index.append(named[word])
            elif ":" in word:
                index.append(slice(*(int(n) if n else None for n in word.split(":"))))
            else:
                index.append(int(word))
        return tuple(index)

    @script_call("""
        void read(const std::vector<std::string>& words) {
          const auto x = torch::arange(27.).view({3, 3, 3}), picked = x.index(parsed(words));
          show("values", picked);
          show("is_view", picked.is_alias_of(x));
        }""")
    def read(self, words: list[str]) -> None:
        x = torch.arange(27.0).view(3, 3, 3)
        picked = x[self.parsed(words)]
        self.show("values", picked)
        self.show("is_view", torch._C._is_alias_of(picked, x))  # type: ignore[attr-defined]

    @script_call(
        "auto put_number(const std::vector<std::string>& words) { return torch::zeros({3, 3, 3}, torch::kLong).index_put_(parsed(words), 2.5); }"
    )
    def put_number(self, words: list[str]) -> torch.Tensor:
        x = torch.zeros(3, 3, 3, dtype=torch.int64)
        x[self.parsed(words)] = 2.5
        return x

    @script_call("""
        auto put_tensor(const std::vector<std::string>& words, const std::vector<int64_t>& shape) {
          const auto values = torch::ones(shape).flatten().cumsum(0).view(shape);
          return torch::zeros({3, 3, 3}).index_put_(parsed(words), values);
        }""")
    def put_tensor(self, words: list[str], shape: list[int]) -> torch.Tensor:
        x = torch.zeros(3, 3, 3)
        x[self.parsed(words)] = torch.ones(shape).flatten().cumsum(0).view(shape)
        return x
