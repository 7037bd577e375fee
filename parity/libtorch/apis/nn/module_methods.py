"""The calls of a script that every module takes."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import Any, ClassVar

import torch
from torch import nn

from parity.core.model.case import Entry, Replaced
from parity.libtorch.apis.driver import Definitions, Driver, calls_of, helper, script_call

change = partial(script_call, then="flags")


class ModuleCalls(Driver):
    """Calls the methods that all modules have.

    It is made anew for each call, since the executor holds the module.
    """

    cpp_fields: ClassVar = {
        "module": "std::shared_ptr<$type> module;",
        "given": "std::map<std::string, torch::Tensor> given;",
    }

    def __init__(self, subject: Any) -> None:
        # For `given_tensors`, the executor passes those in place of the module.
        self.module = self.given = subject

    @helper("""
        void flags() {
          std::map<std::string, bool> requires_grad;
          for (const auto& p : module->named_parameters()) requires_grad[p.key()] = p->requires_grad();
          std::vector<int> modes;
          module->apply([&](torch::nn::Module& part) { modes.push_back(part.is_training()); });
          show("requires_grad", requires_grad);
          show("all_training", std::ranges::count(modes, 0) == 0);
          show("any_training", std::ranges::count(modes, 1) > 0);
        }""")
    def flags(self) -> None:
        self.show("requires_grad", {n: p.requires_grad for n, p in self.module.named_parameters()})
        self.show("all_training", all(part.training for part in self.module.modules()))
        self.show("any_training", any(part.training for part in self.module.modules()))

    @helper("""
        void spoil(const torch::nn::Module& original) {
          for (const auto& tensor : original.parameters()) tensor.data().fill_(7);
          for (const auto& tensor : original.buffers()) tensor.data().fill_(7);
        }""")
    def spoil(self, original: nn.Module) -> None:
        """Shows it if a copy still reads the tensors of its original."""
        for tensor in (*original.parameters(), *original.buffers()):
            tensor.data.fill_(7)

    @change("""
        void clone() {
          const auto original = module;
          module = std::dynamic_pointer_cast<$type>(original->clone());
          spoil(*original);
        }""")
    def clone(self) -> None:
        original = self.module
        self.module = copy.deepcopy(original)
        self.spoil(original)

    @change("void to(torch::Dtype dtype) { module->to(dtype); }")
    def to(self, dtype: torch.dtype) -> None:
        self.module.to(dtype)

    @change("void train(bool mode) { module->train(mode); }")
    def train(self, mode: bool = True) -> None:
        self.module.train(mode)

    @change("void freeze() { for (auto& p : module->parameters()) p.set_requires_grad(false); }")
    def freeze(self) -> None:
        self.module.requires_grad_(False)

    @change("""
        void reload() {
          std::stringstream saved;
          torch::save(module, saved);
          spoil(*module);
          torch::load(module, saved);
        }""")
    def reload(self) -> None:
        saved = copy.deepcopy(self.module.state_dict())
        self.spoil(self.module)
        self.module.load_state_dict(saved)

    @script_call("""
        auto zero_grad(bool set_to_none) {
          for (const auto& p : module->parameters()) p.mutable_grad() = torch::ones_like(p);
          module->zero_grad(set_to_none);
          std::vector<torch::Tensor> gradients;
          for (const auto& p : module->parameters()) gradients.push_back(p.grad());
          return gradients;
        }""")
    def zero_grad(self, set_to_none: bool = True) -> list[torch.Tensor | None]:
        for p in self.module.parameters():
            p.grad = torch.ones_like(p)
        self.module.zero_grad(set_to_none)
        return [p.grad for p in self.module.parameters()]

    @script_call("""
        void given_tensors() {
          for (const auto& [name, tensor] : given) {
            show(name + ".values", tensor.detach());
            show(name + ".requires_grad", tensor.requires_grad());
          }
        }""")
    def given_tensors(self) -> None:
        """Shows what has become of the caller's tensors that the module was made from."""
        for name, tensor in sorted(self.given.items()):
            self.show(name + ".values", tensor.detach())
            self.show(name + ".requires_grad", tensor.requires_grad)


COMMON = calls_of(ModuleCalls)


def _run(name: str, subject: Any, /, *args: Any, **kwargs: Any) -> Any:
    driver = ModuleCalls(subject)
    output = COMMON[name](driver, *args, **kwargs)
    return output if driver.module is subject else Replaced(driver.module, output)


def _from_pretrained(module: Any, *args: Any, **options: Any) -> Replaced:
    """Is Python's half of the call. The C++ depends on the class, and is part of its adapter."""
    return Replaced(module.from_pretrained(*args, **options), None)


def _set_options(module: Any, **options: Any) -> None:
    """Is Python's half of the call. The C++ is part of the class's adapter too."""
    for name, value in options.items():
        setattr(module, name, value)


METHODS: dict[str, Callable[..., Any]] = {name: partial(_run, name) for name in COMMON}
METHODS["from_pretrained"] = _from_pretrained
METHODS["set_options"] = _set_options


@cache
def common_entry() -> Entry:
    """Returns one entry for all modules, so that it compiles once."""
    construction = """explicit Driver(parity::Subject& subject)
    : module(std::static_pointer_cast<torch::nn::Module>(subject.object)), given(subject.given) {}"""
    ending = [
        "Driver driver(call.subject);",
        "const parity::Value result = driver.run(call);",
        "if (driver.module != call.subject.object) parity::keep(call, driver.module);",
        "return result;",
    ]
    definitions = Definitions(ModuleCalls, {"type": "torch::nn::Module"})
    return definitions.entry("module methods", COMMON, construction, ending=ending)
