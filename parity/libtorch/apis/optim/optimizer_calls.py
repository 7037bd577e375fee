"""The calls of a script on an optimizer, which steps on a fixed loss."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import torch

from parity.libtorch.apis.driver import helper, script_call
from parity.libtorch.apis.optim.observer import OptimizerObserver


def groups_of(params: Any) -> list[Mapping[str, Any]]:
    return params if params and isinstance(params[0], Mapping) else [{"params": params}]


class Training(OptimizerObserver):
    cpp_fields: ClassVar = {"checkpoint": "std::stringstream checkpoint;"}

    def __init__(
        self, kind: Any, fields: list[str], params: Any, *args: Any, **options: Any
    ) -> None:
        self.parameters, self.fields = [], fields
        self.checkpoint: dict[str, Any] | None = None
        self.make = lambda groups: kind(groups, *args, **options)
        groups = [dict(group) for group in groups_of(params)] if params else []
        for group in groups:
            self.own(group)
        self.optimizer = self.make(groups)

    @helper("""
        void own(const torch::optim::OptimizerParamGroup& group) {
          for (const auto& tensor : group.params()) {
            bool is_new = true;
            for (const auto& other : parameters) is_new &= !other.is_same(tensor);
            if (is_new) parameters.push_back(tensor.requires_grad_());
          }
        }""")
    def own(self, group: Mapping[str, Any]) -> None:
        for tensor in group["params"]:
            if all(other is not tensor for other in self.parameters):
                self.parameters.append(tensor.requires_grad_())

    @helper("""
        torch::Tensor evaluate(int64_t unused, bool sparse, bool views) {
          optimizer->zero_grad();
          auto loss = torch::zeros({}, torch::kFloat64);
          for (int64_t n = 0; n < std::ssize(parameters); ++n) {
            if (n == unused) continue;
            loss = loss + ((parameters[n] - 0.5).abs().square() + 1).sqrt().sum() * (n + 1.0);
          }
          if (loss.requires_grad()) loss.backward();
          for (const auto& p : parameters) {
            if (p.grad().defined() && (sparse || views))
              p.mutable_grad() = sparse ? p.grad().to_sparse(1) : p.grad().view_as(p);
          }
          return loss.detach();
        }""")
    def evaluate(self, unused: int, sparse: bool, views: bool) -> torch.Tensor:
        self.optimizer.zero_grad()
        loss = torch.zeros((), dtype=torch.float64)
        for n, p in enumerate(self.parameters):
            if n != unused:
                loss = loss + ((p - 0.5).abs().square() + 1).sqrt().sum() * (n + 1.0)
        if loss.requires_grad:
            loss.backward()
        for p in self.parameters:
            if p.grad is not None and (sparse or views):
                p.grad = p.grad.to_sparse(1) if sparse else p.grad.view_as(p)
        return loss.detach()

    @script_call("""
        void step(int64_t count, bool closure, int64_t unused, bool sparse, bool views) {
          const std::function<torch::Tensor()> loss = [&] { return evaluate(unused, sparse, views); };
          for (int64_t n = 0; n < count; ++n) {
            if (!closure) loss();
            observe_step(optimizer->step(closure ? loss : nullptr));
          }
        }""")
    def step(
        self,
        count: int = 1,
        closure: bool = False,
        unused: int = -1,
        sparse: bool = False,
        views: bool = False,
    ) -> None:
        """Takes some steps.

        The parameter numbered `unused` gets no gradient, and the others' may be views.
        """
        loss = partial(self.evaluate, unused, sparse, views)
        for _ in range(count):
            if not closure:
                loss()
            self.observe_step(self.optimizer.step(loss if closure else None))

    @script_call("""
        auto unnoticed_step() {
          std::vector<std::pair<torch::Tensor, int64_t>> before;
          for (const auto& p : parameters) before.emplace_back(p.detach().clone(), p._version());
          optimizer->step([&] { return evaluate(-1, false, false); });
          std::vector<bool> unnoticed;
          for (const auto& p : parameters) {
            const auto& [old, version] = before[unnoticed.size()];
            unnoticed.push_back(p._version() == version && (p - old).abs().gt(0).any().item<bool>());
          }
          return unnoticed;
        }""")
    def unnoticed_step(self) -> list[bool]:
        """Says for each parameter whether a step changes it without autograd's knowledge."""
        before = [(p, p.detach().clone(), p._version) for p in self.parameters]
        self.optimizer.step(lambda: self.evaluate(-1, False, False))
        return [
            p._version == version and bool((p - old).abs().gt(0).any())
            for p, old, version in before
        ]

    @script_call("""
        auto zero_grad(bool set_to_none) {
          optimizer->zero_grad(set_to_none);
          std::vector<torch::Tensor> gradients;
          for (const auto& p : parameters) gradients.push_back(p.grad());
          return gradients;
        }""")
    def zero_grad(self, set_to_none: bool = True) -> list[torch.Tensor | None]:
        self.optimizer.zero_grad(set_to_none)
        return [p.grad for p in self.parameters]

    @script_call("""
        void add_param_group(const torch::optim::OptimizerParamGroup& group) {
          own(group);
          optimizer->add_param_group(group);
        }""")
    def add_param_group(self, group: Mapping[str, Any]) -> None:
        self.own(group)
        self.optimizer.add_param_group(dict(group))

    @script_call(
        "void set_lr(double lr) { optimizer->param_groups().back().options().set_lr(lr); }"
    )
    def set_lr(self, lr: float) -> None:
        self.optimizer.param_groups[-1]["lr"] = lr

    @script_call("void save() { torch::save(*optimizer, checkpoint = std::stringstream()); }")
    def save(self) -> None:
        self.checkpoint = copy.deepcopy(self.optimizer.state_dict())

    @script_call("""
        void load() {
          TORCH_CHECK(!checkpoint.str().empty(), "nothing was saved");
          torch::load(*optimizer, checkpoint);
        }""")
    def load(self) -> None:
        """Loads the checkpoint into the same optimizer."""
        assert self.checkpoint is not None, "nothing was saved"
        self.optimizer.load_state_dict(copy.deepcopy(self.checkpoint))

    @script_call("""
        void reload(std::optional<torch::Dtype> dtype) {
          std::stringstream saved;
          torch::save(*optimizer, saved);
          for (const auto& p : dtype ? parameters : std::vector<torch::Tensor>()) {
            p.set_data(p.detach().to(*dtype));
            p.mutable_grad().reset();
          }
          std::vector<torch::optim::OptimizerParamGroup> groups;
          for (const auto& group : optimizer->param_groups()) groups.emplace_back(group.params());
          optimizer.reset(new $type(groups, static_cast<${type}Options&>(optimizer->defaults())));
          torch::load(*optimizer, saved);
          if (dtype) observe_dtype(*dtype);
        }""")
    def reload(self, dtype: torch.dtype | None = None) -> None:
        """Saves it, and loads it into a new optimizer with the same parameters and defaults.

        With a dtype they are converted first, and it tells whether their state has followed.
        """
        saved = copy.deepcopy(self.optimizer.state_dict())
        if dtype:
            for p in self.parameters:
                p.data, p.grad = p.data.to(dtype), None
        self.optimizer = self.make([{"params": g["params"]} for g in self.optimizer.param_groups])
        self.optimizer.load_state_dict(saved)
        if dtype:
            self.observe_dtype(dtype)

    @script_call("""
        void options() {
          for (const auto& group : optimizer->param_groups()) observe_options(group);
        }""")
    def options(self) -> None:
        for group in self.optimizer.param_groups:
            self.observe_options(group)
