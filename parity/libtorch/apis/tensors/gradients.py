"""Grad modes, hooks, autocast and sparse gradients."""

from __future__ import annotations

import contextlib
from typing import Any, ClassVar

import torch
from torch import nn

from parity.libtorch.apis.driver import helper, script_call
from parity.libtorch.apis.use import UseDriver

_MODES = ["", "no_grad", "enable_grad", "inference_mode"]


class GradModes(UseDriver):
    pools: ClassVar = {"outer": _MODES, "inner": _MODES}

    @helper("""
        std::shared_ptr<void> guard(const std::string& mode) {
          if (mode == "no_grad") return std::make_shared<torch::NoGradGuard>();
          if (mode == "enable_grad") return std::make_shared<torch::AutoGradMode>(true);
          return mode.empty() ? nullptr : std::make_shared<torch::InferenceMode>();
        }""")
    def guard(self, mode: str) -> Any:
        return getattr(torch, mode)() if mode else contextlib.nullcontext()

    @script_call("""
        auto nested(const std::string& outer, const std::string& inner) {
          const auto x = torch::ones(2).requires_grad_();
          const auto first = guard(outer), second = guard(inner);
          const auto product = x * 2, view = x.view(-1);
          return std::vector{product.requires_grad(), product.is_inference(), view.requires_grad(), view.is_inference()};
        }""")
    def nested(self, outer: str, inner: str) -> list[bool]:
        x = torch.ones(2).requires_grad_()
        with self.guard(outer), self.guard(inner):
            made = x * 2, x.view(-1)
        return [flag for each in made for flag in (each.requires_grad, each.is_inference())]


class Hooks(UseDriver):
    pools: ClassVar = {name: [False, True] for name in ("on_leaf", "removes", "changes_in_place")}

    @script_call("""
        void gradients(bool on_leaf, bool removes, bool changes_in_place) {
          const auto x = torch::ones(2).requires_grad_(), y = x * 3, hooked = on_leaf ? x : y;
          std::vector<torch::Tensor> seen;
          const auto first = hooked.register_hook([](torch::Tensor gradient) { return gradient * 2; });
          hooked.register_hook([&](torch::Tensor gradient) { seen.push_back(gradient); });
          hooked.register_hook([](torch::Tensor gradient) { return gradient + 1; });
          y.retain_grad();
          if (removes) hooked.remove_hook(first);
          if (changes_in_place) y.mul_(5);
          (y * y).sum().backward();
          show("seen", seen);
          show("leaf", x.grad());
          show("retained", y.grad());
        }""")
    def gradients(self, on_leaf: bool, removes: bool, changes_in_place: bool) -> None:
        x = torch.ones(2).requires_grad_()
        y = x * 3
        hooked = x if on_leaf else y
        seen: list[torch.Tensor] = []
        first = hooked.register_hook(lambda gradient: gradient * 2)
        hooked.register_hook(seen.append)
        hooked.register_hook(lambda gradient: gradient + 1)
        y.retain_grad()
        if removes:
            first.remove()
        if changes_in_place:
            y.mul_(5)
        (y * y).sum().backward()
        self.show("seen", seen)
        self.show("leaf", x.grad)
        self.show("retained", y.grad)


class Autocast(UseDriver):
    """Checks autocast on the CPU. C++ has no guard for it, so a region switches it on and off."""

    pools: ClassVar = {
        "layer": ["Linear", "Conv1d", "LayerNorm", "Softmax", "PReLU"],
        "shape": [[2, 2], [2, 2, 2]],
    }

    @helper("""
        auto region(torch::nn::AnyModule module, const torch::Tensor& x) {
          at::autocast::set_autocast_enabled(torch::kCPU, true);
          const auto off = c10::make_scope_exit([] { at::autocast::set_autocast_enabled(torch::kCPU, false); });
          return module.forward(x);
        }""")
    def region(self, module: nn.Module, x: torch.Tensor) -> Any:
        with torch.autocast("cpu"):
            return module(x)

    @script_call("""
        auto forward(const std::string& layer, const std::vector<int64_t>& shape) {
          using namespace torch::nn;
          const std::map<std::string, AnyModule> layers{
              {"Linear", AnyModule(Linear(2, 2))}, {"Conv1d", AnyModule(Conv1d(2, 2, 1))},
              {"LayerNorm", AnyModule(LayerNorm(LayerNormOptions({2})))}, {"Softmax", AnyModule(Softmax(1))},
              {"PReLU", AnyModule(PReLU())}};
          for (const auto& p : layers.at(layer).ptr()->parameters()) p.detach().fill_(0.5);
          const auto output = region(layers.at(layer), torch::ones(shape).cumsum(-1));
          at::autocast::clear_cache();
          return output;
        }""")
    def forward(self, layer: str, shape: list[int]) -> Any:
        sizes = {"Linear": (2, 2), "Conv1d": (2, 2, 1), "LayerNorm": (2,)}.get(layer, (1,))
        module = getattr(nn, layer)(*sizes)
        for p in module.parameters():
            p.detach().fill_(0.5)
        return self.region(module, torch.ones(shape).cumsum(-1))

    @script_call("""
        auto after_a_step() {
          const torch::nn::AnyModule module(torch::nn::Conv1d(torch::nn::Conv1dOptions(1, 1, 1).bias(false)));
          std::vector<torch::Tensor> outputs;
          for (const double weight : {1, 2}) {
            module.ptr()->parameters()[0].detach().fill_(weight);
            outputs.push_back(region(module, torch::ones({1, 1})));
          }
          at::autocast::clear_cache();
          return outputs;
        }""")
    def after_a_step(self) -> list[torch.Tensor]:
        module, outputs = nn.Conv1d(1, 1, 1, bias=False), []
        for weight in (1, 2):
            module.weight.detach().fill_(weight)
            outputs.append(self.region(module, torch.ones(1, 1)))
        return outputs


class SparseGradients(UseDriver):
    """Checks the sparse gradient of an embedding that is given an index twice."""

    pools: ClassVar = {"momentum": [0.0, 0.5], "limit": [0.5, 100.0]}

    @helper("""
        auto table() {
          auto weight = torch::ones({3, 2}).requires_grad_();
          torch::embedding(weight, torch::tensor({2, 0, 2}), -1, false, /*sparse=*/true).sum().backward();
          return weight;
        }""")
    def table(self) -> Any:
        weight = torch.ones(3, 2).requires_grad_()
        torch.embedding(weight, torch.tensor([2, 0, 2]), -1, False, sparse=True).sum().backward()
        return weight

    @script_call("""
        auto sgd(double momentum) {
          const auto weight = table();
          torch::optim::SGD optimizer({weight}, torch::optim::SGDOptions(0.25).momentum(momentum));
          for (int n = 0; n < 2; ++n) optimizer.step();
          return weight;
        }""")
    def sgd(self, momentum: float) -> Any:
        weight = self.table()
        optimizer = torch.optim.SGD([weight], 0.25, momentum)
        for _ in range(2):
            optimizer.step()
        return weight

    @script_call("""
        auto adagrad() {
          const auto weight = table();
          torch::optim::Adagrad({weight}, 0.25).step();
          return weight;
        }""")
    def adagrad(self) -> Any:
        weight = self.table()
        torch.optim.Adagrad([weight], 0.25).step()
        return weight

    @script_call("""
        auto clip_norm(double limit) {
          const auto weight = table();
          torch::nn::utils::clip_grad_norm_(weight, limit);
          return weight.grad().to_dense();
        }""")
    def clip_norm(self, limit: float) -> Any:
        weight = self.table()
        nn.utils.clip_grad_norm_(weight, limit)
        return weight.grad.to_dense()

    @script_call("""
        auto clip_value(double limit) {
          const auto weight = table();
          torch::nn::utils::clip_grad_value_(weight, limit);
          return weight.grad().to_dense();
        }""")
    def clip_value(self, limit: float) -> Any:
        weight = self.table()
        nn.utils.clip_grad_value_(weight, limit)
        return weight.grad.to_dense()
