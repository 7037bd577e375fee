"""Workarounds for autocast, and for files that cross between the frontends."""

from typing import Any

import torch
from torch import Tensor

from parity.libtorch.apis.tensors.files import Save, loaded, saved
from parity.libtorch.apis.tensors.gradients import Autocast
from parity.libtorch.apis.workarounds.workaround import workaround

_STATE = {"weight": torch.ones(2) * 3, "running_mean": torch.ones(2), "running_var": torch.ones(2)}
_STATE |= {"bias": torch.ones(2), "num_batches_tracked": torch.tensor(5)}


@workaround(
    "autocast-stale-weights",
    code="""
        at::autocast::set_autocast_enabled(device_type, false);
        at::autocast::clear_cache();""",
    around="""
        nn::Conv1d layer(nn::Conv1dOptions(1, 1, 1).bias(false)); std::vector<Tensor> outputs; const auto device_type = kCPU;
        for (const double weight : {1, 2}) {
          layer->weight.detach().fill_(weight);
          at::autocast::set_autocast_enabled(device_type, true);
          outputs.push_back(layer(torch::ones({1, 1})).detach());
          $code
        }
        return outputs;""",
    plain="at::autocast::set_autocast_enabled(device_type, false);",
)
def clearing() -> Any:
    """Clear the cache at the end of each region, as Python does."""
    return [output.detach() for output in Autocast().after_a_step()]


@workaround(
    "load-other-format",
    "pickle-load-state-dict",
    code="""
        const auto state = torch::pickle_load(bytes).toGenericDict();
        for (const auto& named : {model->named_parameters(), model->named_buffers()}) {
          for (const auto& item : named) item->detach().copy_(state.at(item.key()).toTensor());
        }""",
    around="""
        const auto start = static_cast<const char*>(file.const_data_ptr());
        const std::vector<char> bytes(start, start + file.numel());
        nn::BatchNorm1d model(2); $code return std::tuple(model->weight.detach(), model->num_batches_tracked);""",
    plain="torch::load(model, bytes.data(), bytes.size());",
)
def reading(file: Tensor = saved(_STATE)) -> Any:
    """In Python, save `dict(model.state_dict())`. Read the bytes of that file with pickle_load,
    which takes a tensor and an optimizer's state_dict too."""
    state = loaded(file)
    return state["weight"], state["num_batches_tracked"]


@workaround(
    "save-other-format",
    "pickle-save-dict",
    code="""
        std::vector<c10::IValue> pairs;
        for (const auto& named : {model->named_parameters(), model->named_buffers()}) {
          for (const auto& item : named) pairs.emplace_back(std::tuple(item.key(), item->detach()));
        }
        const std::vector<char> bytes = torch::pickle_save(c10::ivalue::Tuple::create(pairs));""",
    around="""
        nn::BatchNorm1d model(2); model(torch::arange(4.).view({2, 2})); $code
        return torch::tensor(std::vector<uint8_t>(bytes.begin(), bytes.end()), kUInt8);""",
    plain="std::stringstream file; torch::save(model, file); const auto bytes = file.str();",
    normalize=lambda file: dict(loaded(file)),
)
def writing() -> Any:
    """Write these bytes to the file, and read it with `dict(torch.load(file))`."""
    return Save().module()
