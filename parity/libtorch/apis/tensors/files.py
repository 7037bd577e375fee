"""Saving on one side and loading on the other. A file crosses as a tensor of its bytes."""

from __future__ import annotations

import io
import pickle
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import nn
from torch.jit._script import RecursiveScriptModule, script  # which torch 2.16 no longer exports

from parity.core.model.case import Checks, Step
from parity.core.values.tensors import tensors_in
from parity.libtorch.apis.driver import helper, script_call
from parity.libtorch.apis.use import UseDriver

_DTYPES = [torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.complex64]


def saved(value: Any) -> torch.Tensor:
    file = io.BytesIO()
    if isinstance(value, RecursiveScriptModule):
        file.write(value.save_to_buffer())
    else:
        torch.save(value, file)
    return torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8)


def loaded(file: torch.Tensor) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a TorchScript archive, which it then refuses
        return torch.load(io.BytesIO(file.cpu().numpy().tobytes()))


def _contents_or_refusal(file: torch.Tensor) -> Any:
    """Returns what Python reads from a file, or the text with which torch.load refuses it."""
    try:
        return loaded(file)
    except (RuntimeError, pickle.UnpicklingError) as error:
        return f"torch.load raises {type(error).__name__}: {error}"


class _Files(UseDriver):
    pools: ClassVar = {
        "dtype": _DTYPES,
        "what": ["dict", "state_dict", "parameters", "optimizer"],
        "as_script": [False, True],
    }

    @helper(
        "auto view(torch::Dtype dtype) { return torch::arange(6).to(dtype).view({2, 3}).t().slice(0, 1); }"
    )
    def view(self, dtype: torch.dtype) -> torch.Tensor:
        return torch.arange(6).to(dtype).view(2, 3).t()[1:]

    @helper("""
        auto trained() {
          torch::nn::BatchNorm1d norm(2);
          norm->forward(torch::arange(4.).view({2, 2})).sum().backward();
          return norm;
        }""")
    def trained(self) -> nn.Module:
        module = nn.BatchNorm1d(2)
        module(torch.arange(4.0).view(2, 2)).sum().backward()
        return module

    @helper("""
        auto stepped() {
          auto optimizer = std::make_unique<torch::optim::SGD>(trained()->parameters(), torch::optim::SGDOptions(1).momentum(0.5));
          optimizer->step();
          return optimizer;
        }""")
    def stepped(self) -> torch.optim.SGD:
        optimizer = torch.optim.SGD(self.trained().parameters(), 1, 0.5)
        optimizer.step()
        return optimizer


class Save(_Files):
    """Python loads the file of each side."""

    checks: ClassVar = Checks(normalize=_contents_or_refusal)
    cpp_fields: ClassVar = {"file": "std::stringstream file;"}

    @helper("""
        auto written() {
          const auto bytes = std::exchange(file, {}).str();
          return torch::tensor(std::vector<uint8_t>(bytes.begin(), bytes.end()), torch::kUInt8);
        }""")
    def written(self, value: Any) -> torch.Tensor:
        return saved(value)

    @script_call("auto tensor() { return torch::save(view(torch::kFloat), file), written(); }")
    def tensor(self) -> torch.Tensor:
        return self.written(self.view(torch.float32))

    @script_call("auto module() { return torch::save(trained(), file), written(); }")
    def module(self) -> torch.Tensor:
        return self.written(self.trained().state_dict())

    @script_call("auto optimizer() { return torch::save(*stepped(), file), written(); }")
    def optimizer(self) -> torch.Tensor:
        return self.written(self.stepped().state_dict())


class PickleSave(_Files):
    checks: ClassVar = Save.checks

    @helper("""
        auto written(const c10::IValue& value) {
          const auto bytes = torch::pickle_save(value);
          return torch::tensor(std::vector<uint8_t>(bytes.begin(), bytes.end()), torch::kUInt8);
        }""")
    def written(self, value: Any) -> torch.Tensor:
        return saved(value)

    @script_call("auto tensor(torch::Dtype dtype) { return written(view(dtype)); }")
    def tensor(self, dtype: torch.dtype) -> torch.Tensor:
        return self.written(self.view(dtype))

    @script_call("""
        auto state_dict() {
          const auto module = trained();
          c10::Dict<std::string, torch::Tensor> state;
          for (const auto& named : {module->named_parameters(), module->named_buffers()}) {
            for (const auto& item : named) state.insert(item.key(), item->detach());
          }
          return written(state);
        }""")
    def state_dict(self) -> torch.Tensor:
        return self.written(self.trained().state_dict())


class _Loading(_Files):
    """Each call returns what Python has saved, and C++ what it reads from that file."""

    @helper("""
        auto bytes_of(const torch::Tensor& file) {
          const auto host = file.cpu();
          return std::string(static_cast<const char*>(host.const_data_ptr()), host.numel());
        }""")
    def bytes_of(self, file: torch.Tensor) -> bytes:
        return file.numpy().tobytes()

    def contents(self, method: str, **values: Any) -> Any:
        if method == "tensor":
            return self.view(values.get("dtype", torch.float32))
        module, what = self.trained(), values.get("what", method)
        if values.get("as_script"):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # that TorchScript is deprecated
                return script(module)
        return {
            "dict": dict(module.state_dict()),
            "parameters": dict(module.named_parameters()),
            "optimizer": self.stepped().state_dict(),
        }.get(what, module.state_dict())

    @classmethod
    def for_cpp(cls, step: Step) -> Mapping[str, Any]:
        return {"file": saved(cls().contents(step.method, **step.cpp_values))}


class Load(_Loading):
    @script_call("""
        auto tensor(const torch::Tensor& file) {
          torch::Tensor read;
          std::stringstream stream(bytes_of(file));
          torch::load(read, stream);
          return read;
        }""")
    def tensor(self) -> torch.Tensor:
        return self.view(torch.float32)

    @script_call("""
        auto module(const torch::Tensor& file) {
          torch::nn::BatchNorm1d read(2);
          std::stringstream stream(bytes_of(file));
          torch::load(read, stream);
          return read->buffers();
        }""")
    def module(self, as_script: bool) -> list[torch.Tensor]:
        return list(self.trained().buffers())

    @script_call("""
        auto optimizer(const torch::Tensor& file) {
          torch::optim::SGD read(trained()->parameters(), 1);
          std::stringstream stream(bytes_of(file));
          torch::load(read, stream);
          return read.state().size();
        }""")
    def optimizer(self) -> int:
        return len(self.stepped().state)


class PickleLoad(_Loading):
    @helper("""
        auto tensors_of(const torch::Tensor& file) {
          const auto bytes = bytes_of(file);
          std::vector<torch::Tensor> found;
          torch::pickle_load({bytes.begin(), bytes.end()}).visit([&](const c10::IValue& value) {
            if (value.isTensor()) found.push_back(value.toTensor());
            return false;
          });
          return found;
        }""")
    def tensors_of(self, value: Any) -> list[torch.Tensor]:
        return list(tensors_in(value))

    @script_call("auto tensor(const torch::Tensor& file) { return tensors_of(file); }")
    def tensor(self, dtype: torch.dtype) -> list[torch.Tensor]:
        return [self.view(dtype)]

    @script_call("auto mapping(const torch::Tensor& file) { return tensors_of(file); }")
    def mapping(self, what: str) -> list[torch.Tensor]:
        return self.tensors_of(self.contents("mapping", what=what))
